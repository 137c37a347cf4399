"""Connecting an LMS in the console: the token's check, the selection of courses, and the progress of their sync."""

from datetime import timedelta
from urllib.parse import urlencode

import pytest
import sqlalchemy as sa

from forewarn.demo.lms import LmsCourse
from forewarn.integrations.moodle.requirements import CAPABILITIES, FUNCTIONS
from forewarn.services.sync import connection_checks, connections
from tests.support.console import extract_main_text, extract_table_rows, parse_html
from tests.support.grade_services import TOKEN
from tests.support.jobs import run_job_by_name
from tests.support.lms import sqlite_only
from tests.support.lms_api import DAY, NOW, ApiDriver, build_students, serve_api

both_kinds = pytest.mark.parametrize("kind", ["moodle", "canvas"])
SCOPE_FIELDS = {"moodle": {"category": "1"}, "canvas": {"account": "1"}}


@pytest.fixture
def kind():
    return "moodle"


@pytest.fixture
def driver(kind):
    with serve_api(ApiDriver(kind, build_students(3))) as driver:
        driver.course.start, driver.course.end = NOW - 30 * DAY, NOW + 60 * DAY
        driver.lms.offers_batches = True
        driver.submit(driver.add_assessment(), 1, 70)
        yield driver


def submit_token(console, driver, token=TOKEN):
    path = f"/admin/connections/new?{urlencode({'kind': driver.lms.kind, 'address': driver.lms.url})}"
    return console.submit_form(path, "Test and save", token=token)


def follow_courses(console, driver):
    preview = console.submit_form(submit_token(console, driver), "Preview", **SCOPE_FIELDS[driver.lms.kind])
    return console.submit_form(preview, "Follow these courses")


def add_course(driver, course_id, title, start_days=-30, student_count=2):
    start = NOW + start_days * DAY
    driver.lms.courses.append(LmsCourse(str(course_id), title, build_students(student_count), start, start + 90 * DAY))


def get_site_path(driver):
    return f"/admin/connections/site?{urlencode({'site': driver.lms.url})}"


def list_missing_names(page):
    return [code.text for code in parse_html(page).select("section.card > ul code")]


def get_next_step(console, query=""):
    heading = parse_html(console.get(f"/admin/{query}")).select_one(".steps .next h2")
    return heading and heading.text.removesuffix(": to do")


@both_kinds
def test_token_route_reaches_warnings(port, console, driver, settings, database):
    add_course(driver, 3, "Next <b>term</b>", start_days=20)
    assert get_next_step(console) == "Connect your LMS"
    page = submit_token(console, driver)
    assert (page.request.path, get_next_step(console)) == ("/admin/connections/courses", "Choose the courses")
    preview = console.submit_form(page, "Preview", **SCOPE_FIELDS[driver.lms.kind])
    assert "1 of 2 courses are running" in extract_main_text(preview)
    assert extract_table_rows(preview)[1].startswith("Next <b>term</b>")
    assert get_next_step(console) == "Choose the courses"

    text = extract_main_text(console.submit_form(preview, "Follow these courses"))
    assert "0 of 1 running courses have warnings. 1 to sync" in text
    run_job_by_name("gradebooks", settings, database)
    assert "1 to score" in console.get_page_text(get_site_path(driver))
    run_job_by_name("nightly", settings, database)
    page = console.get(get_site_path(driver))
    assert "1 of 1 running courses have warnings" in extract_main_text(page)
    assert not parse_html(page).select('[data-live="on"]')
    assert get_next_step(console) == "Register Forewarn in your LMS"
    assert "/lti/register/" in extract_main_text(console.submit_form(page, "Make the invitation"))
    assert "1 to sync" in extract_main_text(console.submit_form(page, "Sync now"))
    assert TOKEN not in console.get_page_text("/admin/audit")


@sqlite_only
def test_each_missing_function_and_capability_is_named(console, driver, forewarn):
    driver.lms.allowed_functions = {row.name for row in FUNCTIONS} - {"core_course_get_contents"}
    driver.lms.denied_rights = {"mod/assign:grade", "moodle/course:viewhiddenuserfields"}
    page = submit_token(console, driver)
    assert list_missing_names(page) == ["core_course_get_contents", *sorted(driver.lms.denied_rights)]
    text = extract_main_text(page)
    assert "Courses and rosters Ready Gradebook Incomplete Activity Incomplete" in text
    assert "External services > Functions" in text
    assert "expired" not in text
    assert "The token lacks core_course_get_contents" in console.get_page_text("/admin/health")
    result = forewarn("lms", "check", driver.lms.url, fails=True)
    assert [line.split()[1] for line in result.stdout.splitlines() if "missing" in line] == list_missing_names(page)

    driver.lms.allowed_functions, driver.lms.denied_rights = None, set()
    assert "Token works" in extract_main_text(console.submit_form(page, "Check again"))
    assert CAPABILITIES[0].name in forewarn("lms", "check", driver.lms.url).stdout


@sqlite_only
@pytest.mark.parametrize("kind", ["canvas"])
def test_missing_canvas_permission_is_named(console, driver):
    driver.lms.denied_rights = {"view_all_grades", "view_analytics"}
    page = submit_token(console, driver)
    assert list_missing_names(page) == ["view_all_grades"]
    assert "Grades - view all grades" in extract_main_text(page)
    assert "Optional, and not granted: 1" in extract_main_text(page)


@sqlite_only
@both_kinds
def test_expired_token_is_reported_on_health_until_renewed(console, driver, settings, database, monkeypatch):
    follow_courses(console, driver)
    driver.lms.is_token_expired = True
    run_job_by_name("connection checks", settings, database)
    assert "Token works" in console.get_page_text("/admin/health")  # the hourly check is not due
    monkeypatch.setattr(connection_checks, "CHECK_INTERVAL", timedelta(0))
    run_job_by_name("connection checks", settings, database)
    health = console.get("/admin/health")
    assert "Token expired The token has expired: " in extract_main_text(health)
    assert ("New Access Token" if driver.lms.is_canvas else "Manage tokens") in extract_main_text(health)

    driver.lms.api_token, driver.lms.is_token_expired = "a-renewed-token", False
    page = console.get(parse_html(health).find("a", string="Renew its token")["href"])
    assert "Token works" in extract_main_text(console.submit_form(page, "Test and save", token="a-renewed-token"))
    assert "expired" not in console.get_page_text("/admin/health")


@sqlite_only
@both_kinds
def test_wrong_token_does_not_replace_a_working_one(console, driver, forewarn):
    submit_token(console, driver)
    page = submit_token(console, driver, "a-mistyped-token")
    assert page.status_code == 422
    assert "The token was not saved. The token has expired, was deleted or is mistyped" in extract_main_text(page)
    assert "a-mistyped-token" not in page.text
    forewarn("lms", "check", driver.lms.url)


@sqlite_only
def test_disabled_service_is_not_reported_as_an_expired_token(console, driver):
    driver.lms.allowed_functions = set()
    assert "Moodle allows the token no call" in extract_main_text(submit_token(console, driver))


@sqlite_only
def test_token_saved_without_a_check_voids_the_earlier_check(console, driver, settings, database):
    submit_token(console, driver)
    connections.connect_site(settings, database, driver.lms.url, "another-token")
    assert "Not checked yet" in console.get_page_text("/admin/connections")


@sqlite_only
def test_failed_course_is_listed_first(console, driver, settings, database):
    add_course(driver, 3, "Zoology")
    add_course(driver, 4, "Archive", student_count=0)
    follow_courses(console, driver)
    del driver.lms.courses[1]
    run_job_by_name("gradebooks", settings, database)
    rows = extract_table_rows(console.get(get_site_path(driver)))
    assert [row.split()[0] for row in rows] == ["Zoology", "Statistics", "Archive"]
    assert "Failed" in rows[0]
    assert extract_table_rows(console.get("/admin/health"))[0].endswith("2 0 1")


@sqlite_only
def test_progress_page_query_count_is_constant(console, driver, settings, database):
    def count_queries():
        follow_courses(console, driver)
        run_job_by_name("gradebooks", settings, database)
        statements = []

        def record_statement(connection, cursor, statement, *arguments):
            statements.append(statement)

        sa.event.listen(sa.Engine, "before_cursor_execute", record_statement)
        console.get(get_site_path(driver))
        sa.event.remove(sa.Engine, "before_cursor_execute", record_statement)
        return sum(statement.startswith("SELECT") and "audit" not in statement for statement in statements)

    query_count = count_queries()
    console.submit_form(get_site_path(driver), "Stop following")
    for course_id in range(3, 8):
        add_course(driver, course_id, f"Course {course_id}")
    assert count_queries() <= query_count


@sqlite_only
@pytest.mark.parametrize("address", ["javascript:alert(1)", "http://lms.example", ""])
def test_invalid_address_is_rejected(console, address):
    page = console.get(f"/admin/connections/new?{urlencode({'kind': 'moodle', 'address': address})}")
    assert page.request.path == "/admin/connections"
    assert "https://" in parse_html(page).select_one(".notice.bad").text


@sqlite_only
@pytest.mark.parametrize(
    ("path", "base_path"),
    [
        ("/my/", ""),
        ("/my/courses.php", ""),
        ("/index.php?redirect=0", ""),
        ("/moodle/login/index.php", "/moodle"),
        ("/moodle/admin/user/user_bulk.php#top", "/moodle"),
        ("/my", "/my"),
        ("/my/my/", "/my"),
        ("/my/course/view.php?id=2", "/my"),
        ("/accounts/1/settings", ""),
    ],
)
def test_page_url_is_reduced_to_the_site_url(console, path, base_path):
    page = console.get(
        f"/admin/connections/new?{urlencode({'kind': 'moodle', 'address': f'https://lms.example{path}'})}"
    )
    assert parse_html(page).select_one("input[name=address]")["value"] == f"https://lms.example{base_path}"


@sqlite_only
def test_invitation_accepts_the_dashboard_url(port, console):
    page = console.submit_form("/admin/platforms", "Make the invitation", name="campus", url="https://lms.example/my/")
    assert parse_html(page).select_one(".fresh a[target]")["href"] == "https://lms.example/mod/lti/toolconfigure.php"


@sqlite_only
@pytest.mark.parametrize(("kind", "service_name"), [("moodle", "Moodle web service"), ("canvas", "Canvas API")])
def test_address_without_an_api_is_named(console, driver, kind, service_name):
    address = f"{driver.lms.url}/portal"
    path = f"/admin/connections/new?{urlencode({'kind': kind, 'address': address})}"
    page = console.submit_form(path, "Test and save", token=TOKEN)
    assert f"{address} has no {service_name} (HTTP 404)" in extract_main_text(page)


@sqlite_only
def test_preview_without_a_selection_says_so(console, driver):
    page = console.submit_form(submit_token(console, driver), "Preview")
    assert (page.status_code, "Nothing is selected" in extract_main_text(page)) == (422, True)


@sqlite_only
def test_start_page_guides_each_route(port, console):
    steps = [get_next_step(console, f"?route={route}") for route in ("token", "xapi", "files", "unknown")]
    assert steps == ["Connect your LMS", "Register Forewarn in your LMS", "Create a course", "Connect your LMS"]


@sqlite_only
def test_start_page_links_to_moodles_form_for_the_site_link(console, forewarn):
    options = ("--lms", "moodle", "--url", "https://lms.example", "--client-id", "abc", "--deployment", "7")
    forewarn("platform", "add", "campus", *options)
    link = parse_html(console.get("/admin/")).select_one(".steps a[target]")
    assert link["href"] == "https://lms.example/course/modedit.php?add=lti&course=1&section=1&typeid=7"


@sqlite_only
def test_gradebooks_url_redirects(console):
    assert console.get("/admin/gradebooks/").request.path == "/admin/connections"
