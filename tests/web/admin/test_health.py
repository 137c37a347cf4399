from datetime import timedelta

import pytest
import sqlalchemy as sa

from forewarn.db.admin.health import HEALTH_CHECK_JOB, list_course_health
from forewarn.db.admin.jobs import hold_job_lease
from forewarn.db.courses.catalog import DEFAULT_REALM, add_staff_key, list_courses
from forewarn.db.courses.learners import ensure_learners
from forewarn.services.jobs.maintenance import check_courses
from forewarn.services.jobs.registry import JOBS
from forewarn.web.admin import health
from tests.support.console import (
    RUNNING_COURSE_SETTINGS,
    TODAY,
    extract_main_text,
    extract_table_rows,
    format_days_ago,
    parse_html,
    read_course_settings,
)
from tests.support.courses import COURSE_IRI, LMS_URL, write_course
from tests.support.lms import sqlite_only
from tests.support.statements import COURSE_TYPE, build_account, build_activity, build_statement

PEOPLE_PATH, ACTIVITIES_PATH = "/admin/courses/1/people", "/admin/health/activities"
ROSTER_CSV = "learner,name,left\n6,Ada Byron,\n7,Ben Okri,\n8,Cy Left,2020-01-01\n"
READER_URL = "https://reader.example"


def build_view_statement(name, home=LMS_URL, days_ago=1, **overrides):
    return build_statement(actor=build_account(name, home), timestamp=format_days_ago(days_ago), **overrides)


def get_course_status(receiver):
    return receiver.read_cli_status()["courses"][0]


@pytest.fixture
def course(receiver):
    receiver.add_course(RUNNING_COURSE_SETTINGS, ROSTER_CSV)


@pytest.mark.usefixtures("course")
def test_actor_is_matched_only_after_an_admin_links_it(console, forewarn, receiver):
    receiver.post_statements(
        build_view_statement("6"),
        *(build_view_statement("Ben Okri", READER_URL) for _ in range(3)),
        build_view_statement("long ago", days_ago=20),
    )
    assert "25%" in extract_table_rows(console.get("/admin/health"))[1]
    assert [row.split(" http")[0] for row in extract_table_rows(console.get(PEOPLE_PATH))] == ["Ben Okri"]
    assert "long ago" in console.get_page_text(f"{PEOPLE_PATH}?show=all")
    assert "long ago" in forewarn("course", "unmatched", "stat101", "--all").stdout

    assert "no learner 'Ben Okri'" in extract_main_text(
        console.submit_form(PEOPLE_PATH, "Link Ben", learner="Ben Okri")
    )
    console.submit_form(PEOPLE_PATH, "Link Ben", learner="7")
    assert "100%" in extract_table_rows(console.get("/admin/health"))[1]
    assert sorted(receiver.export_event_rows("learner")) == [("6",), ("7",), ("7",), ("7",)]
    assert (
        "unlink it first" in forewarn("course", "link-actor", "stat101", READER_URL, "Ben Okri", "6", fails=True).stderr
    )

    console.submit_form(f"{PEOPLE_PATH}?show=linked", "Unlink Ben")
    assert get_course_status(receiver)["matched_share"] == 0.25
    forewarn("course", "link-actor", "stat101", READER_URL, "Ben Okri", "7")
    assert get_course_status(receiver)["matched_share"] == 1
    forewarn("course", "unlink-actor", READER_URL, "Ben Okri")
    assert receiver.export_event_rows("learner") == [("6",)]


@pytest.mark.usefixtures("course")
def test_staff_are_excluded_from_roster_count_and_matched_share(console, receiver):
    receiver.post_statements(build_view_statement("6"), build_view_statement("900"))
    assert get_course_status(receiver).items() >= {"roster": 2, "matched_share": 0.5}.items()
    console.submit_form(PEOPLE_PATH, "Is staff 900")
    console.submit_form(PEOPLE_PATH, "Count as staff", learner="7")
    assert get_course_status(receiver).items() >= {"roster": 1, "matched_share": 1}.items()
    console.submit_form(PEOPLE_PATH, "Not staff 900")
    assert get_course_status(receiver)["matched_share"] == 0.5


@sqlite_only
@pytest.mark.usefixtures("course")
def test_account_home_matching_roster_keys_requires_confirmation(console, forewarn, receiver):
    receiver.post_statements(build_view_statement("6", READER_URL), build_view_statement("7", READER_URL))
    assert get_course_status(receiver)["matched_share"] == 0
    console.submit_form(PEOPLE_PATH, "Match this site")
    assert read_course_settings(forewarn)["account_homes"] == [LMS_URL, READER_URL]
    assert get_course_status(receiver)["matched_share"] == 1


@pytest.mark.usefixtures("course")
def test_unclaimed_activities_are_listed_and_linked(console, forewarn, receiver):
    def build_child_statement(parent, title):
        context_activities = {"parent": [build_activity(parent, COURSE_TYPE)], "grouping": [build_activity(LMS_URL)]}
        return build_view_statement(
            "6",
            target=build_activity(f"{parent}/{title}", name=title),
            context={"contextActivities": context_activities},
        )

    book_iri = f"{READER_URL}/100%'s:book"
    receiver.post_statements(
        build_child_statement(COURSE_IRI, "Week"),
        build_child_statement(book_iri, "One"),
        build_child_statement(book_iri, "Two"),
    )
    listed_iris = [element.text for element in parse_html(console.get(ACTIVITIES_PATH)).select("tbody code")]
    assert listed_iris == [
        book_iri,
        f"{book_iri}/One",
        f"{book_iri}/Two",
    ]  # excludes the site IRI, a grouping of the course too
    assert len(extract_table_rows(console.get(f"{ACTIVITIES_PATH}?q=TWO"))) == 1
    assert book_iri in forewarn("course", "unclaimed").stdout

    assert "no course 'stats'" in extract_main_text(console.submit_form(ACTIVITIES_PATH, "Link", course="stats"))
    assert "None are waiting" in extract_main_text(console.submit_form(ACTIVITIES_PATH, "Link", course="stat101"))
    assert len(receiver.export_event_rows("learner")) == 3
    console.submit_form("/admin/courses/1/links", "Save", activities=f"{COURSE_IRI}\r\n")
    assert len(receiver.export_event_rows("learner")) == 1
    forewarn("course", "link-activity", "stat101", book_iri)
    assert read_course_settings(forewarn)["activities"] == [COURSE_IRI, book_iri]


def test_health_page_reports_why_a_course_has_no_prediction(console, database, forewarn, receiver):
    def get_health_row():
        return extract_table_rows(console.get("/admin/health"))[1]

    receiver.add_course(RUNNING_COURSE_SETTINGS, "learner\n", events="learner,time,action\n")
    assert "roster is empty" in get_health_row()
    assert get_course_status(receiver)["last_file_at"] is None
    receiver.add_course(
        RUNNING_COURSE_SETTINGS, ROSTER_CSV, events=f"learner,time,action\n6,{TODAY - timedelta(days=25)},VIEW\n"
    )
    assert get_course_status(receiver)["last_file_at"]
    assert "not being scored" in get_health_row()
    assert "No scheduler is running" in console.get_page_text("/admin/health")
    assert HEALTH_CHECK_JOB in [job.name for job in JOBS]
    with hold_job_lease(database, HEALTH_CHECK_JOB):
        assert "waiting to be scored" in get_health_row()
    console.submit_form("/admin/models", "Pause predictions")
    assert "Predictions are paused" in get_health_row()
    console.submit_form("/admin/models", "Resume predictions")
    forewarn("run")
    assert "Data gap" in get_health_row()


@sqlite_only
@pytest.mark.usefixtures("course")
def test_future_timestamp_is_ignored_for_last_statement_time(receiver):
    receiver.post_statements(build_view_statement("6", days_ago=9), build_view_statement("6", days_ago=-900))
    assert get_course_status(receiver)["last_statement_at"].startswith(str(TODAY - timedelta(days=9)))


def test_health_page_uses_cached_checks_after_its_time_limit(
    app, console, forewarn, receiver, settings, database, monkeypatch, tmp_path
):
    forewarn(
        "import",
        "course",
        *(write_course(tmp_path / key, RUNNING_COURSE_SETTINGS | {"key": key}, roster=ROSTER_CSV) for key in "abc"),
    )
    receiver.post_statements(build_view_statement("6"))
    monkeypatch.setattr(health, "CHECK_TIME_LIMIT_SECONDS", 0)
    assert console.get_page_text("/admin/health").count("100%") == 1
    check_courses(settings, database)

    queries = []
    engine = app.extensions["forewarn"].database.engine
    sa.event.listen(engine, "before_cursor_execute", lambda *call: queries.append(call[2]))
    assert console.get_page_text("/admin/health").count("100%") == 3
    assert sum("FROM statements" in query for query in queries) == 3  # one live check, regardless of course count


@sqlite_only
@pytest.mark.usefixtures("course")
def test_roster_count_does_not_scan_unrelated_learners(database):
    def count_vm_steps():
        progress_calls = []
        with database.begin_read() as connection:
            connection.connection.driver_connection.set_progress_handler(lambda: progress_calls.append(1), 100)
            list_course_health(connection, list_courses(connection), {})
        return len(progress_calls)

    with database.begin_write() as connection:
        add_staff_key(connection, 1, "7")
    before = count_vm_steps()
    ensure_learners(database, DEFAULT_REALM, [f"other {number}" for number in range(3000)])
    assert count_vm_steps() <= before + 5
