"""Moodle's enrolment and group membership statements, which are not learner activity."""

from datetime import datetime

import polars as pl

from forewarn.common.statement_kind import StatementKind

_ENROLMENT_ACTIONS = ("ENROLLED", "REGISTERED")  # logstore_xapi's verbs since and before version 4.8
_JOIN_ACTION, _LEAVE_ACTION = "JOIN", "LEAVE"
MEMBERSHIP_ACTIONS = (*_ENROLMENT_ACTIONS, _JOIN_ACTION, _LEAVE_ACTION)


def filter_membership_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Has no `until`: in a run for an earlier date, a learner who enrolled later must not count as enrolled."""
    # Only the Moodle profile maps a statement about the course or a group to a null item.
    return rows.filter(pl.col("meaning") == int(StatementKind.NOTHING), pl.col("item").is_null())


def extract_enrolments(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("action").is_in(_ENROLMENT_ACTIONS)).select("learner", "time")


def extract_group_members(rows: pl.DataFrame, until: datetime | None) -> pl.DataFrame:
    """Columns: learner and group, for each membership that has not ended by `until`."""
    rows = rows.filter(pl.col("time") < until) if until else rows
    changes = rows.filter(pl.col("action").is_in((_JOIN_ACTION, _LEAVE_ACTION))).drop_nulls("detail")
    latest = changes.unique(["learner", "detail"], keep="last", maintain_order=True)
    return latest.filter(action=_JOIN_ACTION).select("learner", group="detail")
