import csv
import io
import re

import pytest
import sqlalchemy as sa

from forewarn.analytics.types import Reason
from forewarn.db.scoring.runs import save_failure
from forewarn.services.studies.jobs import refresh_findings
from forewarn.settings import load_settings
from tests.support.lms import sqlite_only
from tests.support.panel import (
    INACTIVE_REASON,
    LOW_SCORES_REASON,
    MISSED_WORK_REASON,
    STUDENT_NAMES,
    CourseDriver,
    build_roster,
    get_relative_date,
    get_relative_noon,
    populate_course,
)

ANA, BEN, CHI, DEV, EVE = STUDENT_NAMES.values()


def fetch_csv_rows(staff, **query):
    response = staff.client.get(f"{staff.home}students.csv", query_string=query)
    assert staff.token.encode() not in response.data
    return list(csv.DictReader(io.StringIO(response.data.decode("utf-8-sig"))))


def test_work_list_is_ranked_by_need_and_shows_changes(room):
    room.save_nightly_run(-7, ana="medium", chi="medium", dev="high")
    room.save_nightly_run(0, ana=("medium", INACTIVE_REASON, MISSED_WORK_REASON), ben="medium", chi="high", dev="high")
    page = room.open_staff_session().get()
    assert list(page.statuses.items()) == [(CHI, "Worse"), (DEV, "To contact"), (BEN, "New"), (ANA, "To contact")]
    assert page.select_texts(".trend") == ["↑ Worse", "→ Steady", "↑ Worse", "→ Steady"]
    assert page.select_texts(".counts a") == ["1 New", "1 Worse", "2 Still to contact"]
    assert "No activity for 12 days; most of the class was active this week" in page.text
    assert "Data to" in page.text


@pytest.mark.parametrize("basis", ["prior", "term", "history"])
def test_percentages_are_shown_only_for_the_history_basis(room, basis):
    room.save_nightly_run(basis=basis, ana="high")
    staff = room.open_staff_session()
    for page in (
        staff.get(),
        staff.get_student_page("ana"),
        staff.get(f"students/{room.get_learner_id('ana')}/summary"),
    ):
        assert ("83%" in page.text) == (basis == "history")
        assert ("another university" in page.text) == (basis != "history")
    assert fetch_csv_rows(staff)[0]["performance_percent"] == ("83" if basis == "history" else "")


def test_missing_stale_or_held_data_is_never_shown_as_low_risk(room):
    staff = room.open_staff_session()
    for run_options, notice in [
        (None, "There are no warnings yet"),
        ({"on": -5}, "These warnings are out of date"),
        ({"warning": Reason("feed_stopped", {"days": 3})}, "No activity has arrived for anyone in 3 days"),
    ]:
        if run_options:
            room.save_nightly_run(**run_options)
        assert "no all-clear" in staff.get().text
        for page in (staff.get(), staff.get("students"), staff.get("class"), staff.get_student_page("eve")):
            assert notice in page.text
            assert not page.select_texts(".badge.good")
            assert "cause for concern" not in page.text
    room.save_nightly_run()
    assert "Nobody needs you" in staff.get().text
    assert staff.get("students").select_texts(".badge.good")


def test_students_without_data_are_reported(room):
    room.save_nightly_run(ana="unknown", ben="unknown")
    page = room.open_staff_session().get()
    assert "There is no data on 2 students" in page.text
    assert page.staff.get(page.soup.select(".counts a")[-1]["href"]).names == [ANA, BEN]


def test_failed_run_and_data_age_are_shown(room):
    room.save_nightly_run(-3)
    assert "(4 days ago)" in room.open_staff_session().get().text
    room.save_nightly_run(-1)
    with room.database.begin_write() as connection:
        save_failure(connection, 1, "Out of memory")
    assert "The nightly update failed" in room.open_staff_session().get().text


def test_list_reflects_roster_changes_between_runs(room):
    room.save_nightly_run(ana="high")
    room.update_datasets(
        roster=build_roster(STUDENT_NAMES | {"new": "Newcomer"}, left=[get_relative_noon(-1), *[None] * 5])
    )
    staff = room.open_staff_session()
    assert staff.get("students").names == ["Newcomer", BEN, CHI, DEV, EVE]
    assert "Not assessed yet" in staff.get("students").text
    assert "not enough recent data" in staff.get_student_page("new").text
    staff.get_student_page("ana", status=404)


def test_finished_course_shows_the_roster_as_of_the_last_run(app):
    room = CourseDriver(app, end=get_relative_date(-3))
    room.update_datasets(roster=build_roster(left=[get_relative_noon(-8), get_relative_noon(-20), None, None, None]))
    room.save_nightly_run(-10, ana="high")
    page = room.open_staff_session().get("students")
    assert page.names == [ANA, CHI, DEV, EVE]
    assert "This course ended on" in page.text


def test_empty_roster_shows_import_instructions(room):
    room.update_datasets(roster=build_roster().clear())
    room.save_nightly_run()
    staff = room.open_staff_session()
    assert "import the roster" in staff.get().text
    assert "import the roster" in staff.get("students").text
    assert "Look again" in staff.get("class").text


def test_search_filter_and_sort_parameters(room):
    room.save_nightly_run(
        ana="medium", ben=("high", LOW_SCORES_REASON), dev=("medium", MISSED_WORK_REASON, INACTIVE_REASON)
    )
    staff = room.open_staff_session()
    for query, names in [
        ({}, [BEN, ANA, DEV, CHI, EVE]),
        ({"sort": "name"}, [ANA, BEN, DEV, EVE, CHI]),
        ({"sort": "performance", "level": "flagged"}, [BEN, ANA, DEV]),
        ({"search": "ALVAREZ ana"}, [ANA]),
        ({"search": "álv"}, [ANA]),
        ({"search": "千葉"}, [CHI]),
        ({"search": "dev@uni"}, [DEV]),
        ({"search": "dev@uni\0"}, []),
        ({"search": "%"}, []),
        ({"section": "B"}, [BEN, DEV]),
        ({"section": "no such"}, []),
        ({"level": "medium", "section": "A"}, [ANA]),
        ({"reason": "silent"}, [ANA, DEV]),
        ({"reason": "hard_worker"}, [BEN]),
    ]:
        assert staff.get("students", **query).names == names, query
        assert [row["name"] for row in fetch_csv_rows(staff, **query)] == names
    assert "fewer filters" in staff.get("students", search="zz").text
    staff.get("students", level="dire", status=400)


def test_reason_filter_does_not_depend_on_json_formatting(room):
    room.save_nightly_run(ana="high", ben=("high", LOW_SCORES_REASON))
    reasons = """[{"values":{"days":9},"code":"silent"}]"""
    with room.database.begin_write() as connection:
        connection.exec_driver_sql(
            f"UPDATE predictions SET reasons = '{reasons}' WHERE learner_id = {room.get_learner_id('ana')}"
        )
    staff = room.open_staff_session()
    assert staff.get("students", reason="silent").names == [ANA]
    assert staff.get("students", reason="low_scores").names == [BEN]


def add_flagged_students(room, student_count):
    """Add `student_count` students and flag all. A third get an open case and a third a resolved case."""
    names = STUDENT_NAMES | {f"s{number}": f"Student {number}" for number in range(student_count)}
    room.update_datasets(roster=build_roster(names))
    room.save_nightly_run(**dict.fromkeys(names, "high"))
    staff, ids = room.open_staff_session(), [room.get_learner_id(key) for key in names]
    staff.get("write", student=ids[1::3]).submit_form("Record as sent by hand")
    staff.get("students").submit_form("Mark as resolved", {"student": ids[2::3]})
    refresh_findings(load_settings(), room.database)
    return staff


def test_query_count_is_independent_of_class_size(room):
    def count_queries(staff, path):
        staff.client.get(staff.home + path)  # warm-up: the first request also writes
        statements.clear()
        assert staff.client.get(staff.home + path).status_code in (200, 404)
        return len(statements)

    list_paths = ["students?search=a", "students?status=to_do", "students?reason=hard_worker", "students.csv"]
    paths, statements = [*populate_course(room), *list_paths, "insights/students", "insights/live"], []
    sa.event.listen(room.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    staff = add_flagged_students(room, 1)
    baseline_counts = {path: count_queries(staff, path) for path in paths}
    staff = add_flagged_students(room, 55)
    assert {path: count_queries(staff, path) for path in paths} == baseline_counts


def test_pagination_lists_each_student_once(room):
    staff = add_flagged_students(room, 55)
    names = [name for page in (1, 2, 3) for name in staff.get("students", page=page).names]
    assert len(names) == len(set(names)) == 60
    assert "Page 3 of 3" in staff.get("students", page=10**30).text
    first_page = staff.get("students", search="student")
    assert "55 students" in first_page.text
    assert staff.get(first_page.soup.select_one("[rel=next]")["href"]).names[0] == "Student 25"


def test_search_is_case_insensitive_for_non_ascii_names(room):
    room.update_datasets(roster=build_roster({"ivan": "Иван Петров", "ola": "Øystein Łuk"}))
    staff = room.open_staff_session()
    assert staff.get("students", search="иван").names == ["Иван Петров"]
    assert staff.get("students", search="Øystein Łuk").names == ["Øystein Łuk"]


@sqlite_only
@pytest.mark.parametrize("run_offsets", [(), (0,), (-7, 0)])
def test_no_page_scans_a_large_table(app, run_offsets):
    room, queries = CourseDriver(app), []
    for day_offset in run_offsets:
        room.save_nightly_run(day_offset, ana="high")
    staff = room.open_staff_session()
    sa.event.listen(room.database.engine, "before_cursor_execute", lambda *call: queries.append(call[2:4]))
    for path in (
        "",
        "students",
        "class",
        "insights",
        "insights/students",
        "students.csv",
        f"students/{room.get_learner_id('ana')}",
    ):
        staff.client.get(staff.home + path)
    with room.database.begin_read() as connection:
        plans = [connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values) for sql, values in list(queries)]
        steps = [row[3] for plan in plans for row in plan]
    large_tables = "predictions|latest|earlier|enrolments|learner|statements|events|scores|case|runs|audit_log"
    assert [step for step in steps if re.match(f"SCAN ({large_tables})", step)] == []


def test_csv_export_escapes_formulas_and_is_audited(room):
    room.update_datasets(roster=build_roster({"ana": "=1+1", "ben": "<b>Ben</b>, Jr"}))
    room.save_nightly_run(ana="high")
    staff = room.open_staff_session()
    assert [row["name"] for row in fetch_csv_rows(staff)] == ["'=1+1", "<b>Ben</b>, Jr"]
    assert staff.get("students").names == ["=1+1", "<b>Ben</b>, Jr"]
    assert "Ida 2 students" in staff.get("settings/team").text
