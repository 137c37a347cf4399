"""Retention periods and purges. Nothing is purged until an admin sets a period."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from forewarn.db.database import Database
from forewarn.db.privacy import erasures, retention
from forewarn.db.privacy.audit import AuditActor, insert_audit_entries
from forewarn.db.reporting.demographics import purge_groups
from forewarn.errors import ForewarnError
from forewarn.settings import Settings

MAX_RETENTION_DAYS = 36_500
PURGE_INTERVAL = timedelta(days=1)  # also the delay before the first purge, so that a mistyped period can be fixed
SCHEDULER_ACTOR = AuditActor("command", "scheduler")


class RetentionCategory(NamedTuple):
    title: str
    description: str
    min_days: int
    purge: Callable[[Database, datetime], int]


RETENTION_CATEGORIES = {
    "course-records": RetentionCategory(
        "Course records",
        "Rosters, and the activity, scores and outcomes from files and gradebooks. Days after the course ends. "
        "Models then stop learning from that course.",
        30,
        retention.purge_course_records,
    ),
    "statements": RetentionCategory(
        "Statements",
        "Days after they happened. Those of a course stay at least as long as its records.",
        30,
        retention.purge_statements,
    ),
    "set-aside": RetentionCategory("Set-aside statements", "Days after they arrived.", 1, retention.purge_set_aside),
    "predictions": RetentionCategory(
        "Predictions", "With their reasons and charts. Days after the course ends.", 30, retention.purge_predictions
    ),
    "follow-ups": RetentionCategory(
        "Follow-ups", "Staff's notes and messages. Days after the course ends.", 30, retention.purge_follow_ups
    ),
    "groups": RetentionCategory(
        "Demographic groups", "For the fairness report. Days after their file was imported.", 1, purge_groups
    ),
    "audit-log": RetentionCategory(
        "Audit log", "Days after each entry, and at least six months.", 184, retention.purge_audit_log
    ),
}


def parse_retention_days(text: str) -> int | None:
    """Returns None for no limit."""
    if text.strip() in ("", "keep"):
        return None
    if not re.fullmatch("[0-9]{1,9}", text.strip()):
        raise ForewarnError("A period is a whole number of days, such as 730.")
    return int(text)


def set_retention_periods(database: Database, actor: AuditActor, periods: Mapping[str, int | None]) -> None:
    """A period of None means no limit. Kinds that are absent from `periods` are unchanged."""
    with database.begin_write() as connection:
        current_periods = {kind: period.days for kind, period in retention.load_retention_periods(connection).items()}
        _validate_periods({**current_periods, **periods})
        for kind, days in periods.items():
            if days != current_periods.get(kind):
                retention.save_retention_period(connection, kind, days, datetime.now(UTC) + PURGE_INTERVAL)
                period = f"{days} days" if days else "no limit"
                insert_audit_entries(connection, actor.build_entries("changed", f"retention of {kind}: {period}"))


def run_due_purges(settings: Settings, database: Database) -> None:
    purge_expired_data(database, SCHEDULER_ACTOR, only_due=True)


def purge_expired_data(database: Database, actor: AuditActor, only_due: bool = False) -> dict[str, int]:
    """Returns the deleted row count of each kind. An interrupted purge stays due."""
    now, row_counts = datetime.now(UTC), {}
    periods = database.run_read(retention.load_retention_periods)
    for kind in RETENTION_CATEGORIES:
        if (period := periods.get(kind)) and (period.due_at <= now or not only_due):
            before = now - timedelta(days=period.days)
            database.run_write(retention.advance_purge_cutoff, kind, before)  # first, since the purge can be killed
            row_counts[kind] = row_count = RETENTION_CATEGORIES[kind].purge(database, before)
            with database.begin_write() as connection:
                retention.record_purge(connection, period, row_count, now + PURGE_INTERVAL)
                if row_count:
                    description = f"{kind} past {period.days} days: {row_count:,} rows"
                    insert_audit_entries(connection, actor.build_entries("erased", description))
    if row_counts:
        retention.purge_unused_identifiers(database)
        erasures.truncate_wal(database)
    return row_counts


def _validate_periods(periods: Mapping[str, int | None]) -> None:
    for kind, days in periods.items():
        if kind not in RETENTION_CATEGORIES:
            raise ForewarnError(f"There is no kind of data {kind!r}: choose from {', '.join(RETENTION_CATEGORIES)}.")
        min_days = RETENTION_CATEGORIES[kind].min_days
        if days is not None and not min_days <= days <= MAX_RETENTION_DAYS:
            raise ForewarnError(f"The period for {kind} must be {min_days} to {MAX_RETENTION_DAYS:,} days.")
    if (periods.get("statements") or MAX_RETENTION_DAYS) < (periods.get("course-records") or MAX_RETENTION_DAYS):
        raise ForewarnError(
            "Without its statements a course would teach the models that nobody took part: "
            "give course-records a period that is no longer than that of statements."
        )
