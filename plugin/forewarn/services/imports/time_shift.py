"""Finds the events of earlier logs that a new log repeats in another time zone."""

from datetime import timedelta

import polars as pl

_IDENTITY_COLUMNS = ["learner", "action", "item", "page"]
_OFFSET_STEP = timedelta(minutes=15)  # every time zone's offset is a multiple of this
_MAX_OFFSET = timedelta(hours=23, minutes=45)  # a whole day would match a daily routine
_DAYLIGHT_SAVING = timedelta(hours=1)
_SAMPLE_SIZE = 200
_MIN_MATCH_SHARE = 0.9
_MIN_MATCH_COUNT = 20  # unless the two logs were read in different time zones


def find_time_offsets(previous: pl.DataFrame, incoming: pl.DataFrame, *, has_zone_changed: bool) -> list[timedelta]:
    """Returns the offsets by which the events in `incoming` are later than their copies in `previous`, if any.

    There are several, because two zones may start and end daylight saving time on different days.
    """
    if previous.is_empty() or incoming.is_empty():
        return []
    previous, incoming = (
        _select_keys(previous, "time", _IDENTITY_COLUMNS),
        _select_keys(incoming, "time", _IDENTITY_COLUMNS),
    )
    time, (first, last) = pl.col("time"), incoming["time"].sort().gather([0, -1])
    nearby = previous.filter(time.is_between(first - _MAX_OFFSET, last + _MAX_OFFSET))
    unrepeated = nearby.join(incoming, ["key", "time"], "anti", maintain_order="left")
    if (offset := _find_most_common_offset(unrepeated, incoming)) is None:
        return []
    offsets = [other for other in (offset, offset - _DAYLIGHT_SAVING, offset + _DAYLIGHT_SAVING) if other]
    shifted = _shift_times(incoming, offsets)
    overlap = unrepeated.filter(time.is_between(first, last)).join(incoming, "learner", "semi")
    overlap_count = overlap.join(shifted, ["key", "time"], "semi").height
    if overlap_count >= max(_MIN_MATCH_COUNT, _MIN_MATCH_SHARE * overlap.height):
        return offsets
    match_count = nearby.join(shifted, ["key", "time"], "semi").height
    is_contained = match_count >= _MIN_MATCH_SHARE * min(previous.height, incoming.height)
    return offsets if is_contained and has_zone_changed else []


def drop_shifted_rows(
    part: str, previous: pl.DataFrame, incoming: pl.DataFrame, offsets: list[timedelta]
) -> pl.DataFrame:
    """Drops the `events` or `scores` rows of `previous` that `incoming` has at one of `offsets`."""
    time_column, columns = ("time", _IDENTITY_COLUMNS) if part == "events" else ("submitted", ["learner", "assessment"])
    shifted = _shift_times(_select_keys(incoming, time_column, columns), offsets)
    keys = _select_keys(previous, time_column, columns).with_row_index()
    return previous[keys.join(shifted, ["key", "time"], "anti", maintain_order="left")["index"]]


def _select_keys(rows: pl.DataFrame, time_column: str, columns: list[str]) -> pl.DataFrame:
    return rows.select("learner", key=pl.struct(columns).hash(), time=pl.col(time_column).dt.truncate("1s"))


def _shift_times(rows: pl.DataFrame, offsets: list[timedelta]) -> pl.DataFrame:
    return pl.concat(rows.with_columns(pl.col("time") - offset) for offset in offsets)


def _find_most_common_offset(previous: pl.DataFrame, incoming: pl.DataFrame) -> timedelta | None:
    sample = previous.gather_every(previous.height // _SAMPLE_SIZE + 1)
    phase = (pl.col("time") - pl.col("time").dt.truncate(_OFFSET_STEP)).alias("phase")
    pairs = sample.with_columns(phase).join(incoming.unique().with_columns(phase), ["key", "phase"])
    offset = pl.col("offset")
    offsets = pairs.select(offset=pl.col("time_right") - pl.col("time")).filter(offset.abs() <= _MAX_OFFSET)
    counts = offsets.group_by("offset").len().sort("len", offset.abs(), offset, descending=[True, False, False])
    return next(iter(counts["offset"]), None)
