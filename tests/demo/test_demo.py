"""End-to-end test of `forewarn demo`: statements, the nightly job, a launch and a student page."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.serve import FOREWARN_COMMAND


@pytest.fixture(scope="module")
def demo_url(browser):
    with subprocess.Popen([*FOREWARN_COMMAND, "demo", "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
        assert process.stdout.read() == ""


def test_instructor_opens_a_student_page_and_student_sees_no_risks(demo_url, browser):
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.goto(demo_url)
        tool_frame = page.frame_locator("iframe[name=tool]")
        first_row = tool_frame.locator(".students tr", has_text="never been active").first
        name = first_row.locator("th > a").inner_text()
        expect(first_row).to_contain_text("High")
        expect(tool_frame.locator("body")).not_to_contain_text("has not confirmed your role")
        first_row.locator("th > a").click()
        tool_frame.get_by_role("heading", name=name).wait_for()
        expect(tool_frame.locator("main")).to_contain_text("Quiz 1")
        assert tool_frame.locator("svg[role=img]").count() >= 3

        page.get_by_role("link", name=re.compile("^Advisor")).click()
        tool_frame.get_by_text("Fading in every course", exact=True).first.wait_for()
        tool_frame.locator(".advisees th > a").first.click()
        tool_frame.get_by_role("button", name="Take up").wait_for()
        expect(tool_frame.locator(".course-detail")).to_have_count(3)

        page.get_by_role("link", name=re.compile("^Student")).click()
        tool_frame.get_by_role("button", name="Ask for help").wait_for()
        expect(tool_frame.locator("main")).to_contain_text("What it collects")
        expect(tool_frame.locator("body")).not_to_contain_text(name)
        expect(tool_frame.locator(".students")).to_have_count(0)


def test_stopping_during_the_first_jobs_prints_no_error():
    command = [*FOREWARN_COMMAND, "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("http://")
        process.terminate()
        stderr = process.stderr.read()
    assert (process.returncode, stderr.splitlines()[-1]) == (0, "Open this address. Ctrl+C stops the demo.")
