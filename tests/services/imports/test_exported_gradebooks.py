import csv
import io

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from forewarn.db.imports.entries import ImportSource
from forewarn.errors import ForewarnError
from forewarn.files.gradebook import read_gradebook_columns
from forewarn.files.sheet import ROW_NUMBER, Sheet
from forewarn.services.imports.preview import ImportOptions
from forewarn.services.imports.upload import commit_import, preview_import
from tests.support.gradebooks import SAMPLE_SCORES, SAMPLES_DIRECTORY
from tests.support.lms import sqlite_only

PLAIN_GRADEBOOK, FEEDBACK_GRADEBOOK = (
    SAMPLES_DIRECTORY / "gradebook.csv",
    SAMPLES_DIRECTORY / "gradebook-with-feedback.csv",
)
GRADED_OPTION = ("--graded", "2026-12-20")
CANVAS_CSV = f"""Student,ID,SIS User ID,SIS Login ID,Section,Notes,Essay (11),Quiz (12),Bonus (13),Blind (14),GPA (15),\
Current Score (2027),Current Score,Final Score
,,,,,,,,,Manual Posting (scores hidden from instructors),,,,
    Points Possible,,,,,,20.00,10.00,0.00,5.00,4.00,(read only),(read only),(read only)
"Lee, Ann",101,A1,ann@x.example,Lab 1,sick,15.50,EX,1.00,N/A,B+,77.50,77.50,77.50
"Ng, Bo",102,,bo@x.example,Lab 1,,0.00,,,N/A,,0.00,0.00,0.00
"Oz, Cy",103,A3,cy,Lab 2,,N/A,9.00,,N/A,,90.00,90.00,30.00
"Student, Test",104,,{"0a" * 20},Lab 1,,20.00,,,N/A,,100.00,100.00,66.67
"""
CANVAS_ROSTER = "learner,email\nA1,\nb,Bo@x.example\nA3,\n"


def test_maxima_and_dates_are_required_once_and_then_stored(course):
    course.create_sample_course()
    error_output = course.run_import("gradebook", PLAIN_GRADEBOOK, fails=True)
    assert '--max "Assignment: Essay 1=POINTS"' in error_output
    assert '--due "Assignment: Essay 1=YYYY-MM-DD"' in error_output
    assert course.export_score_rows() == []
    maxima = {"Essay 1": 20, "Midterm, paper (Real)": 50, "own": 10, "Quiz: Quiz 1": 10}
    options = [
        argument
        for name, max_points in maxima.items()
        for argument in ("--max", f"{name}={max_points}", "--due", f"{name}=2026-12-20")
    ]
    report = course.run_import("gradebook", PLAIN_GRADEBOOK, *options)
    assert "5 marks in 4 columns; 3 of 4 people matched" in report
    assert "Course total (a total)" in report
    assert course.export_score_rows("submitted", "graded") == [
        (*score_row, "", "2026-12-20T23:59") for score_row in SAMPLE_SCORES
    ]
    first = course.export_datasets()
    course.run_import("gradebook", PLAIN_GRADEBOOK)
    assert course.export_datasets() == first


@sqlite_only
def test_columns_match_existing_assessments_by_title_or_option(course):
    assessment_rows = "e,essay 1,20,2026-12-05\nm,Exam,50,2026-12-06\nOwn,,10,2026-12-07\nq,Quiz 1,10,2027-02-20\n"
    course.create_sample_course(assessments="assessment,title,max,due\n" + assessment_rows)
    course.run_import("gradebook", PLAIN_GRADEBOOK, "--same", "Midterm, paper=m")
    course.run_import("gradebook", PLAIN_GRADEBOOK)
    rows = course.export_dataset_rows("scores", "learner", "assessment", "score", "graded")
    assert sorted(row[:3] for row in rows if row[0] == "6") == [
        ("6", "Own", "7.0"),
        ("6", "e", "15.0"),
        ("6", "m", "41.5"),
        ("6", "q", "5.0"),
    ]
    assert max(row[3] for row in rows) == "2027-01-02T16:04:00+00:00"  # not yet due, but graded by the export time


@sqlite_only
def test_a_dry_run_shows_who_matched_and_changes_nothing(course):
    course.create_sample_course()
    output_lines = [
        " ".join(line.split())
        for line in course.run_import("gradebook", FEEDBACK_GRADEBOOK, *GRADED_OPTION, "--dry-run").splitlines()
    ]
    assert output_lines[1] == "Acctsusp Test SIS-acctsusp, Acctsusp@Example.invalid - not on the roster"
    assert output_lines[2] == "S1 Test SIS-s1, S1@Example.invalid 6 email"
    assert course.export_score_rows() == []


@pytest.mark.parametrize("statements_first", [True, False])
def test_a_score_in_both_the_file_and_statements_counts_once(course, statements_first):
    course.create_sample_course()
    course.import_sample_statements() if statements_first else None
    course.run_import("gradebook", FEEDBACK_GRADEBOOK, *GRADED_OPTION)
    course.import_sample_statements()
    datasets = course.export_datasets()
    course.forewarn("import", "course", course.directory / "out")
    assert course.export_datasets() == datasets
    assert sorted(row["title"] for row in datasets["assessments"]) == ["Essay 1", "Midterm, paper", "Own", "Quiz 1"]
    assert [score_row for score_row in course.export_score_rows() if score_row[1] != "Quiz 1"] == [
        score_row for score_row in SAMPLE_SCORES if score_row[1] != "Quiz 1"
    ]
    quiz_rows = [score_row for score_row in course.export_score_rows("submitted") if score_row[1] == "Quiz 1"]
    assert quiz_rows
    assert all(submitted for *_, submitted in quiz_rows)


@sqlite_only
def test_a_score_merges_with_its_submission_on_the_course_scale(course):
    scores = "learner,assessment,submitted\n6,e,2026-12-22 10:00\n7,e,2026-12-19 10:00\n"
    course.create_sample_course(assessments="assessment,title,max\ne,Essay 1,100\n", scores=scores)
    course.run_import("gradebook", FEEDBACK_GRADEBOOK, *GRADED_OPTION)
    assert [
        score_row for score_row in course.export_score_rows("submitted", "graded") if score_row[1] == "Essay 1"
    ] == [
        ("6", "Essay 1", "75/100", "2026-12-22T10:00", "2026-12-22T10:00"),
        ("7", "Essay 1", "ungraded", "2026-12-19T10:00", ""),
    ]


@sqlite_only
def test_imported_scores_affect_risks_from_their_date(course):
    course.create_test_course(roster="learner\n" + "\n".join(f"s{number}" for number in range(20)))
    rows = "".join(f"s{number},{70 + number if number else 5}\n" for number in range(20))
    course.run_import("gradebook", "ID number,Test (Real)\n" + rows, "--max", "Test=100", "--due", "Test=2020-01-20")
    course.create_test_course({"start": "2020-01-01", "end": "2020-05-01"})

    def compute_risks(day):
        course.forewarn("run", "--as-of", day)
        reader = csv.DictReader(io.StringIO(course.forewarn("export", "risks", "--course", "stat101").stdout))
        return {row["learner"]: float(row["performance_risk"]) for row in reader}

    assert len(set(compute_risks("2020-01-20").values())) == 1
    after = compute_risks("2020-01-21")
    assert after["s0"] == max(after.values()) > after["s19"]


@sqlite_only
def test_an_ambiguous_assessment_title_requires_an_option(course):
    course.create_sample_course(assessments="assessment,title\na,Own\nb,Own\n")
    assert '--same "Own=KEY"' in course.run_import("gradebook", FEEDBACK_GRADEBOOK, *GRADED_OPTION, fails=True)
    course.run_import("gradebook", FEEDBACK_GRADEBOOK, *GRADED_OPTION, "--skip", "Own")
    assert course.export_score_rows() == [score_row for score_row in SAMPLE_SCORES if score_row[1] != "Own"]


@sqlite_only
def test_a_column_adjustment_carries_over_to_the_matching_activity(course):
    course.create_sample_course()
    course.run_import("gradebook", FEEDBACK_GRADEBOOK, *GRADED_OPTION)
    with (course.directory / "course/course.toml").open("a") as settings:
        settings.write('adjustments = [{assessment = "column:assignment: essay 1", weight = 3}]\n')
    course.forewarn("import", "course", course.directory / "course")
    course.import_sample_statements()
    assert len(course.export_datasets()["assessments"]) == 4
    assert ("Essay 1", "3.0") in course.export_dataset_rows("assessments", "title", "weight")


@sqlite_only
def test_a_later_file_replaces_only_the_cells_that_it_has(course):
    course.create_sample_course()
    course.run_import("gradebook", FEEDBACK_GRADEBOOK, *GRADED_OPTION)
    later_csv = 'Email address,"Midterm, paper (Real)",OWN (REAL)\ns1@example.invalid,40.00,-\n'
    assert "Kept from earlier files: Essay 1; Quiz 1." in course.run_import("gradebook", later_csv, *GRADED_OPTION)
    assert course.export_score_rows() == [SAMPLE_SCORES[0], ("6", "Midterm, paper", "40/50"), *SAMPLE_SCORES[3:]]
    course.run_import("gradebook", later_csv, *GRADED_OPTION, "--replace")
    assert course.export_score_rows() == [("6", "Midterm, paper", "40/50")]


def test_a_concurrent_import_is_rejected_without_data_loss(course, database):
    course.create_sample_course()
    stale_preview = preview_import(
        database, "gradebook", FEEDBACK_GRADEBOOK, "stat101", ImportOptions(graded="2026-12-21")
    )
    course.run_import("gradebook", FEEDBACK_GRADEBOOK, *GRADED_OPTION)
    with pytest.raises(ForewarnError, match="A concurrent update changed the scores of stat101: try again"):
        commit_import(database, stale_preview, ImportSource("gradebook", "stale.csv", "admin"))
    assert {score_row[3] for score_row in course.export_score_rows("graded")} == {"2026-12-20T00:00"}


@sqlite_only
@pytest.mark.parametrize("file_format", ["as it came", "semicolons", "workbook"])
def test_canvas_import_distinguishes_zero_excused_and_missing_scores(course, file_format):
    course.create_test_course({"activities": ["https://canvas.example/courses/5"]}, roster=CANVAS_ROSTER)
    rows, file = list(csv.reader(io.StringIO(CANVAS_CSV))), CANVAS_CSV
    if file_format == "semicolons":
        localized_rows = [[cell if "@" in cell else cell.replace(".", ",") for cell in row] for row in rows]
        file = "\ufeffGrades\r\n\r\n" + "\r\n".join(";".join(row) for row in localized_rows).replace(
            "Student;ID", "STUDENT;id"
        )
    if file_format == "workbook":
        with xlsxwriter.Workbook(file := course.directory / "grades.xlsx", {"strings_to_numbers": True}) as workbook:
            sheet = workbook.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    report = course.run_import("gradebook", file, *GRADED_OPTION)
    assert "3 of 3 people" in report
    assert "Bonus (13) (worth no points); Blind (14) (hidden); GPA (15) (not in points)" in report
    assert course.export_score_rows() == [
        ("A1", "Essay", "15.5/20"),
        ("A1", "Quiz", "excused"),
        ("A3", "Essay", ""),  # not assigned
        ("A3", "Quiz", "9/10"),
        ("b", "Essay", "0/20"),
    ]
    assert course.export_dataset_rows("assessments", "assessment")[0] == (
        "https://canvas.example/courses/5/assignments/11",
    )


@sqlite_only
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Cognome,Indirizzo email,Prova (Punteggio)\n", (), "is in Italian"),
        ("Student,SIS Login ID,Essay (1)\n", (), "no header row that Forewarn knows"),
        ("Student,ID,SIS Login ID,Essay\n", (), "no column of marks"),
        ("Email address,A (Real)\nnobody@x.example,1\n", (), "Nobody in"),
        ("Email address,A (Real)\ns1@example.invalid,1\ns2@example.invalid,Error\n", (), "row 3, column A (Real)"),
        ("Email address,A (Real)\ns1@example.invalid,1\n", ("--max", "B=3"), "choose from 'A'"),
        ("Email address,A (Real)\ns1@example.invalid,1\n", ("--max", "A=0"), "cannot be a maximum"),
        ("Email address,A (Real)\ns1@example.invalid,1\n", ("--due", "A=3/2"), "is not a date"),
        ("Email address,A (Real)\ns1@example.invalid,1\n", ("--same", "A=b"), "no assessment 'b'"),
    ],
)
def test_invalid_files_and_options_are_rejected(course, text, options, message):
    course.create_sample_course()
    assert message in course.run_import("gradebook", text, *options, fails=True)


@given(st.integers(1, 2_000), st.lists(st.floats(0, 1.2), min_size=1, max_size=6), st.sampled_from([0, 0.5]))
def test_a_maximum_inferred_from_percentages_is_correct_or_none(integer_part, fractions, fractional_part):
    max_points = integer_part + fractional_part
    cells = {
        "a_(real)": [f"{max_points * fraction:.2f}" for fraction in fractions],
        "a_(percentage)": [f"{fraction:.2%}" for fraction in fractions],
    }
    headings = {"a_(real)": "A (Real)", "a_(percentage)": "A (Percentage)"}
    (column,) = read_gradebook_columns(Sheet("file.csv", headings, pl.DataFrame(cells).with_row_index(ROW_NUMBER), ","))
    if not fractional_part:
        assert column.max == max_points if max(fractions) > 0.5 else column.max in (None, max_points)
    elif max(fractions) > 0.5:
        assert column.max is None
