"""An advisor's work list, caseload, download and term counts."""

import csv
import io

import sqlalchemy as sa

from forewarn.analytics.types import Reason
from forewarn.db.privacy.audit import AuditFilter, find_audit_entries
from tests.support.advising import assign_advisor
from tests.support.lms import sqlite_only
from tests.support.panel import STUDENT_NAMES, CourseDriver, build_roster, get_relative_date, get_relative_noon

REFERRED, SEVERAL, ONE = "Referred, or asked for help", "Slipping in several courses", "Trouble in one course"


def download_rows(client):
    return list(csv.DictReader(io.StringIO(client.client.get(client.home + "students.csv").data.decode("utf-8-sig"))))


def test_referred_students_come_first_then_those_slipping_in_most_courses(advising):
    advising.save_nightly_runs(ana="hll", ben="hhl", chi="mmm", eve="hhh")
    advising.art.save_nightly_run(2, ana="high")  # a replay of a future day is not shown
    advising.add_referral("dev")
    assert advising.client.get_groups() == {REFERRED: ["Dev"], SEVERAL: ["千葉", "Ben"], ONE: ["Ana"]}
    assert advising.client.get().select_texts(".overall") == [
        "No warnings",
        "Fading in every course",
        f"{SEVERAL} 2 of 3",
        f"{ONE} 1 of 3",
    ]


@sqlite_only
def test_an_unreliable_course_is_neither_healthy_nor_held_against_the_student(advising):
    advising.statistics.save_nightly_run(ana="high")
    advising.biology.save_nightly_run(warning=Reason("feed_stopped", {"days": 3}), ana="high", ben="high")
    advising.art.save_nightly_run(-3, ana="high")
    CourseDriver(advising.art.app, "new101", title="Unscored")
    client = advising.client
    assert client.get_groups() == {ONE: ["Ana"], "Flagged only where data is unreliable": ["Ben"]}
    assert "4 students have a course without reliable data" in client.get().text
    assert client.get("students", search="dev").select_texts(".overall, .standings li") == [
        "Not enough data",
        "Out of date Art",
        "Data may be missing Biology",
        "No data Unscored",
        "Low Statistics",
    ]
    assert len(client.get_student_page("ana").select_texts(".missing-work")) == 1
    rows = [(row["level"], row["data_problem"], bool(row["reasons"])) for row in download_rows(client)[:4]]
    assert rows == [("high", "", True), *(("unknown", problem, False) for problem in ("stale", "warning", "no_data"))]


def test_only_current_enrolments_in_running_courses_count(advising):
    advising.save_nightly_runs(ana="hhh", ben="hhh")
    CourseDriver(advising.art.app, "old101", end=get_relative_date(-1)).save_nightly_run(-2, chi="high")
    advising.art.update_datasets(roster=build_roster(left=[get_relative_noon(-1), None, None, None, None]))
    staff = advising.biology.open_staff_session()
    for key, kind in (("ana", "auditing"), ("ben", "wrong_flag")):
        staff.get_student_page(key).submit_form("Take off the work list", {"correction-kind": kind})
    assert advising.client.get().select_texts(".overall") == [f"{SEVERAL} 2 of 3", f"{ONE} 1 of 1"]


def test_restrictions_apply_to_an_open_session(advising, forewarn):
    advising.save_nightly_runs(ana="hhh", ben="hhh", chi="hhh", dev="hhh", eve="hhh")
    client, ben_id = advising.client, advising.art.get_learner_id("ben")
    forewarn("student", "exclude", "ana")
    forewarn("student", "erase", "ben", "--yes")
    forewarn("student", "no-contact", "chi")
    assert client.get_groups() == {SEVERAL: ["Dev"]}
    assert {(row["student"], row["do_not_contact"]) for row in download_rows(client)} == {("dev", ""), ("chi", "yes")}
    for learner_id in (ben_id, *map(advising.art.get_learner_id, ("ana", "eve")), 10**30):
        client.get(f"students/{learner_id}", status=404)
    assert not client.get_compose_page("chi").soup.select(".draft")


@sqlite_only
def test_the_download_escapes_formulas_and_is_audited_with_the_pages(advising, app):
    for course in advising.courses:
        course.update_datasets(roster=build_roster(STUDENT_NAMES | {"ana": "=1+<b>1</b>"}))
    assert download_rows(advising.client)[0]["name"] == "'=1+<b>1</b>"
    assert advising.client.get_student_page("ana").select_texts("h1") == ["=1+<b>1</b>"]
    app.extensions["audit"].flush()
    entries = advising.database.run_read(find_audit_entries, AuditFilter(actor="71"))
    assert [(entry.action, entry.learner, entry.students) for entry in entries] == [
        ("viewed", "ana", None),
        ("exported", None, 4),
    ]


def test_term_counts(advising):
    advising.save_nightly_runs(-10, ana="hll", ben="lml", eve="hhh")
    advising.biology.save_nightly_run(-5, warning=Reason("feed_stopped", {"days": 3}), chi="high")
    advising.save_nightly_runs(ben="lml")
    advising.add_referral("dev")
    client = advising.client
    client.get_student_page("ana").submit_form("Save", {"kind": "met"})
    client.get_student_page("dev").submit_form("Take up").submit_form("Save", {"kind": "contacted"})
    client.get_student_page("chi").submit_form("Save", {"kind": "resolved"})
    assert client.get("term").select_texts(".term-counts td") == ["4", "3", "2", "1", "5", "1", "0", "1", "1", "1", "0"]
    assert ",4,2,0,0,,0,0,0,0,0,0" in client.get("term", until=get_relative_date(-1), csv="y").text
    client.get("term", status=400, since="soon")


@sqlite_only
def test_the_query_count_does_not_grow_with_the_caseload_or_its_courses(advising, app):
    def count_queries():
        queries = []

        def record_query(*call):
            queries.append(call[2])

        sa.event.listen(advising.database.engine, "before_cursor_execute", record_query)
        for path in ("", "students", "students.csv", "term", f"students/{ana_id}", f"students/{ana_id}/write"):
            assert advising.client.client.get(advising.client.home + path).status_code == 200
        sa.event.remove(advising.database.engine, "before_cursor_execute", record_query)
        return len(queries)

    advising.save_nightly_runs(ana="hhh")
    ana_id = advising.art.get_learner_id("ana")
    initial_count = count_queries()
    for index in range(3):
        course, names = CourseDriver(app, f"extra{index}"), {f"s{index}-{row}": f"Name {row}" for row in range(20)}
        course.update_datasets(roster=build_roster(names))
        course.save_nightly_run(**dict.fromkeys(names, "high"))
        assign_advisor(advising.database, "71", list(map(course.get_learner_id, names)))
        advising.add_referral(next(iter(names)))
    assert count_queries() == initial_count
    assert "61 of your 64 students" in advising.client.get().text
