from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.errors import ForewarnError
from forewarn.services.courses.settings import CourseChangeRequest, apply_course_plans, build_course_plan
from forewarn.services.courses.validation import parse_break
from tests.support.console import extract_main_text, parse_html, read_course_settings
from tests.support.lms import STUDENT, TEACHER, list_stored_courses, load_roster_rows, run_lms, sqlite_only
from tests.support.panel import get_relative_date

DATES = {"start": "2027-02-01", "end": "2027-05-28", "timezone": "Europe/Dublin"}
DATE_OPTIONS = [argument for name, value in DATES.items() for argument in (f"--{name}", value)]
SETTINGS_PATH = "/admin/courses/1/settings"


def test_console_and_cli_produce_identical_course_settings(console, forewarn):
    activity_iri = "https://lms.example/course/7"
    page = console.submit_form(
        "/admin/courses/new", "Create", key=" a/b ", title="<b>Stats</b>", activity=activity_iri, **DATES
    )
    assert parse_html(page).h1.text == "<b>Stats</b>"
    forewarn("course", "add", "twin", "--title", "<b>Stats</b>", "--activity", activity_iri, *DATE_OPTIONS)
    assert read_course_settings(forewarn, "a/b") | {"key": "twin"} == read_course_settings(forewarn, "twin")

    breaks = {"breaks-0-first": "2027-04-01", "breaks-1-first": "2027-03-01", "breaks-1-last": "2027-03-05"}
    console.submit_form(SETTINGS_PATH, "Save", series="stats", pass_mark="42.5", **breaks)
    changes = ("--series", "stats", "--pass-mark", "42.5", "--break", "2027-04-01", "--break", "2027-03-01..2027-03-05")
    forewarn("course", "set", "twin", *changes)
    assert read_course_settings(forewarn, "a/b") | {"key": "twin"} == read_course_settings(forewarn, "twin")
    assert read_course_settings(forewarn, "twin")["breaks"] == [
        ["2027-03-01", "2027-03-05"],
        ["2027-04-01", "2027-04-01"],
    ]

    assert "has one of these activities too" in console.get_page_text("/admin/courses/1/links")
    assert "already" in extract_main_text(console.submit_form("/admin/courses/new", "Create", key="twin", **DATES))
    assert "a/b" not in console.get_page_text("/admin/courses?q=TWIN")
    forewarn("course", "set", "twin", "--break", "", "--activity", "")
    assert not read_course_settings(forewarn, "twin").keys() & {"breaks", "activities"}


@sqlite_only
def test_saving_unmodified_form_only_confirms_inferred_settings(console, forewarn, receiver):
    unusual_settings = {"timezone": "US/Eastern", "pass_mark": 100 / 3, "target": {"assessment": "gone", "mark": 55}}
    receiver.add_course(unusual_settings | {"unconfirmed": ["start", "end"], "breaks": [["2027-03-01", "2027-03-05"]]})
    before = read_course_settings(forewarn)
    assert console.get_page_text(SETTINGS_PATH).count("A guess") == 2
    assert console.submit_form(SETTINGS_PATH, "Confirm and save").status_code == 200
    assert read_course_settings(forewarn) | {"unconfirmed": ["start", "end"]} == before
    assert "unconfirmed" not in read_course_settings(forewarn)


@sqlite_only
def test_cli_confirms_only_the_given_settings(forewarn, receiver):
    receiver.add_course({"unconfirmed": ["start", "end"]})
    forewarn("course", "set", "stat101", "--start", "2027-02-01")
    assert read_course_settings(forewarn)["unconfirmed"] == ["end"]


@sqlite_only
def test_invalid_field_is_reported_and_nothing_is_saved(console, forewarn, receiver):
    receiver.add_course()
    before = read_course_settings(forewarn)
    for change, message in [
        ({"end": "2027-01-01"}, "must come after the first"),
        ({"end": "2037-01-01"}, "within three years"),
        ({"start": "0027-02-01", "end": "0027-05-01"}, "Check the year"),
        ({"start": "soon"}, "Not a valid date"),
        ({"timezone": "../etc"}, "Choose a time zone"),
        ({"pass_mark": "nan"}, "between 0 and 100"),
        ({"breaks-0-last": "2027-03-01"}, "needs a first day"),
        ({"aim": "unknown", "aim_mark": "50"}, "Not a valid choice"),
        ({"title": "two\nlines"}, "one line"),
    ]:
        page = console.submit_form(SETTINGS_PATH, "Save", **{"title": "Changed"} | change)
        assert page.status_code == 422
        assert message in extract_main_text(page)
    for options, message in [
        (("--end", "2027-01-01"), "before `start`"),
        (("--start", "9999-12-30", "--end", "9999-12-31"), "correct the year"),
        (("--timezone", "Dublin"), "not a zone name"),
        (("--break", "Easter"), "not a break"),
        (("--pass-mark", "nan"), "pass_mark"),
        (("--activity", "Statistics 101"), "not an activity's id"),
        (("--target", "unknown", "--mark", "50"), "not a counted assessment"),
        (("--calendar", "unknown"), "no calendar"),
    ]:
        assert message in forewarn("course", "set", "stat101", *options, fails=True).stderr
    assert read_course_settings(forewarn) == before
    assert "no end or timezone" in forewarn("course", "add", "new", "--start", "2027-01-01", fails=True).stderr


def test_unknown_course_returns_404(console):
    for unknown_id in (1, 2**70):
        assert console.get(f"/admin/courses/{unknown_id}").status_code == 404
        assert console.get(f"/admin/calendars/{unknown_id}").status_code == 404


def test_concurrent_change_is_not_overwritten(database, forewarn, receiver):
    receiver.add_course()
    with database.begin_read() as connection:
        plan = build_course_plan(connection, CourseChangeRequest("stat101", {"title": "Late"}))
    forewarn("course", "set", "stat101", "--pass-mark", "50")
    with pytest.raises(ForewarnError, match="just changed"):
        apply_course_plans(database, [plan])
    assert read_course_settings(forewarn)["pass_mark"] == 50


def test_only_an_empty_course_can_be_removed(console, forewarn, receiver):
    receiver.add_course()
    forewarn("course", "add", "typo", *DATE_OPTIONS)
    assert "Removed typo" in extract_main_text(console.submit_form(console.get_course_url("typo"), "Remove"))
    assert "only an empty course" in forewarn("course", "remove", "stat101", fails=True).stderr
    assert "typo" not in forewarn("course", "list").stdout


@sqlite_only
@pytest.mark.parametrize("kind", ["moodle", "canvas"])
def test_launch_resolves_to_a_precreated_course(app, database, forewarn, kind):
    with run_lms(app, kind) as site:
        site.add_course("2", [TEACHER, STUDENT])
        add_command = (
            "course",
            "add",
            "early",
            "--platform",
            kind,
            *DATE_OPTIONS,
            "--start",
            get_relative_date(-30),
            "--end",
            get_relative_date(60),
        )
        assert (
            "needs its address"
            in forewarn(*add_command, "--activity", site.get_course_iri("2") + "#top", fails=True).stderr
        )
        forewarn(*add_command, "--activity", site.get_course_iri("2"))
        assert site.launch("2", TEACHER).ok
        forewarn("platform", "sync", "--course", "early")
    assert len(list_stored_courses(database)) == 1
    assert len(load_roster_rows(database, "early")) == 1


@given(st.dates(date(1000, 1, 1)), st.dates(date(1000, 1, 1)), st.sampled_from(["..", " .. ", " to ", "/", " - "]))
def test_parse_break_round_trips(first, last, separator):
    assert parse_break(f" {first}{separator}{last}") == (first, last)


@given(st.from_regex(r"[0-9./ -]{0,24}|\d{4}-\d\d-\d\d", fullmatch=True))
def test_parse_break_returns_dates_or_raises_forewarn_error(text):
    try:
        parsed_dates = parse_break(text)
    except ForewarnError:
        return
    assert all(isinstance(day, date) for day in parsed_dates)


def test_nul_in_a_form_is_replaced(console, receiver, forewarn):
    receiver.add_course()
    assert console.submit_form(SETTINGS_PATH, "Save", title="a\0b").status_code == 200
    assert 'title = "a\ufffdb"' in forewarn("course", "show", "stat101").stdout
    assert console.get("/admin/courses/stat%00101/").status_code == 404
