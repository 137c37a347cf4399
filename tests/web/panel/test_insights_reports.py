"""Automatic studies, and their cards and reports in each language."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from forewarn.db.admin.job_queue import NIGHTLY_JOB
from forewarn.db.admin.jobs import hold_job_lease
from forewarn.db.scoring import studies
from forewarn.db.tables import insights as tables
from forewarn.services.studies import runner
from forewarn.services.studies.jobs import refresh_findings
from forewarn.settings import load_settings
from tests.support.jobs import run_job_by_name
from tests.support.panel import add_session_cookie, populate_course
from tests.support.servers import serve_wsgi_app
from tests.support.studies import (
    simulate_graded_course,
    simulate_homework_course,
    simulate_reading_course,
    simulate_task_course,
    store_course_records,
)
from tests.web.panel.test_insights import (
    LAB_IRI,
    LMS_LINKS,
    build_term,
    create_course_driver,
    find_study,
    send_actions,  # noqa: F401 (a fixture)
    sqlite_only,
)

JARGON_PATTERN = re.compile(r"`|\b(AUC|SHAP|Gini|PPV|[Pp]hi|WLLR|Shapiro)\b")
COURSE_BUILDERS = {
    "reading": lambda: [simulate_reading_course(40, days=2, pattern_start_day=0, course=build_term(-5))],
    "task": lambda: [simulate_task_course(course=build_term(-5))],
    "sequences": lambda: [simulate_task_course(course=build_term(-5))],
    "persistence": lambda: [simulate_homework_course()],
    "grade-bands": lambda: [simulate_graded_course(build_term(-15)), simulate_graded_course(build_term(-200, "past"))],
}


def get_states(course_driver):
    return {study.name: study.state for study in course_driver.database.run_read(studies.list_studies, 1)}


def run_scheduled_studies(course_driver):
    while {"scheduled", "queued"} & {*get_states(course_driver).values()}:
        run_job_by_name("studies", load_settings(), course_driver.database)


def refresh_course(course_driver, *records):
    store_course_records(course_driver.database, *records)
    with course_driver.database.begin_write() as connection:
        connection.execute(sa.delete(tables.class_findings))
    refresh_findings(load_settings(), course_driver.database)


def open_report(staff, name):
    return staff.get(staff.get("insights").soup.select_one(f"#{name} .run a")["href"])


def update_study(course_driver, name, **values):
    with course_driver.database.begin_write() as connection:
        connection.execute(sa.update(tables.studies).filter_by(name=name).values(values))


def load_result(course_driver, name):
    with course_driver.database.begin_read() as connection:
        return studies.load_study_result(connection, find_study(connection, name))


@sqlite_only
@pytest.mark.parametrize("name", COURSE_BUILDERS)
def test_study_runs_automatically_and_its_report_is_translated_and_free_of_jargon(app, small_grid, name):
    course_driver = create_course_driver(app, *COURSE_BUILDERS[name]())
    run_scheduled_studies(course_driver)
    openings = []
    for locale in ("en", "es", "ja"):
        staff = course_driver.open_staff_session(locale=locale)
        report, insights = open_report(staff, name), staff.get("insights")
        assert len(report.soup.select(".opening figure")) == 1
        assert len(report.soup.select(".meaning ul")) == 2
        assert report.select_texts(".meaning li")[0] in insights.select_texts(f"#{name}")[0]
        assert not report.soup.select(".research[open]")
        assert not re.search("out of date|engagement score|low engagement", report.text, re.IGNORECASE)
        terms = " ".join(report.select_texts(".research dt")).lower()
        assert all(term.lower() in terms for term in JARGON_PATTERN.findall(report.select_texts(".research")[0]))
        report.soup.select_one(".research").decompose()
        assert not JARGON_PATTERN.search(report.select_texts("main")[0] + insights.text)
        openings += report.select_texts(".meaning li, .opening figcaption")
    assert len(set(openings)) == len(openings)
    refresh_course(course_driver)
    assert "scheduled" not in get_states(course_driver).values()


@sqlite_only
def test_panel_pages_and_study_errors_have_no_jargon_or_backticks(room):
    paths, staff = populate_course(room), room.open_staff_session()
    refresh_findings(load_settings(), room.database)
    for name, subject in (("reading", "x"), ("task", "x"), ("sequences", ""), ("persistence", ""), ("grade-bands", "")):
        room.database.run_write(studies.queue_study, 1, name, subject)
    run_scheduled_studies(room)
    assert [*get_states(room).values()] == ["no_data"] * 5
    assert staff.get("insights").text.count("This needs") >= 5
    for path in [*paths, "insights", "insights/students"]:
        assert not JARGON_PATTERN.search(staff.get(path, status=404 if path == "students/0" else 200).text), path


@sqlite_only
def test_refused_task_settings_have_no_backticks(app):
    item = "x" * 501
    staff = create_course_driver(app, simulate_task_course(10, (item,), course=build_term(-5))).open_staff_session()
    assert "`" not in staff.get("insights/task", item=item).submit_form("Save", {"paths": "look"}, 400).text


def test_study_without_enough_data_is_retried_only_when_the_data_has_grown(app):
    def build_course(student_count):
        records = simulate_task_course(student_count, course=build_term(-5))
        return replace(records, scores=records.scores.with_columns(score=pl.lit(1.0)))

    course_driver = create_course_driver(app, build_course(10))
    assert get_states(course_driver) == {}
    refresh_course(course_driver, build_course(40))
    with hold_job_lease(course_driver.database, NIGHTLY_JOB):
        run_job_by_name("studies", load_settings(), course_driver.database)
    assert get_states(course_driver) == {"task": "scheduled", "sequences": "scheduled"}
    run_scheduled_studies(course_driver)
    update_study(course_driver, "task", changed_at=datetime.now(UTC) - timedelta(days=30))
    refresh_course(course_driver)
    assert get_states(course_driver) == {"task": "no_data", "sequences": "no_data"}
    refresh_course(course_driver, build_course(42))
    assert get_states(course_driver) == {"task": "scheduled", "sequences": "no_data"}
    refresh_course(course_driver, build_course(50))
    assert get_states(course_driver)["sequences"] == "scheduled"


@sqlite_only
def test_outdated_report_says_so_and_command_line_result_is_not_replaced(app, forewarn, tmp_path):
    course_driver = create_course_driver(app, simulate_task_course(60, course=build_term(-5)))
    forewarn("study", "sequences", "--course", "c", "--out", tmp_path, "--language", "es")
    assert "Qué hacer" in (tmp_path / "report.html").read_text(encoding="utf-8")
    staff = course_driver.open_staff_session()
    refresh_course(course_driver)
    assert "out of date" not in open_report(staff, "sequences").text
    refresh_course(course_driver, simulate_task_course(120, course=build_term(-5)))
    assert get_states(course_driver)["sequences"] == "done"
    assert "data or settings have changed" in open_report(staff, "sequences").text
    assert "Out of date" in staff.get("insights").select_texts("#sequences")[0]


@sqlite_only
def test_task_card_agrees_with_the_live_list(app, small_grid):
    course_driver = create_course_driver(app, simulate_task_course(course=build_term(-5)))
    database, staff = course_driver.database, course_driver.open_staff_session()
    request = runner.StudyRequest("task", ["lab"], actions=[1])  # every student's first action is the same
    result = runner.run_study(database, runner.load_course(database, "c"), request, lambda *_: None)
    assert not result["windows"][0]["is_useful"]
    assert "Failure can be seen coming after 2 actions" in staff.get("insights").select_texts("#task")[0]
    assert "That is the live list's forecast" in open_report(staff, "task").text


@sqlite_only
@pytest.mark.parametrize("student_count", [10, 60], ids=["earlier offering", "this offering"])
def test_default_reference_paths_are_shown_and_equal_the_reports(app, student_count):
    past = simulate_task_course(seed=3, course=build_term(-200, "past"))
    course_driver = create_course_driver(app, simulate_task_course(student_count, course=build_term(-5)), past)
    database = course_driver.database
    database.run_write(studies.queue_study, 1, "sequences", "")
    run_job_by_name("studies", load_settings(), database)
    (item,) = load_result(course_driver, "sequences")["items"]
    shown = course_driver.open_staff_session().get("insights/task", item="lab").select_texts("#references li")
    assert shown == [", ".join(reference["path"]) for reference in item["references"]]


@sqlite_only
def test_live_list_keeps_updating_while_it_has_the_focus(app, browser, send_actions):  # noqa: F811
    course_driver = create_course_driver(app, simulate_task_course(10, (LAB_IRI,), course=build_term(-5, **LMS_LINKS)))
    send_actions("s0000", "initialized", "look")
    with serve_wsgi_app(app) as base_url, browser.new_context(base_url=base_url) as context:
        add_session_cookie(context, base_url)
        page = context.new_page()
        page.goto(f"{course_driver.open_staff_session().home}insights")
        page.get_by_role("link", name="Student 0").focus()
        send_actions("s0001", "initialized", age=timedelta(minutes=5))
        expect(page.locator("#live tbody tr").first).to_contain_text("No action for 5 minutes", timeout=20_000)
        expect(page.get_by_role("link", name="Student 0")).to_be_focused()
        page.route("**/live", lambda route: route.abort())
        expect(page.get_by_text("This list has stopped updating")).to_be_visible(timeout=20_000)
