from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from msgspec.structs import replace as replace_struct

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.scoring import studies
from forewarn.records import make_records
from forewarn.services.studies.jobs import refresh_findings
from forewarn.settings import load_settings
from forewarn.study_settings import TaskSettings
from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.jobs import run_job_by_name
from tests.support.panel import CourseDriver, get_relative_date
from tests.support.studies import (
    COURSE,
    simulate_graded_course,
    simulate_homework_course,
    simulate_reading_course,
    simulate_task_course,
    store_course_records,
)

LAB_IRI = f"{LMS_URL}/lab"
LMS_LINKS = {"activities": (COURSE_IRI,), "account_homes": (LMS_URL,)}
sqlite_only = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


def build_term(start_offset, key="c", **overrides):
    return replace_struct(
        COURSE,
        key=key,
        series="c",
        start=get_relative_date(start_offset),
        end=get_relative_date(start_offset + 90),
        **overrides,
    )


def create_course_driver(app, *courses):
    """Store `courses` and refresh their findings. Staff sessions open the first course."""
    course_driver = CourseDriver(app, "c")
    store_course_records(course_driver.database, *courses)
    refresh_findings(load_settings(), course_driver.database)
    return course_driver


def find_study(connection, name):
    return next(study for study in studies.list_studies(connection, 1) if study.name == name)


@pytest.fixture
def lab_course(app):
    return create_course_driver(app, simulate_task_course(items=(LAB_IRI,), course=build_term(-5, **LMS_LINKS)))


@pytest.fixture
def send_actions(client, forewarn):
    credentials = tuple(forewarn("source", "add", "lrs").stdout.strip().split(":"))

    def post_actions(learner, *verbs, age=timedelta(minutes=1)):
        statements = [
            {
                "actor": {"account": {"homePage": LMS_URL, "name": learner}},
                "verb": {"id": f"http://adlnet.gov/expapi/verbs/{verb}"},
                "object": {"id": LAB_IRI, "definition": {"type": "http://adlnet.gov/expapi/activities/simulation"}},
                "context": {"contextActivities": {"grouping": [{"id": COURSE_IRI}]}},
                "timestamp": (datetime.now(UTC) - age + timedelta(seconds=10 * index)).isoformat(),
            }
            for index, verb in enumerate(verbs)
        ]
        headers = {"X-Experience-API-Version": "1.0.3"}
        assert client.post("/xapi/statements", json=statements, auth=credentials, headers=headers).status_code == 200

    return post_actions


def test_queued_study_runs_in_background_and_result_has_no_learner_keys(lab_course):
    instructor = lab_course.open_staff_session()
    assert "Waiting to start" in instructor.get("insights").submit_form("Run the study : Paths through a task").text
    page = instructor.get("insights").submit_form("Run the study : Paths through a task")
    assert len(page.select_texts("#sequences .run")) == 1
    run_job_by_name("studies", load_settings(), lab_course.database)
    report = instructor.get(instructor.get("insights").soup.select_one("#sequences .run a")["href"])
    assert "is typical of failure" in report.text
    assert not report.soup.select("style, [style]")
    with lab_course.database.begin_read() as connection:
        assert "s0001" not in str(studies.load_study_result(connection, find_study(connection, "sequences")))


@sqlite_only
def test_failed_or_interrupted_study_reports_its_cause(lab_course):
    page = lab_course.open_staff_session().get("insights")
    page.submit_form("Run the study : Homework")
    page.submit_form("Run the study : Final grade")
    with lab_course.database.begin_write() as connection:
        studies.save_study_progress(connection, find_study(connection, "persistence"), 40)
    assert "40%" in lab_course.open_staff_session().get("insights").text
    run_job_by_name("studies", load_settings(), lab_course.database)
    page = lab_course.open_staff_session().get("insights")
    assert "The server stopped" in page.select_texts("#persistence")[0]
    assert "No earlier offering" in page.select_texts("#grade-bands")[0]


@pytest.mark.parametrize("training_source", ["this course", "last term"])
def test_attempts_in_progress_are_scored_as_statements_arrive(app, send_actions, training_source):
    courses = [simulate_task_course(items=(LAB_IRI,), course=build_term(-5, **LMS_LINKS))]
    if training_source == "last term":
        past = simulate_task_course(items=(LAB_IRI,), course=build_term(-200, "past"))
        renamed = {
            dataset: getattr(past, dataset).with_columns(pl.col("learner") + " before")
            for dataset in ("roster", "events", "scores")
        }
        courses = [make_records(courses[0].course, roster=courses[0].roster), replace(past, **renamed)]
    lab_course = create_course_driver(app, *courses)
    send_actions("s0000", "initialized", "look", "plan", "measure")
    send_actions("s0002", "initialized", "look", "guess", "guess")
    send_actions("s0003", "initialized")
    send_actions("s0004", "initialized", "look", "guess", "completed")
    send_actions("s0005", "initialized", "look", "guess", age=timedelta(hours=1))
    send_actions("s0007", "initialized", age=timedelta(minutes=7))
    page = lab_course.open_staff_session().get("insights/live")
    assert page.select_texts("tbody th") == ["Student 2", "Student 7", "Student 0", "Student 3"]
    assert page.select_texts(".badge") == ["Likely", "No action for 7 minutes", "Unlikely", "Too early to say"]
    assert lab_course.open_staff_session("tim", role="assistant", sections=("A",)).get("insights/live").select_texts(
        "tbody th"
    ) == ["Student 0"]


@sqlite_only
def test_reference_paths_are_validated_saved_and_shown_on_student_page(lab_course):
    instructor = lab_course.open_staff_session()
    form = instructor.get("insights/task", item=LAB_IRI)
    assert "No student has made the action “mesure”" in form.submit_form("Save", {"paths": "look, mesure"}, 422).text
    for fields in ({"paths": "look\nSTART, END"}, {"paths": "look", "remove": "look"}):
        assert "needs an action other than START, END" in form.submit_form("Save", fields, 422).text
    form.submit_form("Save", {"paths": "Look → guess, guess\r\n\r\n", "remove": "adjust up, ADJUST_DOWN\nreset"})
    with lab_course.database.begin_read() as connection:
        (saved,) = get_course_by_key(connection, "c").settings.studies.tasks
    assert saved == TaskSettings(LAB_IRI, (), ("ADJUST_UP", "ADJUST_DOWN", "RESET"), (("LOOK", "GUESS", "GUESS"),))
    refresh_findings(load_settings(), lab_course.database)
    assert "similarity 100%, efficiency 100%" in instructor.get_student_page("s0002").text
    assert "similarity 33%, efficiency 33%" in instructor.get_student_page("s0003").text


@sqlite_only
def test_overlong_task_id_is_rejected_and_course_remains_usable(app):
    item = LAB_IRI + "x" * 500
    instructor = create_course_driver(
        app, simulate_task_course(items=(item,), course=build_term(-5))
    ).open_staff_session()
    assert (
        "cannot be used" in instructor.get("insights/task", item=item).submit_form("Save", {"paths": "look"}, 400).text
    )
    assert instructor.get("students").names


@sqlite_only
def test_study_state_can_be_polled_before_findings_exist(app):
    instructor = CourseDriver(app).open_staff_session()
    instructor.client.post(f"{instructor.home}insights", data={"study": "persistence"})
    assert "Waiting to start" in instructor.get("insights/studies/1/state").text


@sqlite_only
def test_insights_are_limited_to_the_viewers_course_and_sections(lab_course, app):
    lab_course.open_staff_session().get("insights").submit_form("Run the study : Paths through a task")
    run_job_by_name("studies", load_settings(), lab_course.database)
    assistant = lab_course.open_staff_session("tim", role="assistant", sections=("B",))
    assert not assistant.get("insights").select_texts(".run, form")
    assert all(int(name.split()[1]) // 2 % 2 for name in assistant.get("insights/students").select_texts("tbody th"))
    assert assistant.client.post(f"{assistant.home}insights", data={"study": "persistence"}).status_code == 403
    assistant.get("insights/studies/1", status=403)
    lab_course.open_staff_session("una", role="assistant").get("insights/task", status=403, item=LAB_IRI)
    CourseDriver(app, "other").open_staff_session().get("insights/studies/1", status=404)


@sqlite_only
def test_earlier_offering_supplies_reading_forecasts_and_study_data(app):
    running = simulate_reading_course(days=3, pattern_start_day=0, seed=1, course=build_term(-2))
    past = simulate_reading_course(days=3, pattern_start_day=0, course=build_term(-200, "past"))
    course_driver = create_course_driver(app, replace(running, scores=running.scores.clear()), past)
    instructor = course_driver.open_staff_session()
    assert "Low score on Open-book test Likely" in instructor.get_student_page("s0000").text
    assert "Low score on Open-book test Unlikely" in instructor.get_student_page("s0001").text
    instructor.get("insights").submit_form("Run the study : Reading")
    run_job_by_name("studies", load_settings(), course_driver.database)
    assert "can be trusted from day 1" in instructor.get("insights").text
    link = instructor.get("insights").soup.select_one("#reading .run a")["href"]
    for path in ("insights", link):
        assert "This describes an earlier term, not your students: past" in instructor.get(path).text


@sqlite_only
def test_predicted_grade_band_is_shown_with_historical_accuracy(app):
    instructor = create_course_driver(
        app, simulate_graded_course(build_term(-15)), simulate_graded_course(build_term(-200, "past"))
    ).open_staff_session()
    assert "Likely final average 0%\N{EN DASH}40%" in instructor.get_student_page("c0000").text
    page = instructor.get("insights/students")
    assert page.select_texts("tbody tr")[0].endswith("40%")
    assert "From the first 2 tasks, this method named the exact band for about 10 past students in 10." in page.text


@sqlite_only
def test_difficult_problems_are_listed_and_findings_are_not_stale(app):
    course_driver = create_course_driver(app, simulate_homework_course())
    assert len(course_driver.open_staff_session().get("insights").select_texts("#persistence tbody tr")) == 4
    with course_driver.database.begin_read() as connection:
        assert studies.list_stale_findings_course_ids(connection) == []
