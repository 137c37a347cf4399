"""Records changes by course, kind and day.

Each row has its own revision counter, so writers need no common lock. A consumer keeps the revisions that it read in
the snapshot of its data, and compares them later.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Literal, NamedTuple

import sqlalchemy as sa

from forewarn.db.dialects import build_insert
from forewarn.db.tables.changes import course_changes

ALL_DAYS = date.min

type PendingColumn = Literal["facts_pending_since", "rescoring_pending_since"]


class ChangeKind(StrEnum):
    ACTIVITY = "activity"  # new statements of activity
    RESULTS = "results"  # other new statements: submissions, grades, outcomes and memberships
    CORRECTION = "correction"  # statements that were voided, reread, deleted, or linked to or unlinked from the course
    ACTORS = "actors"  # statements whose actor was linked to another learner
    COURSE = "course"  # an import, undo, sync or setting; always for ALL_DAYS


# The kinds that alter a course's rows of `statements`, before actors are matched to learners.
STATEMENT_KINDS = (ChangeKind.ACTIVITY, ChangeKind.RESULTS, ChangeKind.CORRECTION)


class Change(NamedTuple):
    course_id: int
    kind: ChangeKind
    day: date
    is_late: bool = False  # whether a run may already have scored `day` without this change


class PendingChange(NamedTuple):
    course_id: int
    kind: str
    day: date
    revision: int
    changed_at: datetime
    pending_since: datetime


def record_changes(connection: sa.Connection, changes: Iterable[Change]) -> None:
    now, columns = datetime.now(UTC), course_changes.c
    rows = [
        {"course_id": course_id, "kind": kind.value, "day": day, "rescoring_pending_since": now if is_late else None}
        for course_id, kind, day, is_late in sorted(set(changes))  # a fixed lock order prevents deadlocks
    ]
    insert = build_insert(connection, course_changes).values(revision=1, changed_at=now, facts_pending_since=now)
    values = {"revision": columns.revision + 1, "changed_at": insert.excluded.changed_at} | {
        name: sa.func.coalesce(columns[name], insert.excluded[name])
        for name in ("facts_pending_since", "rescoring_pending_since")
    }
    if rows:
        connection.execute(insert.on_conflict_do_update(course_changes.primary_key, set_=values), rows)


def record_course_change(connection: sa.Connection, course_id: int) -> None:
    """Refreshes the course's current facts without rescoring it. `mark_course_changed` does both."""
    record_changes(connection, [Change(course_id, ChangeKind.COURSE, ALL_DAYS)])


def load_statement_revisions(connection: sa.Connection, course_id: int) -> dict[date, int]:
    """Maps each day to a number that grows whenever the course's statements of that day change."""
    query = sa.select(course_changes.c.day, sa.func.sum(course_changes.c.revision)).group_by(course_changes.c.day)
    query = query.where(course_changes.c.course_id == course_id, course_changes.c.kind.in_(STATEMENT_KINDS))
    return {day: int(revision) for day, revision in connection.execute(query)}


def list_changed_days(earlier: Mapping[date, int], later: Mapping[date, int]) -> list[date]:
    """Compares two results of `load_statement_revisions`. The days are ascending, and may begin with ALL_DAYS."""
    return sorted(day for day in {*earlier, *later} if earlier.get(day) != later.get(day))


def find_earliest_changed_day(connection: sa.Connection, course_id: int, since: datetime) -> date | None:
    """The earliest day whose statements, or their actors' links, have changed at or after `since`."""
    columns = course_changes.c
    query = sa.select(sa.func.min(columns.day)).where(columns.course_id == course_id, columns.changed_at >= since)
    day: date | None = connection.scalar(query.where(columns.kind != ChangeKind.COURSE))
    return day


def load_pending_changes(
    connection: sa.Connection, column: PendingColumn, course_id: int | None = None
) -> dict[int, list[PendingChange]]:
    """By course id, with the course that has waited longest first."""
    pending_since = course_changes.c[column]
    query = sa.select(*course_changes.c[PendingChange._fields[:-1]], pending_since).where(pending_since.is_not(None))
    query = query if course_id is None else query.where(course_changes.c.course_id == course_id)
    changes: dict[int, list[PendingChange]] = {}
    for row in connection.execute(query.order_by(pending_since)):
        changes.setdefault(row.course_id, []).append(PendingChange._make(row))
    return changes


def clear_pending_changes(connection: sa.Connection, column: PendingColumn, changes: Collection[PendingChange]) -> None:
    """A row that has changed again since it was loaded stays pending."""
    names = ("course_id", "kind", "day", "revision")
    update = sa.update(course_changes).filter_by(**{name: sa.bindparam(f"old_{name}") for name in names})
    if rows := [{f"old_{name}": getattr(change, name) for name in names} for change in sorted(changes)]:
        connection.execute(update.values({column: None}), rows)
