"""Sets up the sample institution: a finished offering, a running one, and two courses that share its students."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import batched
from random import Random
from zoneinfo import ZoneInfo

import polars as pl

from forewarn.common.staff import Viewer
from forewarn.course import Course
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.database import Connection, Database
from forewarn.db.outreach import staff_members
from forewarn.db.scoring.track_records import request_track_record
from forewarn.db.statements.sources import get_source
from forewarn.demo.advising import ADVISOR, set_up_advising
from forewarn.demo.lms import LmsCourse, Person
from forewarn.demo.other_courses import OTHER_COURSES, SHARED_STUDENT_COUNT, build_other_course, simulate_datasets
from forewarn.demo.students import SECTIONS, SimulatedStudent, generate_students
from forewarn.demo.syllabus import ASSESSMENTS, TIMEZONE, SampleOffering, build_chapters_frame
from forewarn.demo.term import StatementDict, TermSimulator
from forewarn.services.scoring.job import run_scoring_for_days
from forewarn.services.statements.ingest import StatementIngester
from forewarn.settings import Settings

SOURCE_NAME = "sample-lrs"
LAST_TERM_STUDENT_COUNT, THIS_TERM_STUDENT_COUNT = 110, 96
ELAPSED_TERM_DAYS = 46
REPLAYED_DAYS_AGO = (35, 28, 21, 14, 7, 0)
INSTRUCTOR = Person("2", "Sample Instructor", "instructor", "instructor@sample.example")


@dataclass(frozen=True)
class Institution:
    finished: SampleOffering
    running: SampleOffering
    shared_keys: list[str]  # of the students who take the other courses too, and are the advisor's caseload
    lms_courses: list[LmsCourse]
    pending_statements: list[StatementDict]  # from today on, sorted by timestamp


def build_institution(settings: Settings, database: Database, lms_url: str) -> Institution:
    """Simulates both terms, and stores the statements before today through the same ingester as the endpoint."""
    now = datetime.now(UTC)
    today = now.astimezone(ZoneInfo(TIMEZONE)).date()
    running = SampleOffering("2", "This term", today - timedelta(days=ELAPSED_TERM_DAYS), lms_url)
    finished = SampleOffering("1", "Last term", running.start - timedelta(weeks=26), lms_url)
    all_students = generate_students(Random(7), LAST_TERM_STUDENT_COUNT + THIS_TERM_STUDENT_COUNT)
    alumni, students = all_students[:LAST_TERM_STUDENT_COUNT], all_students[LAST_TERM_STUDENT_COUNT:]
    past, present = _simulate_terms(finished, alumni, now), _simulate_terms(running, students, now + timedelta(days=1))
    outcomes = pl.DataFrame({"learner": [student.key for student in alumni], "grade": [term.grade for term in past]})
    updates = [_build_course_update(finished, alumni, outcomes=outcomes), _build_course_update(running, students)]
    lms_courses = [_build_lms_course(running.id, running.course, students)]
    shared_students = students[:SHARED_STUDENT_COUNT]
    for lms_id in OTHER_COURSES:
        course, datasets = build_other_course(running, lms_id), simulate_datasets(running, lms_id, shared_students, now)
        updates.append(CourseUpdate(course, datasets | {"roster": _build_roster(running, shared_students)}))
        lms_courses.append(_build_lms_course(lms_id, course, shared_students))
    lms_courses.append(_build_lms_course(finished.id, finished.course, alumni))
    save_course_updates(database, updates)

    terms = past + present + _simulate_live_lab(running, students, now)
    statements = [statement for term in terms for statement in term.recorder.statements]
    statements.sort(key=lambda statement: statement["timestamp"])
    midnight = running.course.get_day_start(today).isoformat()
    past_statements = [statement for statement in statements if statement["timestamp"] < midnight]
    source = database.run_read(get_source, SOURCE_NAME)
    ingester = StatementIngester(settings, database)
    for batch in batched(past_statements, 5_000):
        ingester.ingest(source, batch)
    with database.begin_write() as connection:
        request_track_record(connection, get_course_by_key(connection, finished.course.key).id)
        for update in updates:
            _confirm_instructor(connection, update.course)
    shared_keys = [student.key for student in shared_students]
    return Institution(finished, running, shared_keys, lms_courses, statements[len(past_statements) :])


def replay_nightly_runs(settings: Settings, database: Database, institution: Institution) -> None:
    """Runs the nightly job as of last term's end and each of REPLAYED_DAYS_AGO, so that the panel shows trends.

    Then sets up advising, whose referral depends on the result.
    """
    offerings = (institution.finished, institution.running)
    with database.begin_read() as connection:
        finished, running = (get_course_by_key(connection, offering.course.key) for offering in offerings)
        other_courses = [get_course_by_key(connection, key) for key, _ in OTHER_COURSES.values()]
    run_scoring_for_days(settings, database, {finished: finished.settings.end}, train=False).raise_failures()
    days = [running.settings.start + timedelta(days=ELAPSED_TERM_DAYS - days_ago) for days_ago in REPLAYED_DAYS_AGO]
    for day in days:
        run_scoring_for_days(settings, database, {running: day}, train=day in (days[0], days[-1])).raise_failures()
    for day in days[-2:]:
        run_scoring_for_days(settings, database, dict.fromkeys(other_courses, day), train=False).raise_failures()
    set_up_advising(database, institution.running.lms_url, running, INSTRUCTOR, institution.shared_keys)


def _confirm_instructor(connection: Connection, course: Course) -> None:
    """The sample LMS has no member list, so a launch could not confirm the role."""
    course_id = get_course_by_key(connection, course.key).id
    staff_members.save_viewer(connection, Viewer(course_id=course_id, key=INSTRUCTOR.id, name=INSTRUCTOR.name))
    staff_members.update_staff_member(connection, course_id, INSTRUCTOR.id, is_confirmed_instructor=True)


def _simulate_terms(offering: SampleOffering, students: list[SimulatedStudent], until: datetime) -> list[TermSimulator]:
    terms = [TermSimulator(offering, student) for student in students]
    for term in terms:
        term.simulate_until(until)
    return terms


def _simulate_live_lab(
    offering: SampleOffering, students: list[SimulatedStudent], now: datetime
) -> list[TermSimulator]:
    """Starts this week's lab for high-effort students a minute apart, so that an attempt is always in progress."""
    lab = next(assessment for assessment in reversed(ASSESSMENTS) if assessment.kind == "task")
    active_students = [student for student in students if student.compute_effort(lab.week) > 0.8]
    terms = [TermSimulator(offering, student, seed="lab") for student in active_students]
    for index, term in enumerate(terms):
        term.simulate_task_at(lab, now + timedelta(seconds=60 * (index - 1)))
    return terms


def _build_course_update(
    offering: SampleOffering, students: list[SimulatedStudent], **extra: pl.DataFrame
) -> CourseUpdate:
    roster = _build_roster(offering, students)
    datasets = {"roster": roster, "items": build_chapters_frame(), "assessments": offering.build_assessments_frame()}
    return CourseUpdate(offering.course, datasets | extra)


def _build_roster(offering: SampleOffering, students: list[SimulatedStudent]) -> pl.DataFrame:
    rows = [(student.key, student.name, student.email, student.section) for student in students]
    joined = [offering.get_week_start(student.first_week) - timedelta(hours=12) for student in students]
    roster = pl.DataFrame(rows, ["learner", "name", "email", "section"], orient="row")
    return roster.with_columns(joined=pl.Series(joined))


def _build_lms_course(lms_id: str, course: Course, students: list[SimulatedStudent]) -> LmsCourse:
    people = [
        INSTRUCTOR,
        ADVISOR,
        Person("3", "Sample Assistant", "assistant", "assistant@sample.example", sections=SECTIONS[:1]),
        *(Person(student.key, student.name, "student", student.email) for student in students),
    ]
    return LmsCourse(lms_id, course.title, people)
