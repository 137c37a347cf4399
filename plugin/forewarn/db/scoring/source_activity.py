"""Which source and account each day's statements came from, for the detection of gaps."""

from datetime import datetime, timedelta

import polars as pl
import sqlalchemy as sa

from forewarn.analytics.gaps.sources import MIN_UNMATCHED_ACCOUNTS, SOURCE_ACTIVITY_SCHEMA
from forewarn.common.statement_kind import StatementKind
from forewarn.db.courses.catalog import StoredCourse, build_roster_filter, load_staff_keys
from forewarn.db.statements.identities import match_identities
from forewarn.db.tables.base import MICROSECOND, to_epoch_microseconds
from forewarn.db.tables.courses import enrolments, learners
from forewarn.db.tables.statements import sources


def load_source_activity(
    connection: sa.Connection, course: StoredCourse, until: datetime, rows: pl.DataFrame
) -> pl.DataFrame:
    """Aggregates `rows`, from `read_statement_rows`.

    Omits staff. Empty if there is one source and too few unmatched accounts for any gap to be detected.
    """
    settings, key_columns = course.settings, ("source_id", "identity_id")
    is_activity = pl.col("meaning").is_in([int(StatementKind.ACTIVITY), int(StatementKind.SUBMISSION)])
    rows = rows[*key_columns, "time", "meaning"].filter(is_activity, pl.col("time") < until)
    if rows.is_empty():
        return SOURCE_ACTIVITY_SCHEMA.to_frame()
    staff, identity_ids = load_staff_keys(connection, course.id), rows["identity_id"].unique()
    roster = sa.select(learners.c.key, enrolments.c.email).join(enrolments, enrolments.c.learner_id == learners.c.id)
    emails = dict(connection.execute(roster.where(build_roster_filter(course.id))).all()) | dict.fromkeys(staff)
    keys = match_identities(connection, identity_ids, course.realm, settings.account_homes, emails)
    if rows["source_id"].n_unique() == 1 and len(identity_ids) - len(keys) < MIN_UNMATCHED_ACCOUNTS:
        return SOURCE_ACTIVITY_SCHEMA.to_frame()
    # Days are counted from a local midnight, so after a daylight saving change their bounds are an hour off.
    offset = pl.col("time").dt.epoch("us") - to_epoch_microseconds(settings.get_day_start(settings.start))
    rows = rows.group_by(*key_columns, day=offset // (timedelta(days=1) // MICROSECOND)).agg(pl.max("time"))
    names = dict(connection.execute(sa.select(sources.c.id, sources.c.name)).all())
    rows = rows.select(
        source=pl.col("source_id").replace_strict(names, default=None, return_dtype=pl.String),
        account=pl.col("identity_id").cast(pl.String),
        learner=pl.col("identity_id").replace_strict(keys, default=None, return_dtype=pl.String),
        time="time",
    )
    return rows.filter(~pl.col("learner").is_in(staff).fill_null(False)) if staff else rows
