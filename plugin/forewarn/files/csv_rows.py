"""Streams the rows of a CSV file. Memory use is proportional to the file's size, whatever its shape."""

import csv
import io
from collections.abc import Iterator
from itertools import batched, chain
from pathlib import Path
from typing import TextIO

import polars as pl

from forewarn.errors import ForewarnError
from forewarn.files.encoding import build_encoding_error, open_text_file

ROW_NUMBER = "#row"
CELL_SEPARATOR = "\0"
MAX_ROW_CHARACTERS = 4_000_000
# polars allocates 16 bytes for a cell, even an empty one, so the cell limit grows with the file's size.
BASE_CELL_LIMIT = 5_000_000
BYTES_PER_EXTRA_CELL = 4

_HEAD_CHARACTERS = 2**19
_BLOCK_CHARACTERS = 2**18
_BATCH_ROWS = 20_000
_BATCH_CELLS = 1_000_000

csv.field_size_limit(MAX_ROW_CHARACTERS)


def read_csv_head(path: Path, encoding: str) -> str:
    """Returns enough text to find the header in."""
    with open_text_file(path, encoding) as file:
        text = file.read(_HEAD_CHARACTERS)
    if "\0" in text.partition("\n")[0]:  # UTF-16 without a byte-order mark is valid UTF-8
        raise build_encoding_error(path, encoding)
    return text


def split_head_rows(head: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)


def iter_csv_batches(
    path: Path, encoding: str, separator: str, width: int, max_cell_count: int | None
) -> Iterator[pl.DataFrame]:
    """Yields ROW_NUMBER and `width` + 1 columns for the rows that have text. The last column has the surplus, unsplit.

    `pl.read_csv` misreads `a, "b,c"`, rejects `5" disk`, and drops surplus cells or fails without a row number.
    """
    max_cells = max_cell_count or BASE_CELL_LIMIT + path.stat().st_size // BYTES_PER_EXTRA_CELL
    scope = "an upload" if max_cell_count else "a file of its size"
    row_count, first_row_number = 0, 1
    with open_text_file(path, encoding) as file:
        for batch in batched(chain.from_iterable(_iter_row_blocks(path, file, separator)), _BATCH_ROWS):
            rows = pl.DataFrame({"text": batch}).with_row_index(ROW_NUMBER, first_row_number)
            rows = rows.filter(pl.col("text").str.contains(r"[^\x00\s]"))
            row_count, first_row_number = row_count + rows.height, first_row_number + len(batch)
            if row_count * width > max_cells:
                raise ForewarnError(
                    f"{path} spans over {max_cells:,} cells, the limit for {scope}: "
                    "remove the columns that are not needed, or split it."
                )
            for part in rows.iter_slices(_BATCH_CELLS // width):
                yield part.select(ROW_NUMBER, pl.col("text").str.splitn(CELL_SEPARATOR, width + 1).struct.unnest())


def _iter_row_blocks(path: Path, file: TextIO, separator: str) -> Iterator[list[str]]:
    """Yields blocks of rows whose cells are joined with CELL_SEPARATOR: polars loads strings much faster than lists."""
    row_number = 1
    while block := file.read(_BLOCK_CHARACTERS) + file.readline(MAX_ROW_CHARACTERS + 1):
        if '"' in block or CELL_SEPARATOR in block or len(block) > MAX_ROW_CHARACTERS:
            rows = _parse_block(path, block, file, separator, row_number)
        else:  # without quoting, the `csv` module would only split, but several times more slowly
            text = io.StringIO(block, newline=None).getvalue()
            rows = text.replace(separator, CELL_SEPARATOR).removesuffix("\n").split("\n")
        row_number += len(rows)
        yield rows


def _parse_block(path: Path, block: str, file: TextIO, separator: str, first_row_number: int) -> list[str]:
    """Continues in `file` if the last row of `block` has an open quotation mark."""
    rows: list[str] = []
    row_length = 0

    def iter_lines() -> Iterator[str]:
        nonlocal row_length
        continuation = iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1) if row_length else "", "")
        for line in chain(io.StringIO(block, newline=""), continuation):
            row_length += len(line)
            if row_length > MAX_ROW_CHARACTERS:
                raise ForewarnError(
                    f"{path}, row {first_row_number + len(rows)} has over {MAX_ROW_CHARACTERS:,} characters: "
                    "shorten it, or close its quotation mark."
                )
            if CELL_SEPARATOR in line:
                raise ForewarnError(f"{path}, row {first_row_number + len(rows)} holds a NUL character: remove it.")
            yield line

    try:
        for row in csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True, strict=True):
            rows.append(CELL_SEPARATOR.join(row))
            row_length = 0
    except csv.Error as error:
        row_number = first_row_number + len(rows)
        raise ForewarnError(f"{path}, row {row_number}: a quotation mark is out of place ({error}).") from error
    return rows
