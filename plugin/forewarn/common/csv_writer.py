"""Writes CSV that is safe from spreadsheet formula injection."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TextIO

# Matching cells are prefixed with an apostrophe. Leading apostrophes match too, which makes the escaping reversible.
FORMULA_PREFIX_REGEX = r"^'*[=+\-@\t\r]"
_FORMULA_PREFIX_PATTERN = re.compile(FORMULA_PREFIX_REGEX)


def write_csv(output: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    csv.writer(output).writerows(map(_escape_cell, row) for row in chain([header], rows))


def _escape_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX_PATTERN.match(cell) else cell
