"""Records the rows and columns that the readers leave out of a file."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice

import polars as pl

from forewarn.files.csv_rows import ROW_NUMBER

MAX_LISTED_NAMES = 12


@dataclass
class ReadReport:
    notes: list[str] = field(default_factory=list)
    unused_headings: dict[str, str] = field(default_factory=dict)  # column name -> heading

    def list_notes(self) -> list[str]:
        notes, headings = list(dict.fromkeys(self.notes)), self.unused_headings.values()
        return [*notes, f"These columns were ignored: {format_names(headings)}."] if headings else notes

    def count_dropped_rows(self, rows: pl.DataFrame, reason: str, by: str | None = None) -> None:
        """`reason` completes "Left out, rows ...". The count is broken down by the values of the column `by`."""
        if rows.is_empty():
            return
        if by:
            counts = rows.group_by(pl.col(by).fill_null("unknown")).len().sort("len", by, descending=[True, False])
            detail = format_names([f"{value} {count:,}" for value, count in counts.rows()])
        else:
            detail = f"{'row' if rows.height == 1 else 'the first is row'} {rows.select(pl.min(ROW_NUMBER)).item()}"
        self.notes.append(f"Left out, rows {reason}: {rows.height:,} ({detail}).")

    def drop_rows(self, rows: pl.DataFrame, condition: pl.Expr, reason: str, by: str | None = None) -> pl.DataFrame:
        """Returns the rows for which `condition` is false or null, and counts the others."""
        is_dropped = rows.select(condition.fill_null(False)).to_series()
        if not is_dropped.any():
            return rows  # `filter` could copy every column
        self.count_dropped_rows(rows.select(ROW_NUMBER, *[by] if by else []).filter(is_dropped), reason, by)
        return rows.filter(~is_dropped)


def format_names(names: Collection[str]) -> str:
    text = ", ".join("".join(filter(str.isprintable, name[:80])) for name in islice(names, MAX_LISTED_NAMES))
    return f"{text} and {len(names) - MAX_LISTED_NAMES:,} more" if len(names) > MAX_LISTED_NAMES else text
