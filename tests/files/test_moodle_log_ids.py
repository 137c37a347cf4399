"""Attribution of the rows of Moodle's log to users and courses."""

from tests.support.courses import LMS_URL
from tests.support.lms import sqlite_only
from tests.support.statuses import AUTUMN_TERM, load_statuses

pytestmark = sqlite_only

HEADER = "Time,User full name,Affected user,Event context,Component,Event name,Description,Origin\n"


def format_course_view(minute, name, user_id, course_id=2):
    description = f"The user with id '{user_id}' viewed the course with id '{course_id}'."
    return f"2026-10-01 10:{minute:02},{name},-,Course: C{course_id},System,Course viewed,{description},web\n"


def format_page_view(minute, name, user_id, module_id):
    description = f"The user with id '{user_id}' viewed the 'page' activity with course module id '{module_id}'."
    return f"2026-10-01 10:{minute:02},{name},-,Page: P{module_id},Page,Course module viewed,{description},web\n"


def format_anonymous_submission(name):
    return f"2026-10-02 10:00,{name},-,Turnitin Assignment 2: Report,Turnitin,Add Submission,Added a file,web\n"


def test_a_shared_name_credits_nobody_and_blames_nobody(course, database):
    course.create_test_course(AUTUMN_TERM, roster="learner\n1\n2\n3\n4\n5\n6\n")
    names = ["Ann", "Bo", "Cy", "Di", "Sam", "Sam"]
    rows = [format_course_view(index, name, index) for index, name in enumerate(names, 1)]
    output = course.run_import("log", HEADER + "".join([*rows, *map(format_anonymous_submission, names[:5])]))
    assert "does not tie to exactly one id: 1 (Turnitin 1)" in output
    assert "4 submissions" in output
    statuses = load_statuses(database, "Report")
    assert [statuses[key] for key in "1234"] == ["ungraded"] * 4
    assert {statuses["5"], statuses["6"]}.isdisjoint({"ungraded", "missing"})


def test_a_site_log_counts_only_the_rows_of_the_course(course):
    course.create_test_course(AUTUMN_TERM, roster="learner\n1\n2\n")
    rows = [
        format_course_view(1, "Ann", 1),
        format_page_view(2, "Ann", 1, 20),
        format_course_view(3, "Ann", 1, 99),
        format_page_view(4, "Ann", 1, 990),
        format_page_view(5, "Bo", 2, 20),
        format_page_view(6, "Bo", 2, 500),
    ]
    output = course.run_import("log", HEADER + "".join(reversed(rows)))
    assert "rows of other courses: 2 (course 99: 2)" in output
    assert "whose course the log does not show: 1 (Page: P500 1)" in output
    page = f"{LMS_URL}/mod/page/view.php?id=20"
    assert course.export_dataset_rows("events", "learner", "item") == [("1", ""), ("1", page), ("2", page)]


def test_a_site_log_is_rejected_if_the_course_has_no_moodle_id(course):
    course.create_test_course(AUTUMN_TERM | {"activities": []}, roster="learner\n1\n")
    text = HEADER + format_course_view(1, "Ann", 1) + format_course_view(2, "Ann", 1, 99)
    assert "several courses (2, 99)" in course.run_import("log", text, fails=True)
