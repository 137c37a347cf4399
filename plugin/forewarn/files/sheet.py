"""Locates the table in a CSV file or a workbook, and returns its cells as strings."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import polars as pl

from forewarn.errors import ForewarnError
from forewarn.files.csv_rows import CELL_SEPARATOR, iter_csv_batches, read_csv_head, split_head_rows
from forewarn.files.csv_rows import ROW_NUMBER as ROW_NUMBER
from forewarn.files.encoding import DEFAULT_ENCODING
from forewarn.files.report import ReadReport
from forewarn.files.workbook import iter_worksheets

WORKBOOK_SUFFIXES = (".xlsx", ".ods")
SEPARATORS = ",;\t|"
MAX_HEADER_SCAN_ROWS = 30
MAX_FILE_MEGABYTES = 1024
MAX_COLUMNS = 2_000

_BATCHES_PER_SHEET = 4
_REPEAT_MARKER = "\n"  # no normalized heading contains it
_FOOTER_PATTERN = re.compile(r"(?i)((grand )?totals?|sum|average|mean|count|合計):?(\n[-0-9.,% ]+)+|```")

HeaderPredicate = Callable[[Collection[str]], bool]


@dataclass(frozen=True)
class Sheet:
    """Columns are named by `normalize_heading`, and ROW_NUMBER is the row number in the file. Empty cells are null.

    The later columns with a repeated heading have a suffix in their name: see `get_occurrence`.
    """

    file: str
    headings: dict[str, str]  # column name -> heading as written in the file
    rows: pl.DataFrame
    separator: str | None  # None for a workbook
    report: ReadReport = field(default_factory=ReadReport)  # shared with the sheets derived from this one
    language_name: str | None = None  # of a Moodle export whose headings were translated to English

    @property
    def notes(self) -> list[str]:
        """Messages for the user on every row and column that the readers have left out so far."""
        return self.report.list_notes()

    def use_columns(self, *columns: str) -> None:
        """Marks those of `columns` that exist as read. Raises ForewarnError if one is repeated with other values."""
        used = {*columns}
        for name, heading in self.headings.items():
            if (first := name.partition(_REPEAT_MARKER)[0]) not in used:
                continue
            self.report.unused_headings.pop(name, None)
            if (
                name != first
                and not self.rows.select(pl.col(name).is_null() | pl.col(name).eq_missing(pl.col(first)))
                .to_series()
                .all()
            ):
                raise ForewarnError(f"{self.file} has the column {heading!r} twice: rename or remove one.")

    def drop_rows(self, condition: pl.Expr, reason: str) -> Sheet:
        return replace(self, rows=self.report.drop_rows(self.rows, condition, reason))

    def reject_invalid_rows(self, column: str, is_invalid: pl.Expr | pl.Series, problem: str) -> None:
        """Raises ForewarnError for the first row where `is_invalid` is true, quoting its value in `column`."""
        invalid_rows = self.rows.filter(is_invalid)
        if not invalid_rows.is_empty():
            value = invalid_rows[column][0]
            cell = "the cell" if value is None else repr(value[:80])
            location = f"{self.file}, row {invalid_rows[ROW_NUMBER][0]}, column {self.headings[column]}"
            raise ForewarnError(f"{location}: {cell} {problem}.")

    def require_values(self, *columns: str) -> None:
        for column in columns:
            self.reject_invalid_rows(column, pl.col(column).is_null(), "is empty: fill it in or remove the row")

    def add_missing_columns(self, *columns: str) -> Sheet:
        missing = {name: name for name in columns if name not in self.headings}
        rows = self.rows.with_columns(pl.lit(None, pl.String).alias(name) for name in missing)
        return replace(self, headings=self.headings | missing, rows=rows)

    def rename_columns(self, new_names: dict[str, str]) -> Sheet:
        """Skips a column that does not exist, or whose new name is taken."""
        names = {new: old for old, new in new_names.items() if old in self.headings and new not in self.headings}
        renames = {old: new for new, old in names.items()}
        for name in self.headings:
            first, marker, occurrence = name.partition(_REPEAT_MARKER)
            if marker and first in renames:
                renames[name] = renames[first] + marker + occurrence
        self.report.unused_headings = {renames.get(old, old): text for old, text in self.report.unused_headings.items()}
        headings = {renames.get(name, name): heading for name, heading in self.headings.items()}
        return replace(self, headings=headings, rows=self.rows.rename(renames))


def normalize_heading(heading: str) -> str:
    heading = re.sub("[\u200b\ufeff]", "", normalize("NFKC", heading))
    return "_".join(heading.casefold().split()).lstrip("^*")  # polars treats ^ and * as column selectors


def get_occurrence(column: str) -> int:
    """Returns 1 for the first column with its heading, 2 for the second, and so on."""
    return int(column.partition(_REPEAT_MARKER)[2] or 1)


def read_sheet(path: Path, required: Sequence[str], encoding: str = DEFAULT_ENCODING) -> Sheet:
    """Raises ForewarnError unless the header has all `required` columns."""
    sheet = find_sheet(path, lambda names: len({*names} & {*required}) > len(required) / 2, encoding)
    if sheet is None:
        raise ForewarnError(f"{path} has no header row: add one with the columns {', '.join(required)}.")
    if missing := [name for name in required if name not in sheet.headings]:
        raise ForewarnError(f"{path} has no column {', '.join(missing)}: add it to the header row.")
    return sheet


def find_sheet(
    path: Path, is_header: HeaderPredicate, encoding: str = DEFAULT_ENCODING, max_cell_count: int | None = None
) -> Sheet | None:
    """Returns the table below the first row whose normalized headings satisfy `is_header`.

    `max_cell_count` replaces the limit that a CSV file's size gives it.
    """
    if path.stat().st_size > MAX_FILE_MEGABYTES * 2**20:
        raise ForewarnError(f"{path} is larger than {MAX_FILE_MEGABYTES} MB: split it.")
    table = _find_table(path, is_header, encoding, max_cell_count)
    return _build_sheet(path, *table) if table else None


def iter_sheet_batches(path: Path, is_header: HeaderPredicate, encoding: str = DEFAULT_ENCODING) -> Iterator[Sheet]:
    """Like `find_sheet`, but yields a CSV file of any size in parts, which share one report."""
    if table := _find_table(path, is_header, encoding, None):
        for batches in batched(table.batches, _BATCHES_PER_SHEET):
            yield _build_sheet(path, batches, table.header, table.separator, table.report)


class _Table(NamedTuple):
    batches: Iterable[pl.DataFrame]
    header: _Header
    separator: str | None
    report: ReadReport


def _find_table(path: Path, is_header: HeaderPredicate, encoding: str, max_cell_count: int | None) -> _Table | None:
    if path.suffix.lower() == ".xls":
        raise ForewarnError(f"{path} is in Excel's old format: save it as XLSX or CSV.")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        for cells, notes in iter_worksheets(path):
            if header := _find_header(path, cells.head(MAX_HEADER_SCAN_ROWS).fill_null("").iter_rows(), is_header):
                surplus = pl.concat_str(cells.columns[len(header.names) :] or pl.lit(""), ignore_nulls=True)
                cells = cells.select(*cells.columns[: len(header.names)], surplus=surplus)
                return _Table([cells.with_row_index(ROW_NUMBER, 1)], header, None, ReadReport(notes))
        return None
    head = read_csv_head(path, encoding)
    for separator in SEPARATORS:
        if header := _find_header(path, split_head_rows(head, separator), is_header):
            batches = iter_csv_batches(path, encoding, separator, len(header.names), max_cell_count)
            return _Table(batches, header, separator, ReadReport())
    return None


@dataclass(frozen=True)
class _Header:
    row_number: int
    cells: Sequence[str]
    names: list[str]  # normalized, without the empty ones at the end


def _find_header(path: Path, rows: Iterable[Sequence[str]], is_header: HeaderPredicate) -> _Header | None:
    for row_number, row in enumerate(islice(rows, MAX_HEADER_SCAN_ROWS), 1):
        names = [normalize_heading(cell) if cell else "" for cell in row]
        while names and not names[-1]:
            names.pop()
        if is_header(names):
            if len(names) > MAX_COLUMNS:
                raise ForewarnError(f"{path} has over {MAX_COLUMNS:,} columns: remove those that are not needed.")
            return _Header(row_number, row, names)
    return None


def _build_sheet(
    path: Path, batches: Iterable[pl.DataFrame], header: _Header, separator: str | None, report: ReadReport
) -> Sheet:
    """Each batch has ROW_NUMBER, a column for each of `header.names`, and one for the cells to the right of them."""
    occurrences, names = Counter([ROW_NUMBER]), []
    for name in [*header.names, ""]:
        occurrences[name] += 1
        names.append(name if name and occurrences[name] == 1 else f"{name}{_REPEAT_MARKER}{occurrences[name]}")
    headings = {name: cell.strip() for name, cell, text in zip(names, header.cells, header.names, strict=False) if text}
    rows = pl.concat((_clean_cells(batch, names) for batch in batches), rechunk=False)
    if separator:
        _reject_surplus_cells(path, rows, header, separator)
    rows = _drop_non_data_rows(rows, header, headings, report)
    if cell_count := sum(rows[name].count() for name in names if name not in headings):
        report.notes.append(f"Cells in columns that have no heading were ignored: {cell_count:,}.")
    report.unused_headings = dict(headings)
    return Sheet(str(path), headings, rows.select(ROW_NUMBER, *headings), separator, report)


def _clean_cells(batch: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    batch.columns = [ROW_NUMBER, *names]
    batch = batch.with_columns(pl.last().str.strip_chars_end(f"{CELL_SEPARATOR} \t"))
    batch = batch.with_columns(pl.nth(range(1, len(names))).str.strip_chars())
    batch = batch.with_columns(pl.col(pl.String).replace("", None))
    return batch.filter(pl.any_horizontal(pl.col(pl.String).is_not_null()))


def _reject_surplus_cells(path: Path, rows: pl.DataFrame, header: _Header, separator: str) -> None:
    """A row with more cells than the header row has an unquoted separator, so its other cells may be shifted."""
    surplus = rows.select(ROW_NUMBER, text=pl.last()).drop_nulls().filter(pl.col(ROW_NUMBER) > header.row_number)
    unnamed_count = len(header.cells) - len(header.names)
    surplus = surplus.filter(pl.col("text").str.count_matches(CELL_SEPARATOR, literal=True) >= unnamed_count)
    for row_number, text in surplus.head(1).rows():
        cell = text.rpartition(CELL_SEPARATOR)[2].strip()[:80]
        raise ForewarnError(
            f"{path}, row {row_number}, column number {len(header.cells) + 1}: {cell!r} lies beyond the header: "
            f"quote cells that hold {separator!r}."
        )


def _drop_non_data_rows(
    rows: pl.DataFrame, header: _Header, headings: dict[str, str], report: ReadReport
) -> pl.DataFrame:
    leading_count = (rows[ROW_NUMBER] <= header.row_number).sum()
    report.count_dropped_rows(rows.head(max(int(leading_count) - 1, 0)), "above the header")
    rows = rows.slice(int(leading_count))
    is_header = pl.all_horizontal(pl.col(name).str.strip_prefix("\ufeff") == text for name, text in headings.items())
    rows = report.drop_rows(rows, is_header, "that repeat the header")
    last_cells = [cell for row in rows.tail(1).drop(ROW_NUMBER).rows() for cell in row if cell]
    if _FOOTER_PATTERN.fullmatch("\n".join(last_cells)):  # column totals, or the code fence of a pasted table
        report.count_dropped_rows(rows.tail(1), "that end the table without being part of it")
        rows = rows.head(-1)
    first, *others = (pl.col(name) for name in headings)
    is_empty = pl.all_horizontal(first.fill_null("-") == "-", *(column.is_null() for column in others))
    return report.drop_rows(rows, is_empty, "with no value under any heading")
