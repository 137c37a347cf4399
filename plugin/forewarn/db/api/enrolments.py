"""The students of many courses in one query, with the same joins and columns as the panel's query."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

import msgspec
import sqlalchemy as sa

from forewarn.analytics.types import Level
from forewarn.db.advising.caseloads import build_staff_filter
from forewarn.db.advising.students import build_id_literals
from forewarn.db.api.published_runs import PublishedRun
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.outreach.class_list import STUDENT_COLUMNS, StudentRow, build_enrolments_query
from forewarn.db.outreach.statuses import build_status_expression
from forewarn.db.tables.courses import batches, enrolments, learners
from forewarn.db.tables.outreach import cases
from forewarn.db.tables.runs import runs


class EnrolmentRow(StudentRow, frozen=True):
    course_id: int


@dataclass(frozen=True, kw_only=True)
class EnrolmentFilter:
    after: tuple[int, int]  # an exclusive lower bound of (course id, learner id)
    learner_ids: sa.Select[*tuple[Any, ...]] | None = None
    level: Level | None = None  # as published
    requires_case: bool = False


def find_enrolments[R: EnrolmentRow](
    connection: sa.Connection,
    courses: Collection[tuple[StoredCourse, PublishedRun]],
    criteria: EnrolmentFilter,
    row_type: type[R],
    limit: int,
    now: datetime,
) -> list[R]:
    """Ordered by course id and learner id. No id in `courses` may precede `criteria.after`."""
    if not courses:
        return []
    course_id, learner_id = batches.c.course_id, enrolments.c.learner_id
    days, enrolment_times = {}, {}
    for course, published in courses:
        days[course.id] = course.settings.to_local_date(now)
        run = published.run if course.settings.is_finished(days[course.id]) else None
        enrolment_times[course.id] = course.settings.get_day_start(run.day) if run else now
    latest = _build_runs_cte([published.run_id for _, published in courses])
    earlier = _build_runs_cte([published.prior_week_id for _, published in courses])
    source = (
        batches.outerjoin(latest, latest.c.course_id == course_id)
        .outerjoin(earlier, earlier.c.course_id == course_id)
        .join(enrolments, enrolments.c.batch_id == batches.c.id)
        .join(learners, learners.c.id == learner_id)
    )
    enrolled_at = _build_course_lookup(enrolment_times, enrolments.c.joined.type)
    status = build_status_expression(_build_course_lookup(days, sa.Date()))
    columns = STUDENT_COLUMNS | {"course_id": course_id, "key": learners.c.key, "status": status}
    query = (
        build_enrolments_query(source, course_id, latest.c.id, earlier.c.id, enrolled_at)
        .add_columns(*(columns[name].label(name) for name in row_type.__struct_fields__))
        .where(course_id.in_(days), batches.c.part == "roster", ~build_staff_filter(learners))
        .where((course_id > criteria.after[0]) | (learner_id > criteria.after[1]))
    )
    if criteria.learner_ids is not None:
        id_literals = build_id_literals(connection.scalars(criteria.learner_ids).all())
        query = query.where((learner_id + 0).in_(id_literals))  # + 0, or SQLite probes every id in every course
    if criteria.level:
        query = query.where(_build_level_filter(courses, criteria.level))
    if criteria.requires_case:
        query = query.where(cases.c.learner_id.is_not(None))
    rows = list(map(tuple, connection.execute(query.order_by(course_id, learner_id).limit(limit))))
    students: list[R] = msgspec.convert(rows, list[row_type])  # type: ignore[valid-type]
    return students


def _build_runs_cte(run_ids: Collection[int | None]) -> sa.CTE:
    """Materialized, or else the database searches all of a course's runs."""
    query = sa.select(*runs.c["id", "course_id"]).where(runs.c.id.in_(list(filter(None, run_ids))))
    return query.cte().prefix_with("MATERIALIZED")


def _build_course_lookup[T](values: Mapping[int, T], type_: sa.types.TypeEngine[T]) -> sa.Case[T]:
    """Maps the row's course id to its value, with one branch for each distinct value."""
    course_ids = defaultdict(list)
    for course_id, value in values.items():
        course_ids[value].append(course_id)
    return sa.case(*((batches.c.course_id.in_(ids), sa.literal(value, type_)) for value, ids in course_ids.items()))


def _build_level_filter(courses: Collection[tuple[StoredCourse, PublishedRun]], level: Level) -> sa.ColumnElement[bool]:
    return sa.or_(
        sa.false(),
        *(
            (STUDENT_COLUMNS["level"] == stored_level) & batches.c.course_id.in_(course_ids)
            for stored_level in get_args(Level)
            if (course_ids := [course.id for course, run in courses if run.get_level(stored_level) == level])
        ),
    )
