"""Reads the worksheets of an XLSX or ODS workbook as strings."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.parsers.expat import ExpatError

import fastexcel
import polars as pl

from forewarn.errors import ForewarnError
from forewarn.files.report import format_names
from forewarn.files.workbook_limits import check_workbook_size

_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, LookupError, ExpatError)


def iter_worksheets(path: Path) -> Iterator[tuple[pl.DataFrame, list[str]]]:
    """Yields each worksheet's cells, with notes on what the workbook has besides."""
    try:
        unreadable_count = check_workbook_size(path)
        workbook = fastexcel.read_excel(path)
        for name in workbook.sheet_names:
            cells = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            notes = []
            if other_names := [other for other in workbook.sheet_names if other != name]:
                notes.append(f"Only the worksheet {format_names([name])} was read, not {format_names(other_names)}.")
            if unreadable_count:
                notes.append(f"Cells with an error or an uncalculated formula count as empty: {unreadable_count:,}.")
            # XLSX stores a date without a time as midnight.
            yield cells.select(pl.all().str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")), notes
    except (*_READ_ERRORS, fastexcel.FastExcelError) as error:
        raise ForewarnError(f"{path} is not a workbook that can be read: save it again as XLSX or CSV.") from error
