"""Merges a step into a roster, and describes the changes that an LMS made to a roster as a step."""

from datetime import datetime

import polars as pl

from forewarn.db.courses import merge
from forewarn.records import SCHEMAS, UTC_DATETIME

# The history derives two more columns than a batch stores. `user` is the learner's id in the LMS.
# `listed_at` is the time of the uploaded file that added the learner, and null if a course folder or an LMS did.
_STATE_SCHEMA = pl.Schema({**SCHEMAS["roster"], "user": pl.String(), "listed_at": UTC_DATETIME})
_VALUE_COLUMNS = [name for name in SCHEMAS["roster"] if name != "learner"]


def replace_roster(previous: pl.DataFrame, rows: pl.DataFrame, listed_at: datetime | None) -> pl.DataFrame:
    if listed_at and not rows["joined"].count():
        # An LMS reports no join date, so a later sync cannot restore the one that the first recorded.
        join_dates = _conform_state(previous).filter(pl.col("listed_at").is_null()).select("learner", "joined")
        rows = rows.update(join_dates, on="learner")
    known = _conform_state(previous).select("learner", "user", "listed_at", is_known=pl.lit(listed_at is not None))
    rows = rows.join(known, "learner", "left", maintain_order="left")
    first_listed_at = pl.when("is_known").then("listed_at").otherwise(pl.lit(listed_at, UTC_DATETIME))
    return _conform_state(rows.with_columns(listed_at=first_listed_at))


def merge_participants(
    previous: pl.DataFrame, rows: pl.DataFrame, participant_keys: pl.Series, listed_at: datetime
) -> pl.DataFrame:
    """Marks the learners that `rows` lacks as left, except for strangers, who are removed.

    A stranger has no records (is not in `participant_keys`), and was added by a file most of whose additions are
    missing from `rows` too. That file listed another class.
    """
    previous, is_listed = _conform_state(previous), pl.col("learner").is_in(rows["learner"].implode())
    is_enrolled = pl.col("left").is_null()
    missing_share = (~is_listed).filter(is_enrolled).mean().over("listed_at")
    is_from_wrong_file = pl.col("listed_at").is_not_null() & (missing_share > 0.5)
    is_stranger = is_from_wrong_file & is_enrolled & ~is_listed & ~pl.col("learner").is_in(participant_keys.implode())
    is_new = ~pl.col("learner").is_in(previous["learner"].implode())
    rows = _conform_state(rows.with_columns(listed_at=pl.when(is_new).then(pl.lit(listed_at, UTC_DATETIME))))
    merged = merge.coalesce_copies([rows, previous.filter(~is_stranger)])
    return merged.with_columns(left=pl.when(~is_listed).then(pl.col("left").fill_null(listed_at)))


def extract_sync_changes(expected: pl.DataFrame, actual: pl.DataFrame) -> pl.DataFrame:
    """Returns the rows of `actual` that differ, with a flag for each changed cell. `is_new` is null for a removal."""
    rows = actual.with_columns(is_actual=True).join(
        expected.select(*SCHEMAS["roster"], is_expected=True), "learner", "full", coalesce=True, maintain_order="left"
    )
    is_new = pl.when("is_actual").then(pl.col("is_expected").is_null())
    flags = {f"has_new_{name}": pl.col(name).ne_missing(pl.col(f"{name}_right")) for name in _VALUE_COLUMNS}
    changes = rows.select(*SCHEMAS["roster"], is_new=is_new, **flags)
    return changes.filter(pl.any_horizontal(pl.col("is_new").ne_missing(False), *flags))


def apply_sync_changes(previous: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """Applies only the changed cells, so that a sync preserves no learner or value of an undone file."""
    rows = _conform_state(previous).join(
        changes.filter(pl.col("is_new").is_null()), "learner", "anti", maintain_order="left"
    )
    for name in _VALUE_COLUMNS:
        rows = rows.update(changes.filter(f"has_new_{name}").select("learner", name), on="learner", include_nulls=True)
    additions = changes.filter("is_new").join(rows, "learner", "anti", maintain_order="left")
    return pl.concat([rows, _conform_state(additions)])


def extract_user_ids(rows: pl.DataFrame | None) -> dict[str, str]:
    """Maps learner keys to LMS user ids."""
    return {} if rows is None else dict(_conform_state(rows).select("learner", "user").drop_nulls().iter_rows())


def extract_join_times(rows: pl.DataFrame) -> dict[str, datetime | None]:
    """Maps learner keys to `joined`, without the learners whom an uploaded file added."""
    return dict(_conform_state(rows).filter(pl.col("listed_at").is_null()).select("learner", "joined").iter_rows())


def _conform_state(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([_STATE_SCHEMA.to_frame(), rows], how="diagonal").select(*_STATE_SCHEMA)
