"""Studies with their progress and results, and each course's findings."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from forewarn.db.admin.job_queue import STUDY_JOB, enqueue_job
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.learners import ensure_learners
from forewarn.db.database import Database
from forewarn.db.dialects import build_insert, upsert_row
from forewarn.db.statements.course_statements import build_place_ids_query
from forewarn.db.tables.courses import courses
from forewarn.db.tables.insights import class_findings, learner_findings, studies
from forewarn.db.tables.runs import runs
from forewarn.db.tables.statements import places, statements

PENDING_STATES = ("queued", "running")  # those with a job; a "scheduled" study has none yet
FINISHED_STATES = ("done", "no_data", "failed")


class StoredStudy(NamedTuple):
    id: int
    course_id: int
    name: str
    subject: str
    state: str
    changed_at: datetime
    percent: int
    message: str
    inputs: Any
    is_outdated: bool | None
    has_result: bool


_STUDIES_QUERY = sa.select(*studies.c[StoredStudy._fields[:-1]], studies.c.result.is_not(None))
_IS_PENDING = studies.c.state.in_(PENDING_STATES)


def list_studies(connection: sa.Connection, course_id: int) -> list[StoredStudy]:
    """The latest first."""
    query = _STUDIES_QUERY.where(studies.c.course_id == course_id).order_by(studies.c.changed_at.desc())
    return [StoredStudy(*row) for row in connection.execute(query)]


def load_study_result(connection: sa.Connection, study: StoredStudy) -> Any:
    return connection.scalar(sa.select(studies.c.result).where(studies.c.id == study.id))


def find_pending_study(connection: sa.Connection, study_id: int) -> StoredStudy | None:
    row = connection.execute(_STUDIES_QUERY.where(studies.c.id == study_id, _IS_PENDING)).first()
    return StoredStudy(*row) if row else None


def find_scheduled_study(connection: sa.Connection) -> StoredStudy | None:
    """The one that has waited longest."""
    query = _STUDIES_QUERY.where(studies.c.state == "scheduled").order_by(studies.c.changed_at, studies.c.id)
    row = connection.execute(query.limit(1)).first()
    return StoredStudy(*row) if row else None


def schedule_study(connection: sa.Connection, course_id: int, name: str, subject: str, inputs: Any) -> None:
    """Stores `inputs` now, so that a study that fails is not scheduled again for the same data."""
    values = {"state": "scheduled", "percent": 0, "message": "", "inputs": inputs}
    _upsert_study(connection, course_id, name, subject, values, where=~_IS_PENDING)


def save_outdated_flag(connection: sa.Connection, study: StoredStudy, is_outdated: bool) -> None:
    """Has no effect if the study has run again since `study` was read."""
    update = sa.update(studies).filter_by(id=study.id, changed_at=study.changed_at)
    connection.execute(update.values(is_outdated=is_outdated))


def queue_study(connection: sa.Connection, course_id: int, name: str, subject: str) -> None:
    """Has no effect if the study is already queued or running."""
    values = {"state": "queued", "percent": 0, "message": ""}
    if study_id := _upsert_study(connection, course_id, name, subject, values, where=~_IS_PENDING):
        enqueue_job(connection, STUDY_JOB, study_id)


def save_study_progress(connection: sa.Connection, study: StoredStudy, percent: int) -> None:
    connection.execute(sa.update(studies).where(studies.c.id == study.id).values(state="running", percent=percent))


def save_study(connection: sa.Connection, course_id: int, name: str, subject: str, result: Any, inputs: Any) -> None:
    values = {"state": "done", "percent": 100, "message": "", "result": result, "inputs": inputs, "is_outdated": False}
    _upsert_study(connection, course_id, name, subject, values)


def save_study_failure(connection: sa.Connection, study: StoredStudy, message: str, *, lacks_data: bool) -> None:
    """Keeps an earlier result, unless the data no longer supports one."""
    values: dict[str, Any] = {"state": "no_data", "result": None} if lacks_data else {"state": "failed"}
    _upsert_study(connection, study.course_id, study.name, study.subject, values | {"percent": 100, "message": message})


def _upsert_study(
    connection: sa.Connection, course_id: int, name: str, subject: str, values: dict[str, Any], where: Any = None
) -> int | None:
    """Returns the study's id, or None if it exists and does not match `where`."""
    key = {"course_id": course_id, "name": name, "subject": subject}
    values = values | {"changed_at": datetime.now(UTC)}
    insert = build_insert(connection, studies).values(key | values)
    upsert = insert.on_conflict_do_update(index_elements=list(key), set_=values, where=where)
    study_id: int | None = connection.scalar(upsert.returning(studies.c.id))
    return study_id


def list_stale_findings_course_ids(connection: sa.Connection) -> list[int]:
    """Courses that have no findings, or that have changed or been scored since their findings were computed."""
    made_at = class_findings.c.made_at
    is_scored = sa.exists().where(runs.c.course_id == courses.c.id, runs.c.finished_at > made_at)
    query = sa.select(courses.c.id).outerjoin(class_findings)
    query = query.where(made_at.is_(None) | (courses.c.changed_at > made_at) | is_scored)
    return list(connection.scalars(query.order_by(courses.c.id.desc())))


def save_findings(
    database: Database, course: StoredCourse, made_at: datetime, body: Any, by_learner: Mapping[str, Any], models: Any
) -> None:
    ids = ensure_learners(database, course.realm, by_learner)
    rows = [{"course_id": course.id, "learner_id": ids[key], "body": value} for key, value in by_learner.items()]
    with database.begin_write() as connection:
        upsert_row(connection, class_findings, course_id=course.id, made_at=made_at, body=body, task_models=models)
        connection.execute(sa.delete(learner_findings).where(learner_findings.c.course_id == course.id))
        if rows:
            connection.execute(sa.insert(learner_findings), rows)


def load_class_findings(connection: sa.Connection, course_id: int) -> Any:
    return connection.scalar(sa.select(class_findings.c.body).where(class_findings.c.course_id == course_id))


def load_task_models(connection: sa.Connection, course_id: int) -> Any:
    return connection.scalar(sa.select(class_findings.c.task_models).where(class_findings.c.course_id == course_id))


def load_learner_findings(connection: sa.Connection, course_id: int, learner_ids: Collection[int]) -> dict[int, Any]:
    query = sa.select(learner_findings).filter_by(course_id=course_id)
    rows = connection.execute(query.where(learner_findings.c.learner_id.in_(learner_ids)))
    return {row.learner_id: row.body for row in rows}


def load_urgency_sort_keys(connection: sa.Connection, course_id: int) -> defaultdict[int, tuple[float, float]]:
    """Sort keys by learner id: the lowest likely grade band first, then the highest probability of a low score."""
    body = learner_findings.c.body
    columns = body["band", 1].as_float(), body["chance_of_low", "performance"].as_float()
    rows = connection.execute(sa.select(learner_findings.c.learner_id, *columns).filter_by(course_id=course_id))
    keys = {learner_id: (math.inf if band is None else band, -(risk or 0)) for learner_id, band, risk in rows.all()}
    return defaultdict(lambda: (math.inf, 0), keys)


def has_task_activity(connection: sa.Connection, course: StoredCourse, since: datetime) -> bool:
    place_ids = build_place_ids_query(course.settings)
    task_ids = sa.select(places.c.id).where(places.c.id.in_(place_ids), places.c.kind == "task")
    # A count, since PostgreSQL may plan an EXISTS as a sequential scan of the whole table.
    query = sa.select(sa.func.count()).where(statements.c.place_id.in_(task_ids), statements.c.time >= since)
    return bool(connection.scalar(query))
