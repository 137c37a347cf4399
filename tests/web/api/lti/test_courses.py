"""Course resolution on launch, and course creation on the first launch."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from forewarn.db.courses.catalog import load_staff_keys
from forewarn.integrations.lti.claims import CLAIM_PREFIX, ROSTER_CLAIM, ContextClaim, CustomClaims, LaunchClaims
from forewarn.services.lti.new_course import build_course_from_launch
from forewarn.services.lti.platforms import build_platform
from tests.support.courses import write_course
from tests.support.lms import (
    STUDENT,
    TEACHER,
    extract_rejection_reason,
    find_session_viewer,
    list_stored_courses,
    load_roster_rows,
    run_lms,
    sqlite_only,
)

NOW = datetime(2027, 3, 1, 12, tzinfo=UTC)


def launch_course(database, site, course_id="2", claims=None):
    viewer = find_session_viewer(database, site.launch(course_id, TEACHER, claims))
    return next(course for course in list_stored_courses(database) if course.id == viewer.course_id)


def build_course_from_custom_claims(custom, timezone=""):
    platform = build_platform("lms", "moodle", "https://lms.example", "1", timezone=timezone)
    launch = LaunchClaims(user_id="3", nonce="", exp=0, deployment_id="1", raw_roles=[], custom=custom)
    return build_course_from_launch(platform, launch, ContextClaim("2"), None, NOW)


def build_date_range(start_offset, end_offset):
    today = datetime.now(UTC).date()
    return {"start": today + timedelta(days=start_offset), "end": today + timedelta(days=end_offset)}


def test_a_first_launch_creates_the_course(site, database, forewarn):
    forewarn("platform", "set", site.lms.kind, "--timezone", "Asia/Tokyo")
    tokyo, year = ZoneInfo("Asia/Tokyo"), datetime.now(UTC).year
    site.add_course(
        "7", [TEACHER], start=datetime(year, 4, 1, tzinfo=tokyo), end=datetime(year + 1, 2, 5, tzinfo=tokyo)
    )
    course = launch_course(database, site, "7")
    settings = course.settings
    assert (course.realm, settings.key, settings.title) == (site.lms.url, f"{site.lms.kind}-7", "Statistics 101")
    assert (settings.start, settings.end, settings.unconfirmed) == (date(year, 4, 1), date(year + 1, 2, 5), ())
    assert settings.activities == (site.get_course_iri("7"),)
    assert settings.account_homes == (() if site.lms.is_canvas else (site.lms.url,))
    assert launch_course(database, site, "7") == course


@pytest.mark.parametrize(
    ("custom", "start", "end", "unconfirmed"),
    [
        ({"course_start": "2027-02-01T00:00:00+00:00", "course_end": ""}, "2027-02-01", "2027-05-24", ("end",)),
        ({"course_start": "2026-02-01T00:00:00+00:00"}, "2026-02-01", "2027-03-29", ("end",)),
        ({"course_start": "$Canvas.course.startAt", "course_end": None}, "2027-03-01", "2027-06-21", ("start", "end")),
        ({"term_start": "2027-01-15 00:00:00 -0700", "term_end": "2027-05-01 23:59:00 -0600"},
         "2027-01-15", "2027-05-01", ()),
        ({"course_start": "2027-02-01 07:00:00 UTC", "term_start": "2027-01-15T07:00:00Z"},
         "2027-02-01", "2027-05-24", ("end",)),
        ({"course_start": "2012-01-01", "course_end": "2037-01-01"}, "2027-03-01", "2027-06-21", ("start", "end")),
    ],
)  # fmt: skip
def test_missing_lms_dates_are_marked_unconfirmed(custom, start, end, unconfirmed):
    course = build_course_from_custom_claims(custom, "UTC" if "+00:00" in str(custom) else "America/Denver")
    assert (str(course.start), str(course.end), course.unconfirmed) == (start, end, unconfirmed)


@pytest.mark.parametrize(
    ("claimed_zone", "expected_zone"), [("99", "UTC"), ("../x", "UTC"), ("Asia/Tokyo", "Asia/Tokyo")]
)
def test_instructor_timezone_is_marked_unconfirmed(claimed_zone, expected_zone):
    course = build_course_from_custom_claims({"timezone": claimed_zone})
    assert (course.timezone, "timezone" in course.unconfirmed) == (expected_zone, True)


custom_values = st.none() | st.booleans() | st.integers() | st.text() | st.datetimes().map(datetime.isoformat)


@given(st.fixed_dictionaries(dict.fromkeys(["course_start", "course_end", "timezone", "section_names"], custom_values)))
def test_any_custom_claims_give_a_valid_course_with_inferred_end_in_future(custom):
    course = build_course_from_custom_claims(custom)
    assert "end" not in course.unconfirmed or not course.is_finished(NOW.date())
    assert all(CustomClaims(custom=custom).list_sections())


@given(st.lists(st.text()))
def test_section_name_never_contains_the_separator(names):
    sections = CustomClaims(custom={"section_names": msgspec.json.encode(names).decode()}).list_sections()
    assert not any("|" in name or "\0" in name for name in sections)


def test_concurrent_first_launches_create_one_course(site, database):
    browsers = [replace(site, http=requests.Session()) for _ in range(4)]
    deployment_claims = [{CLAIM_PREFIX + "deployment_id": str(n) if site.lms.is_canvas else "1"} for n in range(4)]
    forms = [
        browser.fetch_launch_form("2", TEACHER, claims)
        for browser, claims in zip(browsers, deployment_claims, strict=True)
    ]
    with ThreadPoolExecutor(4) as pool:
        responses = list(
            pool.map(lambda browser, form: browser.post_launch_form(form, allow_redirects=False), browsers, forms)
        )
    assert [response.status_code for response in responses] == [303] * 4
    assert len(list_stored_courses(database)) == 1


@sqlite_only
def test_imported_course_is_resolved_by_activity_iri(site, database, forewarn, tmp_path):
    for key, start_offset in (("past", -400), ("present", -10), ("future", 300)):
        settings = {"key": key, "activities": [site.get_course_iri("2")]} | build_date_range(
            start_offset, start_offset + 100
        )
        forewarn("import", "course", write_course(tmp_path / key, settings))
    assert launch_course(database, site).settings.key == "present"


@sqlite_only
@pytest.mark.parametrize("same_ids", [True, False])
def test_instructor_is_excluded_from_roster_only_if_it_uses_lms_ids(moodle, database, forewarn, tmp_path, same_ids):
    settings = {
        "activities": [moodle.get_course_iri("2")],
        "account_homes": [moodle.lms.url] * same_ids,
    } | build_date_range(-9, 9)
    forewarn("import", "course", write_course(tmp_path / "c", settings, roster=f"learner\n6\n{TEACHER.id}\n"))
    moodle.launch("2", TEACHER)
    moodle.launch("2", TEACHER, {CLAIM_PREFIX + "roles": ["Learner"]})  # Moodle's "Switch role to"
    moodle.launch("2", STUDENT)
    assert (TEACHER.id in load_roster_rows(database, "stat101")) != same_ids
    assert "6" in load_roster_rows(database, "stat101")


@sqlite_only
def test_a_moodle_course_that_is_reset_becomes_a_new_offering(moodle, database):
    lms_course, now = moodle.lms.courses[0], datetime.now(UTC)
    lms_course.start, lms_course.end = now - timedelta(days=300), now - timedelta(days=200)
    first = launch_course(database, moodle)
    assert launch_course(database, moodle) == first
    lms_course.start, lms_course.end = now, now + timedelta(days=100)
    second = launch_course(database, moodle)
    assert (second.id != first.id, second.settings.series) == (True, first.settings.series)
    assert list_stored_courses(database) == [first, second]


@sqlite_only
def test_launch_does_not_reuse_a_course_with_a_colliding_key(moodle, database, forewarn, tmp_path):
    forewarn("import", "course", write_course(tmp_path / "c", {"key": "moodle-2"}))
    [imported] = list_stored_courses(database)
    assert launch_course(database, moodle).id != imported.id
    assert imported in list_stored_courses(database)


def test_same_ids_on_another_platform_create_a_separate_course(app, site, database):
    with run_lms(app, site.lms.kind, "second") as other_site:
        other_site.lms.instance_guid = site.lms.instance_guid  # so that even Canvas's opaque ids are the same
        other_site.add_course("2", [TEACHER])
        own_course, other_course = launch_course(database, site), launch_course(database, other_site)
    assert own_course.id != other_course.id
    assert own_course.realm != other_course.realm
    with database.begin_read() as connection:
        assert load_staff_keys(connection, own_course.id) == load_staff_keys(connection, other_course.id)


def test_canvas_deployments_are_auto_registered_within_one_account(canvas, database, forewarn):
    first = launch_course(database, canvas)
    canvas.lms.deployment = "77:second-install"
    assert launch_course(database, canvas) == first
    foreign_claims = {CLAIM_PREFIX + "deployment_id": "9:x", CLAIM_PREFIX + "tool_platform": {"guid": "another-school"}}
    assert extract_rejection_reason(canvas.launch("2", TEACHER, foreign_claims)) == "unknown_deployment"
    assert "deployments: 1, 77:second-install (new" in forewarn("platform", "list").stdout
    forewarn("platform", "set", "canvas", "--deployment", "1")
    assert extract_rejection_reason(canvas.launch("2", TEACHER)) == "unknown_deployment"


@sqlite_only
def test_custom_claim_cannot_select_another_course(canvas, database):
    canvas.add_course("3", [TEACHER])
    other_course = launch_course(database, canvas, "3")
    custom = {"section_restricted": "false", "canvas_course_id": "3", "course_id": "3"}
    assert launch_course(database, canvas, "2", {CLAIM_PREFIX + "custom": custom}).id != other_course.id


@sqlite_only
def test_generic_lms_deployments_have_separate_courses_and_realms(app, database, forewarn):
    with run_lms(app, register=False) as site:
        site.add_course("2", [TEACHER])
        url, lti_url = site.lms.url, f"{site.lms.url}/mod/lti"
        forewarn(
            *("platform", "add", "other", "--lms", "other", "--url", url, "--client-id", site.lms.client_id),
            *("--issuer", url, "--auth-url", f"{lti_url}/auth.php", "--token-url", f"{lti_url}/token.php"),
            *("--jwks-url", f"{lti_url}/certs.php", "--deployment", "1", "--deployment", "2"),
        )
        first, second = (launch_course(database, site, "2", {CLAIM_PREFIX + "deployment_id": name}) for name in "12")
    assert (first.id != second.id, first.realm != second.realm) == (True, True)
    assert "--deployment" in forewarn("platform", "link", "other", "2", "--course", "other-2", fails=True).stderr


def test_an_admin_links_a_context_to_a_course(site, database, forewarn, tmp_path):
    earlier_launch = site.launch("2", TEACHER, {ROSTER_CLAIM: None})
    forewarn("import", "course", write_course(tmp_path / "c", build_date_range(-9, 9)))
    forewarn("platform", "link", site.lms.kind, site.lms.get_context_id("2"), "--course", "stat101")
    assert launch_course(database, site).settings.key == "stat101"
    assert site.http.get(earlier_launch.url).status_code == 403
