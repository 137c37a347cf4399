import io
from datetime import date

import pytest
import xlsxwriter

from tests.support.console import extract_main_text, extract_table_rows, read_course_settings
from tests.support.lms import sqlite_only

VALID_CSV = (
    "key,title,start,end,timezone,pass_mark,breaks,activities\n"
    "bio1,Biología,2027-02-01,2027-05-28,Europe/Madrid,42.5,2027-03-17,https://lms.example/c/1 https://lms.example/c/2\n"
)
EXPECTED_SETTINGS = {
    "key": "bio1",
    "title": "Biología",
    "start": "2027-02-01",
    "end": "2027-05-28",
    "timezone": "Europe/Madrid",
    "pass_mark": 42.5,
    "breaks": [["2027-03-17", "2027-03-17"]],
    "activities": ["https://lms.example/c/1", "https://lms.example/c/2"],
}


def build_workbook():
    header, row = (line.split(",") for line in VALID_CSV.splitlines())
    row[2:4], row[5:7] = [date(2027, 2, 1), date(2027, 5, 28)], [42.5, date(2027, 3, 17)]
    with xlsxwriter.Workbook(content := io.BytesIO(), {"default_date_format": "dd/mm/yyyy"}) as workbook:
        sheet = workbook.add_worksheet()
        for row_index, cells in enumerate([["Spring courses"], header, row]):
            sheet.write_row(row_index, 0, cells)
    return content.getvalue()


def upload_for_preview(console, content, name="courses.csv", **fields):
    return console.submit_form("/admin/courses/bulk", "Preview", file=(io.BytesIO(content.encode()), name), **fields)


def test_preview_saves_nothing_and_empty_cell_preserves_setting(console, forewarn, receiver):
    receiver.add_course()
    before = read_course_settings(forewarn)
    preview = upload_for_preview(console, VALID_CSV.replace("activities", "activities,Room") + "stat101,,,,,55,,\n")
    assert ["New" in extract_table_rows(preview)[0], "Changed" in extract_table_rows(preview)[1]] == [True, True]
    assert "ignored: Room" in extract_main_text(preview)
    assert "bio1" not in forewarn("course", "list").stdout

    assert "1 new, 1 changed" in extract_main_text(console.submit_form(preview, "Save these"))
    assert read_course_settings(forewarn, "bio1") == EXPECTED_SETTINGS
    assert read_course_settings(forewarn) == before | {"pass_mark": 55}
    assert "0 new, 0 changed" in extract_main_text(console.submit_form(preview, "Save these"))


@sqlite_only
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xlsx", build_workbook()),
        ("a.csv", VALID_CSV.replace(",", ";").replace("42.5", "42,5 %").replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", VALID_CSV.replace("2027-02-01", "01/02/2027").replace("2027-05-28", "28/05/2027").encode()),
        ("a.csv", VALID_CSV.replace("2027-03-17", "17.03.2027").encode()),
        ("a.csv", VALID_CSV.replace("2027-02-01", "2027-02-01T00:00:00+01:00").encode()),
        (
            "a.csv",
            ("Courses\n\n" + VALID_CSV.replace("key", "KEY").replace("timezone", "Time zone") + ",,,\n").encode(),
        ),
    ],
    ids=["workbook", "semicolons", "day first", "break as a date", "zoned time", "title and headings"],
)
def test_file_format_variants_parse_identically(forewarn, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    forewarn("course", "bulk", tmp_path / name, "--dry-run")
    assert "No courses" in forewarn("course", "list").stdout
    forewarn("course", "bulk", tmp_path / name)
    assert read_course_settings(forewarn, "bio1") == EXPECTED_SETTINGS


@sqlite_only
def test_invalid_row_is_reported_and_aborts_the_import(console, forewarn):
    for row, message in [
        ("bio1,Again,,,,,,", "courses.csv, row 3, column key: 'bio1' is in an earlier row"),
        ("bio2,No dates,,,,,,", "courses.csv, row 3: The new course bio2 has no start or end or timezone"),
        ("bio2,,2027-02-01,2027-05-28,UTC,0.4,,", "looks like a fraction"),
        ("bio2,,2027-02-01,2027-05-28,UTC,140,,", "pass_mark"),
        ("bio2,,2027-02-01,2027-05-28,UTC,,1/3/2027 - 5/3/2027,", "is not a break"),
        ("bio2,,01/02/2027,05/06/2027,UTC,,,", "say below which comes first"),
        (",Nameless,,,,,,", "is empty"),
    ]:
        page = upload_for_preview(console, VALID_CSV + row)
        assert page.status_code == 422
        assert message in extract_main_text(page)
    assert "No courses" in forewarn("course", "list").stdout
    preview = upload_for_preview(console, VALID_CSV + "bio2,,01/02/2027,05/06/2027,UTC,,,", order="month-first")
    console.submit_form(preview, "Save these")
    assert read_course_settings(forewarn, "bio2")["start"] == "2027-01-02"


@sqlite_only
def test_rows_can_reference_a_calendar_and_a_source_course(console, forewarn, receiver):
    receiver.add_course({"pass_mark": 55})
    forewarn("course", "calendar", "add", "Autumn", "--start", "2027-09-06", "--end", "2027-12-17", "--timezone", "UTC")
    console.submit_form(upload_for_preview(console, "key,calendar,copy_from\nnext,Autumn,stat101\n"), "Save these")
    assert (
        read_course_settings(forewarn, "next").items()
        >= {"start": "2027-09-06", "pass_mark": 55, "series": "stat101"}.items()
    )


@sqlite_only
def test_file_over_row_or_size_limit_is_rejected(console):
    assert "more than 2,000 courses" in extract_main_text(
        upload_for_preview(console, "key\n" + "".join(f"c{n}\n" for n in range(2001)))
    )
    assert "larger than 2 MB" in extract_main_text(upload_for_preview(console, "x" * 3 * 2**20))
    assert upload_for_preview(console, "x" * 5 * 2**20).status_code == 413
    assert "0 new" in extract_main_text(
        upload_for_preview(console, console.get("/admin/courses/bulk/courses.csv").text)
    )
