"""The panel's queries on a course's runs. None of them loads the whole class's predictions."""

from collections.abc import Collection, Mapping
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.analytics.types import Basis, Level, Reason
from forewarn.course import Course
from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.privacy.restrictions import EXCLUDED_IDS_QUERY
from forewarn.db.structs import convert_rows
from forewarn.db.tables.courses import learners
from forewarn.db.tables.runs import class_evidence, failures, learner_evidence, predictions, runs


class Run(msgspec.Struct, frozen=True):
    id: int
    day: date
    performance_basis: Basis
    engagement_basis: Basis
    warning: Reason | None
    data_until: datetime | None


class ShownRuns(NamedTuple):
    latest: Run | None
    prior_week_id: int | None  # the latest run that is at least a week before `latest`


class DailyRisk(msgspec.Struct, frozen=True):
    day: date
    began_at: datetime
    performance_basis: Basis
    engagement_basis: Basis
    performance_risk: float
    engagement_risk: float
    performance_level: Level
    engagement_level: Level


def find_latest_run(connection: sa.Connection, course_id: int) -> Run | None:
    """The run that the panel shows: the latest of those that satisfy `Course.is_publishable_run`."""
    course = get_course_by_id(connection, course_id).settings
    return load_shown_runs(connection, {course_id: course})[course_id].latest


def load_shown_runs(connection: sa.Connection, courses: Mapping[int, Course]) -> dict[int, ShownRuns]:
    """Takes two queries for any number of `courses`, which are keyed by id."""
    query = sa.select(*runs.c["course_id", "id", "day", "began_at"]).where(runs.c.course_id.in_(courses))
    latest: dict[int, Any] = {}
    prior_week_ids: dict[int, int] = {}
    for run in connection.execute(query.order_by(runs.c.day.desc())):
        if run.course_id not in latest:
            if courses[run.course_id].is_publishable_run(run.day, run.began_at):
                latest[run.course_id] = run
        elif run.day <= latest[run.course_id].day - timedelta(weeks=1):
            prior_week_ids.setdefault(run.course_id, run.id)
    query = sa.select(*runs.c[Run.__struct_fields__]).where(runs.c.id.in_([run.id for run in latest.values()]))
    runs_by_id = {run.id: run for run in convert_rows(Run, connection.execute(query))}
    return {
        key: ShownRuns(runs_by_id.get(latest[key].id) if key in latest else None, prior_week_ids.get(key))
        for key in courses
    }


def has_scoring_failure(connection: sa.Connection, course_id: int) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(failures.c.course_id == course_id))))


def load_class_evidence(connection: sa.Connection, course_id: int) -> bytes | None:
    if not find_latest_run(connection, course_id):
        return None
    body: bytes | None = connection.scalar(sa.select(class_evidence.c.body).filter_by(course_id=course_id))
    return body


def load_learner_evidence(connection: sa.Connection, course_id: int, learner_ids: Collection[int]) -> dict[int, bytes]:
    if not find_latest_run(connection, course_id):
        return {}
    query = sa.select(learner_evidence).filter_by(course_id=course_id)
    rows = connection.execute(query.where(learner_evidence.c.learner_id.in_(learner_ids)))
    return {row.learner_id: row.body for row in rows}


def load_all_learner_evidence(connection: sa.Connection, course_id: int) -> dict[str, bytes]:
    """By learner key, for background jobs. Omits learners who are excluded from analysis."""
    query = sa.select(learners.c.key, learner_evidence.c.body).join(learner_evidence)
    query = query.where(learner_evidence.c.course_id == course_id, learners.c.id.not_in(EXCLUDED_IDS_QUERY))
    return {row.key: row.body for row in connection.execute(query)}


def load_risk_history(connection: sa.Connection, course_id: int, learner_id: int) -> list[DailyRisk]:
    course = get_course_by_id(connection, course_id).settings
    query = (
        sa.select(*runs.c["day", "began_at", "performance_basis", "engagement_basis"])
        .add_columns(*predictions.c["performance_risk", "engagement_risk", "performance_level", "engagement_level"])
        .join_from(runs, predictions)
        .where(runs.c.course_id == course_id, predictions.c.learner_id == learner_id)
    )
    history = convert_rows(DailyRisk, connection.execute(query.order_by(runs.c.day)))
    return [risk for risk in history if course.is_publishable_run(risk.day, risk.began_at)]
