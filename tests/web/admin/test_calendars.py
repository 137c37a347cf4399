from tests.support.console import extract_main_text, read_course_settings
from tests.support.lms import sqlite_only

SPRING = {"start": "2027-01-25", "end": "2027-05-14", "timezone": "Europe/Paris"}
SPRING_OPTIONS = [argument for name, value in SPRING.items() for argument in (f"--{name}", value)]
EASTER_BREAK, COURSE_BREAK = ["2027-03-29", "2027-04-02"], ["2027-02-10", "2027-02-10"]


def test_courses_inherit_calendar_settings_except_overrides(console, forewarn, receiver):
    receiver.add_course({"breaks": [COURSE_BREAK], "unconfirmed": ["end"]})
    break_fields = {"breaks-0-first": EASTER_BREAK[0], "breaks-0-last": EASTER_BREAK[1]}
    console.submit_form("/admin/calendars", "Add", name="Spring", **SPRING, **break_fields)
    console.submit_form("/admin/calendars/1", "Make them follow", course="stat101")
    forewarn("course", "add", "short", "--calendar", "Spring", "--end", "2027-03-12")
    course_settings = read_course_settings(forewarn)
    assert course_settings.items() >= (SPRING | {"breaks": [COURSE_BREAK, EASTER_BREAK]}).items()
    assert "unconfirmed" not in course_settings

    page = console.submit_form("/admin/calendars/1", "Save", end="2027-05-21", **{"breaks-0-last": "2027-04-09"})
    assert "changed with it: 2" in extract_main_text(page)
    extended_break = [EASTER_BREAK[0], "2027-04-09"]
    assert (
        read_course_settings(forewarn).items()
        >= {"end": "2027-05-21", "breaks": [COURSE_BREAK, extended_break]}.items()
    )
    assert read_course_settings(forewarn, "short").items() >= {"end": "2027-03-12", "breaks": [extended_break]}.items()

    console.submit_form("/admin/courses/1/settings", "Use this calendar", calendar="")
    assert "with it: 1" in forewarn("course", "calendar", "set", "Spring", "--timezone", "Asia/Tokyo").stderr
    console.submit_form("/admin/calendars/1", "Remove")
    assert [read_course_settings(forewarn, key)["timezone"] for key in ("stat101", "short")] == [
        "Europe/Paris",
        "Asia/Tokyo",
    ]


@sqlite_only
def test_switching_calendar_removes_previous_calendar_breaks(forewarn):
    forewarn("course", "calendar", "add", "Spring", *SPRING_OPTIONS, "--break", "..".join(EASTER_BREAK))
    forewarn("course", "calendar", "add", "Medicine", *SPRING_OPTIONS)
    forewarn("course", "add", "stat101", "--calendar", "Spring", "--break", COURSE_BREAK[0])
    assert read_course_settings(forewarn)["breaks"] == [COURSE_BREAK, EASTER_BREAK]
    forewarn("course", "set", "stat101", "--calendar", "Medicine")
    assert read_course_settings(forewarn)["breaks"] == [COURSE_BREAK]


@sqlite_only
def test_calendar_change_is_rolled_back_if_invalid_for_one_course(forewarn):
    forewarn("course", "calendar", "add", "Spring", *SPRING_OPTIONS)
    forewarn("course", "add", "full", "--calendar", "Spring")
    forewarn("course", "add", "short", "--calendar", "Spring", "--end", "2027-02-12")
    assert (
        "short's own dates"
        in forewarn("course", "calendar", "set", "Spring", "--start", "2027-03-01", fails=True).stderr
    )
    assert read_course_settings(forewarn, "full")["start"] == SPRING["start"]
    assert SPRING["start"] in forewarn("course", "calendar", "list").stdout
    assert "already" in forewarn("course", "calendar", "add", "Spring", *SPRING_OPTIONS, fails=True).stderr
