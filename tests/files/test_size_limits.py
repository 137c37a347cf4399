"""Blank rows and cells cost no memory, and a file that would expand past a limit is rejected before it is loaded."""

import pytest
import xlsxwriter

from forewarn.errors import ForewarnError
from forewarn.files.sheet import ROW_NUMBER, find_sheet, read_sheet
from tests.support.workbooks import format_ods_cell, format_ods_row, write_ods, write_xlsx

WIDE_HEADER = "learner," + ",".join(f"c{index}" for index in range(249)) + "\n"
ODS_HEADER = format_ods_row(format_ods_cell("learner"))


@pytest.mark.parametrize("blank_line", ["\n", " \r\n", ",\n"])
def test_blank_lines_are_not_stored(tmp_path, blank_line):
    (path := tmp_path / "roster.csv").write_text(WIDE_HEADER + blank_line * 100_000 + "ada", newline="")
    assert read_sheet(path, ["learner"]).rows.select(ROW_NUMBER, "learner").rows() == [(100_002, "ada")]


@pytest.mark.parametrize(
    ("build_text", "message"),
    [
        (lambda: WIDE_HEADER + "a\n" * 30_000, "cells, the limit for a file of its size"),
        (lambda: "learner\n" + "," * 4_000_001, "row 2 has over 4,000,000 characters"),
        (lambda: "learner\n" + ('"\n"' + "," * 100_000) * 41, "row 2 has over 4,000,000 characters"),
        (lambda: "learner" + ",x" * 2_000, "over 2,000 columns"),
    ],
)
def test_csv_past_a_limit_is_rejected(tmp_path, build_text, message):
    (path := tmp_path / "roster.csv").write_text(build_text())
    with pytest.raises(ForewarnError, match=message):
        read_sheet(path, ["learner"])


def test_a_given_cell_limit_replaces_the_default(tmp_path):
    (path := tmp_path / "roster.csv").write_text("learner,name\n" + "a,b\n" * 4)
    assert find_sheet(path, lambda names: "learner" in names, max_cell_count=10).rows.height == 4
    with pytest.raises(ForewarnError, match="over 9 cells, the limit for an upload"):
        find_sheet(path, lambda names: "learner" in names, max_cell_count=9)


def test_ods_padding_as_libreoffice_writes_it_is_read(tmp_path):
    student = format_ods_row(format_ods_cell("ada"), format_ods_cell(repeat_count=16_383), repeat_count=2)
    padding = format_ods_row(format_ods_cell(repeat_count=16_384), repeat_count=1_048_573)
    path = write_ods(tmp_path / "roster.ods", ODS_HEADER, student, padding)
    assert read_sheet(path, ["learner"]).rows.rows() == [(2, "ada"), (3, "ada")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (format_ods_row(format_ods_cell("a", 1_000), repeat_count=1_000_000), "spans over 3,000,000 cells"),
        (format_ods_row(format_ods_cell(repeat_count=10**9), format_ods_cell("a")), "spans over"),
        (format_ods_row(format_ods_cell(), repeat_count=10**9) + ODS_HEADER, "spans over"),
        (format_ods_row(format_ods_cell("a" * 1_000), repeat_count=1_000_000), "over 60 MB of text"),
        (format_ods_row(format_ods_cell('<text:s text:c="2000000000"/>')), "over 60 MB of text"),
        ("<a>" * 200 + "</a>" * 200, "not a workbook that can be read"),
    ],
    ids=["repeated", "far-column", "far-row", "repeated-text", "spaces", "nested"],
)
def test_ods_that_expands_is_rejected(tmp_path, row, message):
    with pytest.raises(ForewarnError, match=message):
        read_sheet(write_ods(tmp_path / "roster.ods", ODS_HEADER, row), ["learner"])


@pytest.mark.parametrize(
    ("rows_xml", "message"),
    [
        ('<row><c t="s"><v>0</v></c></row>' * 2_000, "over 60 MB of text"),
        ('<row r="1000000">' + "<c/>" * 1_000 + "<c><v>1</v></c></row>", "spans over"),
    ],
    ids=["shared-string", "cell-without-reference"],
)
def test_xlsx_that_expands_is_rejected(tmp_path, rows_xml, message):
    with pytest.raises(ForewarnError, match=message):
        read_sheet(write_xlsx(tmp_path / "roster.xlsx", rows_xml, ["a" * 32_000]), ["learner"])


def test_xlsx_with_a_distant_formatted_cell_is_read_and_its_other_content_is_reported(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "roster.xlsx") as workbook:
        workbook.add_worksheet("Cover").write("A1", "Autumn")
        worksheet = workbook.add_worksheet("Class")
        worksheet.write_row("B3", ["learner", "name"])
        worksheet.write("B4", 6)
        worksheet.write_formula("C4", "=1/0", None, "#DIV/0!")
        worksheet.write_blank("XFD1048576", None, workbook.add_format({"bold": True}))
    sheet = read_sheet(path, ["learner"])
    sheet.use_columns("learner", "name")
    assert sheet.rows.rows() == [(4, "6", None)]
    assert sheet.notes == [
        "Only the worksheet Class was read, not Cover.",
        "Cells with an error or an uncalculated formula count as empty: 1.",
    ]
