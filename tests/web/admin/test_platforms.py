import json

from forewarn.services.lti.overview import list_platform_overviews
from tests.support.console import extract_main_text, parse_html
from tests.support.lms import STUDENT, TEACHER, find_session_viewer, run_lms, sqlite_only
from tests.support.panel import get_relative_date
from tests.support.servers import serve_wsgi_app

pytestmark = sqlite_only
MANUAL_REGISTRATION_PATH = "/admin/platforms/by-hand"


def test_pages_report_missing_public_url(console):
    assert "FOREWARN_PUBLIC_URL" in console.get_page_text(MANUAL_REGISTRATION_PATH)
    page = console.submit_form("/admin/platforms", "Make the invitation", name="campus", url="https://lms.example")
    assert page.status_code == 422
    assert not parse_html(page).select(".copyable")


def test_manually_registered_canvas_accepts_new_deployments(port, console, database):
    assert (
        json.loads(parse_html(console.get(MANUAL_REGISTRATION_PATH)).select_one("pre.long").text)["title"] == "Forewarn"
    )
    fields = {"name": "campus", "url": "https://school.instructure.com", "client_id": " 1700 "}
    assert "Copy the deployment id" in extract_main_text(
        console.submit_form(MANUAL_REGISTRATION_PATH, "Register", **fields)
    )
    assert "all four endpoints" in extract_main_text(
        console.submit_form(MANUAL_REGISTRATION_PATH, "Register", kind="other", deployments="1", **fields)
    )
    page = console.submit_form(MANUAL_REGISTRATION_PATH, "Register", kind="canvas", **fields)

    console.submit_form(page, "Save", timezone="Asia/Tokyo", other_origins="https://learn.school.example")
    (platform,) = (overview.platform for overview in list_platform_overviews(database))
    assert (platform.client_id, platform.timezone, platform.learns_deployments) == ("1700", "Asia/Tokyo", True)
    assert platform.other_origins == ("https://learn.school.example",)
    console.submit_form(page, "Remove")
    assert not list_platform_overviews(database)


def test_empty_deployment_list_is_rejected(console, database):
    page = console.submit_form(
        MANUAL_REGISTRATION_PATH, "Register", name="campus", url="https://lms.example", client_id="1", deployments="4"
    )
    assert "Keep at least one" in extract_main_text(console.submit_form(page, "Save", deployments=""))
    assert list_platform_overviews(database)[0].deployments == ["4"]


def test_a_platform_is_checked_synced_and_linked(port, app, console, database, receiver):
    with serve_wsgi_app(app, port) as tool_url, run_lms(app, tool_url=tool_url) as site:
        for context_id in "23":
            site.add_course(context_id, [TEACHER, STUDENT])
        site.launch("2", TEACHER)
        check_text = extract_main_text(console.submit_form("/admin/platforms/named/moodle", "Check the connection"))
        assert "Token Fine" in check_text
        assert "1 on it" in extract_main_text(console.submit_form("/admin/courses/1", "Fetch the roster"))

        receiver.add_course({"start": get_relative_date(-30), "end": get_relative_date(60)})
        console.submit_form(console.get_course_url("stat101") + "/links", "Link", context="3")
        assert find_session_viewer(database, site.launch("3", TEACHER)).course_id == 2
    assert "Sync failed" in extract_main_text(console.submit_form("/admin/courses/1", "Fetch the roster"))
    assert "Sync failed" in console.get_page_text("/admin/health")
    assert "Failed" in extract_main_text(console.submit_form("/admin/platforms/named/moodle", "Check the connection"))


def test_resubmitted_form_does_not_rotate_the_key_again(console):
    page = console.get("/admin/platforms/key")
    keys = [
        parse_html(response).pre.text
        for response in (page, console.submit_form(page, "Rotate"), console.submit_form(page, "Rotate"))
    ]
    assert keys[0] != keys[1] == keys[2]
