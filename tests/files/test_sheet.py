"""CSV dialect edge cases: quoting, line endings, ragged rows and row numbers."""

import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.errors import ForewarnError
from forewarn.files import csv_rows
from forewarn.files.sheet import ROW_NUMBER, read_sheet


def read_rows(directory, text):
    path = directory / "items.csv"
    path.write_text(text, newline="")
    return read_sheet(path, ["item", "title"]).rows.select(ROW_NUMBER, "item", "title").rows()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Items", "", "item;title", "a", "", "b;c;;;"], [(4, "a", None), (6, "b", "c")]),
        (["item,title", 'a, "b,c"'], [(2, "a", "b,c")]),
        (["item,title", 'a,5" disk', "b,c"], [(2, "a", '5" disk'), (3, "b", "c")]),
        (["item,title", 'a,"b\nc",,', "", "d"], [(2, "a", "b\nc"), (4, "d", None)]),
    ],
)
def test_rows_and_row_numbers(tmp_path, newline, lines, expected):
    assert read_rows(tmp_path, newline.join(lines)) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,b,,,c", "row 2, column number 3: 'c' lies beyond the header"),
        ('a,"b",,,c', "row 2, column number 3: 'c' lies beyond the header"),
        ('a,"b\nc"\nd,"e "f" g"', "row 3: a quotation mark is out of place"),
    ],
)
def test_malformed_row_is_rejected_with_its_number(tmp_path, row, message):
    with pytest.raises(ForewarnError, match=message):
        read_rows(tmp_path, f"item,title\n{row}\n")


LINE_PARTS = ["a", "é", " ", ",", ";", "\t", "\n", "\r\n", "\r", "\u2028", "\x0b", '"', ',"b\r\n,""c",']


@given(st.lists(st.sampled_from(LINE_PARTS), max_size=30).map("".join), st.sampled_from(",;\t"), st.integers(1, 20))
def test_any_block_size_gives_the_rows_of_the_csv_module(tmp_path_factory, text, separator, block_size):
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    path.write_text(text, newline="")

    def list_cells():
        with patch.object(csv_rows, "_BLOCK_CHARACTERS", block_size):
            batches = list(csv_rows.iter_csv_batches(path, "utf-8", separator, 100, None))
        rows = [row for batch in batches for row in batch.rows()]
        return {number: [cell.strip() for cell in cells if cell is not None] for number, *cells in rows}

    expected, row_number = {}, 0
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row_number, row in enumerate(reader, 1):
            if "".join(row).strip():
                expected[row_number] = [cell.strip() for cell in row]
    except csv.Error:
        with pytest.raises(ForewarnError, match=f"row {row_number + 1}: a quotation mark"):
            list_cells()
    else:
        assert list_cells() == expected
