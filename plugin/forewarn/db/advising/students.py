"""The students of a caseload, with their enrolments and predictions in all courses."""

from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.analytics.types import Level
from forewarn.course import Course
from forewarn.db.advising.caseloads import build_assignments_query, build_enrolled_filter, build_staff_filter
from forewarn.db.privacy.restrictions import NO_CONTACT_IDS_QUERY
from forewarn.db.scoring.run_history import Run, load_shown_runs
from forewarn.db.tables.advising import advising_cases, caseload_groups
from forewarn.db.tables.courses import batches, courses, enrolments, learners
from forewarn.db.tables.outreach import cases
from forewarn.db.tables.persons import batch_learners, persons
from forewarn.db.tables.runs import IS_FLAGGED, learner_evidence, predictions, runs

type LearnerIds = sa.Select[int]

_HIDDEN_COURSE_IDS = sa.select(caseload_groups.c.course_id).where(caseload_groups.c.hides_course)
_IS_ROSTER = (batches.c.part == "roster") & batches.c.course_id.is_not(None)
_IS_ROSTER_ROW = (enrolments.c.batch_id == batch_learners.c.batch_id) & (
    enrolments.c.learner_id == batch_learners.c.learner_id
)


class CaseloadLearner(NamedTuple):
    id: int
    person_id: int
    key: str
    student_number: str | None
    name: str | None
    email: str | None
    no_contact: bool
    baseline_levels: dict[str, str] | None
    baseline_at: datetime | None


class Enrolment(NamedTuple):
    learner_id: int
    course_id: int
    level: Level | None  # None without a prediction
    engagement_level: Level | None
    need: float | None
    reasons_json: str | None
    pause: str | None
    no_contact: bool | None
    is_wrong_flag: bool | None


class FlagPeriod(NamedTuple):
    person_id: int
    first_flagged_day: date
    has_recovered: bool  # a low level follows the last flagged day


def build_learner_ids_query(advisor_id: int, learner_id: int | None = None) -> LearnerIds:
    """The advisor's caseload. With `learner_id`, only that person, or nobody if they are outside it."""
    person_ids = (
        None if learner_id is None else sa.select(learners.c.person_id).filter_by(id=learner_id).correlate(None)
    )
    return sa.select(build_assignments_query(advisor_id, person_ids).subquery().c.learner_id)


def build_id_literals(ids: Collection[int]) -> sa.BindParameter[Any]:
    """An IN list of any length. Without statistics, PostgreSQL may run a caseload's subquery again for each row."""
    return sa.bindparam(None, list(ids), sa.Integer, expanding=True, literal_execute=True)


def list_learners(connection: sa.Connection, learner_ids: LearnerIds) -> list[CaseloadLearner]:
    """Ordered by id. The name and the address are those of the newest roster that has one."""

    def build_roster_value(column: sa.Column[str]) -> sa.ScalarSelect[str]:
        query = sa.select(column).join_from(batch_learners, batches).join(enrolments, _IS_ROSTER_ROW)
        query = query.where(batch_learners.c.learner_id == learners.c.id, _IS_ROSTER, column != "")
        return query.order_by(batch_learners.c.batch_id.desc()).limit(1).scalar_subquery()

    query = (
        sa.select(*learners.c["id", "person_id", "key"], persons.c.student_number)
        .add_columns(build_roster_value(enrolments.c.name), build_roster_value(enrolments.c.email))
        .add_columns(learners.c.id.in_(NO_CONTACT_IDS_QUERY), *advising_cases.c["baseline_levels", "baseline_at"])
        .join_from(learners, persons, persons.c.id == learners.c.person_id)
        .outerjoin(advising_cases, advising_cases.c.learner_id == learners.c.id)
        .where(learners.c.id.in_(learner_ids))
    )
    return list(map(CaseloadLearner._make, connection.execute(query.order_by(learners.c.id)).all()))


def load_person_ids(connection: sa.Connection, learner_ids: LearnerIds) -> dict[int, int]:
    """By learner id."""
    return dict(
        connection.execute(sa.select(*learners.c["id", "person_id"]).where(learners.c.id.in_(learner_ids))).all()
    )


def load_courses(connection: sa.Connection, learner_ids: LearnerIds) -> dict[int, Course]:
    """The courses whose roster has one of `learner_ids`, by id. Omits those that only hold advisors' groups."""
    course_ids = sa.select(batches.c.course_id).join_from(batch_learners, batches)
    course_ids = course_ids.where(batch_learners.c.learner_id.in_(learner_ids), _IS_ROSTER)
    query = sa.select(courses.c.id, sa.cast(courses.c.settings, sa.Text))
    rows = connection.execute(query.where(courses.c.id.in_(course_ids), courses.c.id.not_in(_HIDDEN_COURSE_IDS)))
    return {course_id: msgspec.json.decode(settings, type=Course) for course_id, settings in rows}


def load_course_names(connection: sa.Connection, course_ids: Collection[int]) -> dict[int, str]:
    rows = connection.execute(sa.select(*courses.c["id", "settings"]).where(courses.c.id.in_(course_ids)))
    return {course_id: msgspec.convert(settings, Course).name for course_id, settings in rows}


def load_latest_runs(connection: sa.Connection, settings: Mapping[int, Course]) -> dict[int, Run | None]:
    """The runs that the panel shows, by course id. It reads a course's older runs only if the newest is not shown."""
    newest_id = sa.select(runs.c.id).where(runs.c.course_id == courses.c.id).order_by(runs.c.day.desc()).limit(1)
    run_ids = sa.select(newest_id.correlate(courses).scalar_subquery()).where(courses.c.id.in_(settings))
    query = sa.select(*runs.c["course_id", "began_at", *Run.__struct_fields__]).where(runs.c.id.in_(run_ids))
    latest_runs: dict[int, Run | None] = {
        row.course_id: msgspec.convert(row, Run, from_attributes=True)
        for row in connection.execute(query)
        if settings[row.course_id].is_publishable_run(row.day, row.began_at)
    }
    remaining = {key: course for key, course in settings.items() if key not in latest_runs}
    return latest_runs | {key: shown.latest for key, shown in load_shown_runs(connection, remaining).items()}


def list_enrolments(
    connection: sa.Connection, learner_ids: LearnerIds, course_ids: Collection[int], run_ids: Collection[int]
) -> list[Enrolment]:
    """The current enrolments in `course_ids`, each with its prediction from the course's run among `run_ids`."""
    # Materialized, or else the database searches all of a course's runs for each enrolment.
    shown_runs = sa.select(*runs.c["id", "course_id"]).where(runs.c.id.in_(run_ids)).cte().prefix_with("MATERIALIZED")
    learner_id, course_id = batch_learners.c.learner_id, batches.c.course_id
    query = (
        sa.select(learner_id, course_id, *predictions.c["level", "engagement_level", "need"])
        .add_columns(sa.cast(predictions.c.reasons, sa.Text), *cases.c["pause", "no_contact"])
        .add_columns((cases.c.state == "wrong_flag") & cases.c.reopened_on.is_(None))
        .join_from(batch_learners, batches)
        .join(enrolments, _IS_ROSTER_ROW)
        .join(learners, learners.c.id == learner_id)
        .outerjoin(shown_runs, shown_runs.c.course_id == course_id)
        .outerjoin(predictions, (predictions.c.run_id == shown_runs.c.id) & (predictions.c.learner_id == learner_id))
        .outerjoin(cases, (cases.c.course_id == course_id) & (cases.c.learner_id == learner_id))
        .where(learner_id.in_(learner_ids), _IS_ROSTER, _disable_index(course_id).in_(course_ids))
        .where(build_enrolled_filter(datetime.now(UTC)), ~build_staff_filter(learners))
    )
    return list(map(Enrolment._make, connection.execute(query).all()))


def list_flag_periods(
    connection: sa.Connection, learner_ids: Collection[int], since: date, until: date
) -> list[FlagPeriod]:
    """A row for each enrolment that a run without a data warning flagged from `since` to `until` inclusive."""
    periods = (
        sa.select(learners.c.person_id, runs.c.course_id)
        .add_columns(sa.func.min(runs.c.day).label("first_day"), sa.func.max(runs.c.day).label("last_day"))
        .join_from(predictions, runs)
        .join(learners, learners.c.id == predictions.c.learner_id)
        .where(predictions.c.learner_id.in_(build_id_literals(learner_ids)), IS_FLAGGED)
        .where(runs.c.day.between(since, until), runs.c.warning.is_(None))
        .where(runs.c.course_id.not_in(_HIDDEN_COURSE_IDS))
        .group_by(learners.c.person_id, runs.c.course_id)
        .subquery()
    )
    has_recovered = sa.exists().where(
        runs.c.course_id == periods.c.course_id,
        (runs.c.day > periods.c.last_day) & (runs.c.day <= until) & runs.c.warning.is_(None),
        learners.c.person_id == periods.c.person_id,
        (predictions.c.run_id == runs.c.id) & (predictions.c.learner_id == learners.c.id),
        predictions.c.level == "low",
    )
    query = sa.select(periods.c.person_id, periods.c.first_day, has_recovered)
    return list(map(FlagPeriod._make, connection.execute(query)))


def load_summary_bodies(
    connection: sa.Connection, enrolment_keys: Collection[tuple[int, int]]
) -> dict[tuple[int, int], bytes]:
    """The encoded LearnerSummary of each (course id, learner id) in `enrolment_keys` that has one."""
    key = learner_evidence.c["course_id", "learner_id"]
    query = sa.select(learner_evidence).where(
        key.course_id.in_({course_id for course_id, _ in enrolment_keys}),
        key.learner_id.in_({learner_id for _, learner_id in enrolment_keys}),
    )
    return {(row.course_id, row.learner_id): row.body for row in connection.execute(query)}


def _disable_index(column: sa.Column[Any]) -> sa.ColumnElement[Any]:
    """Makes SQLite start from the caseload, instead of probing every pair of a course and a learner."""
    return column + 0
