"""Disclosure control for the fairness tables. Sizes are counts of distinct persons, not of enrolments."""

from collections.abc import Collection, Sequence

import polars as pl

MIN_GROUP_SIZE = 20
MIN_CELL_SIZE = 5  # for a rate's numerator, and for the rest of its denominator
SMALL_GROUPS_NAME = "Smaller groups together"
MERGED_SUFFIX = ", with smaller groups"


def merge_small_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """Renames `group` so that each has MIN_GROUP_SIZE persons. Omitting a group would leave it to be subtracted.

    If the small groups together are still too small, they join the smallest of the others.
    """
    sizes = _count_persons(rows)
    small = [name for name, size in sizes.items() if size < MIN_GROUP_SIZE]
    merged_name = SMALL_GROUPS_NAME
    if 0 < sum(sizes[name] for name in small) < MIN_GROUP_SIZE and len(small) < len(sizes):
        small.append(host := next(name for name in sizes if name not in small))
        merged_name = host + MERGED_SUFFIX
    return rows.with_columns(group=pl.when(pl.col("group").is_in(small)).then(pl.lit(merged_name)).otherwise("group"))


def select_publishable_groups(rows: pl.DataFrame, candidates: Collection[str], flags: Sequence[str]) -> set[str]:
    """The `candidates` whose table of the Boolean columns `flags` can be published beside the table of all `rows`.

    The suppressed groups together must have no small cell either, since their sum follows from the total.
    """
    groups = rows.partition_by("group", as_dict=True)
    published = [name for name in _count_persons(rows) if name in candidates and has_large_cells(groups[name,], flags)]
    while published and len(rest := rows.filter(~pl.col("group").is_in(published))):
        if has_large_cells(rest, flags):
            break
        del published[0]
    return set(published)


def has_large_cells(rows: pl.DataFrame, flags: Sequence[str]) -> bool:
    sizes = rows.group_by(flags).agg(pl.col("person_id").n_unique())["person_id"]
    return len(sizes) == 2 ** len(flags) and bool((sizes >= MIN_CELL_SIZE).all())


def _count_persons(rows: pl.DataFrame) -> dict[str, int]:
    """By group, in ascending order of size."""
    return dict(rows.group_by("group").agg(pl.col("person_id").n_unique()).sort("person_id", "group").iter_rows())
