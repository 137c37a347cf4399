"""Measures a workbook before fastexcel loads it.

fastexcel allocates every cell up to the last row and column, and a copy of each repeated or shared string, so a file
of a few kilobytes could need gigabytes.
"""

import zipfile
from array import array
from functools import lru_cache, reduce
from pathlib import Path
from xml.parsers import expat

from forewarn.errors import ForewarnError

MAX_UNCOMPRESSED_MEGABYTES = 100
MAX_TEXT_MEGABYTES = 60
MAX_CELLS = 3_000_000
MAX_ELEMENTS = 4 * MAX_CELLS
MAX_XML_DEPTH = 100
MAX_WORKSHEETS = 200


def check_workbook_size(path: Path) -> int:
    """Raises ForewarnError if a limit is exceeded. Returns the number of cells whose value fastexcel discards."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNCOMPRESSED_MEGABYTES * 2**20:
            raise ForewarnError(f"{path} unpacks to over {MAX_UNCOMPRESSED_MEGABYTES} MB: save it as CSV.")
        scanner = _OdsScanner(path) if path.suffix.lower() == ".ods" else _XlsxScanner(path)
        for entry in sorted(archive.infolist(), key=lambda entry: not _is_string_table(entry.filename)):
            with archive.open(entry) as file:
                content = file.read(entry.file_size + 1)  # an unbounded read would not stop at the declared size
            if scanner.has_cells(entry.filename, content):
                scanner.scan(content)
    return scanner.unreadable_count


def _is_string_table(name: str) -> bool:
    return name.lower().endswith("sharedstrings.xml")


class _Scanner:
    def __init__(self, path: Path) -> None:
        self.unreadable_count = 0
        self._path = path
        self._depth = self._element_count = self._worksheet_count = self._text_size = self._previous_cell_count = 0
        self._row = self._column = self._last_row = self._last_column = self._cell_size = 0

    def has_cells(self, name: str, content: bytes) -> bool:
        raise NotImplementedError

    def scan(self, content: bytes) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._handle_start, self._handle_end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = self._add_text, self._reject_doctype
        parser.Parse(content, True)

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        raise NotImplementedError

    def _end_element(self, name: str) -> None:
        raise NotImplementedError

    def _handle_start(self, name: str, attributes: dict[str, str]) -> None:
        self._depth, self._element_count = self._depth + 1, self._element_count + 1
        if self._depth > MAX_XML_DEPTH:
            raise ValueError(f"the XML is nested over {MAX_XML_DEPTH} levels deep")
        if self._element_count > MAX_ELEMENTS:
            raise ForewarnError(f"{self._path} has over {MAX_CELLS:,} formatted cells: save it as CSV.")
        self._start_element(name.rpartition(":")[2], attributes)

    def _handle_end(self, name: str) -> None:
        self._depth -= 1
        self._end_element(name.rpartition(":")[2])

    def _add_text(self, text: str) -> None:
        self._cell_size += len(text.encode())

    def _reject_doctype(self, *_declaration: object) -> None:
        raise ValueError("the XML has a DOCTYPE")

    def _start_worksheet(self) -> None:
        self._worksheet_count += 1
        if self._worksheet_count > MAX_WORKSHEETS:
            raise ForewarnError(f"{self._path} has over {MAX_WORKSHEETS} worksheets: save the right one as CSV.")
        self._previous_cell_count += self._last_row * self._last_column
        self._row = self._last_row = self._last_column = 0

    def _count_cell(self, repeat_count: int = 1) -> None:
        """Counts a cell with a value, whose last repetition is at the current row and column."""
        self._last_row, self._last_column = max(self._last_row, self._row), max(self._last_column, self._column)
        self._text_size += self._cell_size * repeat_count
        if self._previous_cell_count + self._last_row * self._last_column > MAX_CELLS:
            raise ForewarnError(
                f"{self._path} spans over {MAX_CELLS:,} cells: "
                "clear any stray cell far from the table, or save it as CSV."
            )
        if self._text_size > MAX_TEXT_MEGABYTES * 2**20:
            raise ForewarnError(f"{self._path} holds over {MAX_TEXT_MEGABYTES} MB of text: save it as CSV.")


class _XlsxScanner(_Scanner):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._string_sizes = array("L")
        self._cell_type, self._value = "", ""
        self._has_value = self._has_formula = False

    def has_cells(self, name: str, content: bytes) -> bool:
        return _is_string_table(name) or b"sheetData" in content

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        match name:
            case "c":
                self._column += 1
                if reference := attributes.get("r"):
                    letters = reference.rstrip("0123456789")
                    self._row, self._column = int(reference[len(letters) :]), _parse_column_number(letters)
                self._cell_type, self._cell_size = attributes.get("t", ""), 0
                self._has_value = self._has_formula = False
            case "v" | "is":
                self._has_value, self._value = True, ""
            case "f":
                self._has_formula = True
            case "row":
                self._row, self._column = int(attributes.get("r", self._row + 1)), 0
            case "si":
                self._cell_size = 0
            case "sheetData":
                self._start_worksheet()

    def _add_text(self, text: str) -> None:
        self._cell_size += len(text.encode())
        self._value = (self._value + text)[:40]

    def _end_element(self, name: str) -> None:
        if name == "si":
            self._string_sizes.append(self._cell_size)
        elif name == "v" and self._cell_type == "s" and self._value:
            self._cell_size = self._string_sizes[int(self._value)]
        elif name == "c":
            is_uncalculated = self._has_formula and not (self._has_value and (self._value or self._cell_type == "str"))
            self.unreadable_count += is_uncalculated or self._cell_type == "e"
            if self._has_value:
                self._count_cell()


class _OdsScanner(_Scanner):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._row_repeats = self._column_repeats = 1
        self._has_value = False

    def has_cells(self, name: str, content: bytes) -> bool:
        return name.lower() == "content.xml"

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        match name:
            case "table-cell" | "covered-table-cell":
                self._column_repeats = _parse_count(attributes, "table:number-columns-repeated")
                self._column += self._column_repeats
                values = [text for key, text in attributes.items() if "value" in key or "formula" in key]
                self._has_value, self._cell_size = bool(values), max((len(text.encode()) for text in values), default=0)
            case "table-row":
                self._row_repeats = _parse_count(attributes, "table:number-rows-repeated")
                self._row, self._column = self._row + self._row_repeats, 0
            case "s":  # a run of spaces
                self._cell_size += _parse_count(attributes, "text:c")
            case "p":
                self._cell_size += 1
            case "table":
                self._start_worksheet()

    def _end_element(self, name: str) -> None:
        if name in ("table-cell", "covered-table-cell") and self._has_value:
            self._count_cell(self._row_repeats * self._column_repeats)


def _parse_count(attributes: dict[str, str], name: str) -> int:
    return max(int(attributes.get(name, 1)), 1)


@lru_cache(maxsize=2**14)
def _parse_column_number(letters: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("A") + 1, letters[:8].upper(), 0)
