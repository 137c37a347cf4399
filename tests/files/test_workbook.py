"""Typed cells of an ODS workbook."""

from forewarn.files.folder import read_records
from tests.support.courses import write_course
from tests.support.workbooks import format_ods_cell, format_ods_row, write_ods


def test_an_ods_workbook_reads_like_its_csv(tmp_path):
    def format_row(key, due, max_score):
        return format_ods_row(
            f'<table:table-cell office:value-type="float" office:value="{key}"/>',
            f'<table:table-cell office:value-type="date" office:date-value="{due}"/>',
            f'<table:table-cell office:value-type="float" office:value="{max_score}"/>',
        )

    rows = [(202611000123, "2027-02-03", 12.5), (7, "2027-02-04T09:30:00", 20)]
    header = format_ods_row(*map(format_ods_cell, ("assessment", "due", "max")))
    write_ods(write_course(tmp_path / "ods") / "assessments.ods", header, *(format_row(*row) for row in rows))
    text = "assessment,due,max\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    expected = read_records(write_course(tmp_path / "csv", assessments=text)).assessments
    assert read_records(tmp_path / "ods").assessments.rows() == expected.rows()
