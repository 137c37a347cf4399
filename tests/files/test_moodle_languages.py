import csv
import io
from datetime import UTC, date, datetime, timedelta
from itertools import count
from unicodedata import normalize

import polars as pl
import pytest
from babel.dates import format_datetime

from forewarn.course import Course
from forewarn.files.datetimes import DateHints, parse_datetime_columns
from forewarn.files.moodle_log_translation import translate_log
from forewarn.files.sheet import ROW_NUMBER, Sheet
from tests.support.courses import LMS_URL
from tests.support.gradebooks import SAMPLES_DIRECTORY
from tests.support.lms import sqlite_only

pytestmark = sqlite_only

PACKS = ("en", "es", "es_mx", "pt", "pt_br", "fr", "de", "ja")
ESSAY, QUIZ = f"{LMS_URL}/mod/assign/view.php?id=13", f"{LMS_URL}/mod/quiz/view.php?id=19"
EXPECTED_EVENTS = [
    ("2027-01-06T07:07:26+00:00", "START", QUIZ, "quiz"),
    ("2027-01-06T07:07:26+00:00", "SUBMIT", QUIZ, "quiz"),
    ("2027-01-07T09:25:00+00:00", "VIEW", "", "navigation"),
    ("2027-01-07T17:00:00+00:00", "AN_ONLINE_TEXT_HAS_BEEN_UPLOADED", ESSAY, "homework"),
    ("2027-01-07T17:00:00+00:00", "SUBMISSION_CREATED", ESSAY, "homework"),
    ("2027-01-07T17:00:00+00:00", "SUBMIT", ESSAY, "homework"),
]
GRADED = ("--graded", "2027-01-01")


def read_sample(pack, kind):
    return (SAMPLES_DIRECTORY.parent / "moodle-languages" / f"{pack}-{kind}.csv").read_text(encoding="utf-8")


def read_rows(pack, kind):
    return list(csv.reader(io.StringIO(read_sample(pack, kind))))


def format_rows(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def list_events(course):
    rows = course.export_dataset_rows("events", "time", "action", "item", "kind")
    return [row for row in rows if row[1] != "MOODLE_ENROLMENT"]


@pytest.fixture(autouse=True)
def create_course(course):
    settings = {"start": "2026-11-02", "end": "2027-02-19", "timezone": "UTC"}
    course.create_test_course(settings, roster="learner,email\n3,s01@example.com\n4,s02@example.com\n")


@pytest.mark.parametrize("pack", PACKS)
def test_exports_give_the_same_records_in_each_language(course, pack):
    course.run_import("roster", read_sample(pack, "participants"))
    course.run_import("log", read_sample(pack, "log"))
    report = course.run_import("gradebook", read_sample(pack, "gradebook"), *GRADED)
    course.run_import("outcomes", read_sample(pack, "gradebook"))
    assert course.export_dataset_rows("roster", "name", "section")[0] == ("Ada Abara", "Group A | Team 1")
    assert list_events(course) == EXPECTED_EVENTS
    assert "Left out 2 columns: Labs total (a total); Course total (a total)." in report
    assert [row[1:] for row in course.export_score_rows() if row[0] == "3"] == [
        ("Essay 1", "91/100"),
        ("Final paper", "ungraded"),
        ("Participation", "9/10"),
        ("Quiz 1", "90/100"),
        ("Quiz 5", "ungraded"),
    ]
    assert course.export_dataset_rows("outcomes", "learner", "grade") == [("3", "81.05"), ("4", "81.21")]


@pytest.mark.parametrize("pack", ["es", "fr", "de", "ja"])
def test_a_log_with_english_headings_is_read_in_the_language_of_its_events(course, pack):
    course.run_import("log", format_rows(read_rows("en", "log")[:1] + read_rows(pack, "log")[1:]))
    assert list_events(course) == EXPECTED_EVENTS


def test_a_log_with_decomposed_accents_is_read(course):
    course.run_import("log", normalize("NFD", read_sample("fr", "log")))
    assert list_events(course) == EXPECTED_EVENTS


def test_descriptions_decide_the_events_whose_names_a_site_has_customised(course):
    header, *rows = read_rows("fr", "log")
    course.run_import("log", format_rows([header, *([*row[:5], "Autre nom", *row[6:]] for row in rows)]))
    assert [row[1] for row in list_events(course)] == ["START", "SUBMIT", "VIEW", "AUTRE_NOM", "AUTRE_NOM", "SUBMIT"]


@pytest.mark.parametrize(
    ("pack", "name"), [("es", "Tia como Ada"), ("fr", "Tia en tant que Ada"), ("ja", "Tia - 代替ログイン: Ada")]
)
def test_staff_logged_in_as_a_student_are_not_activity(course, pack, name):
    header, *rows = read_rows(pack, "log")
    rows = [[row[0], name if "viewed the course" in row[6] else row[1], *row[2:]] for row in rows]
    course.run_import("log", format_rows([header, *rows]))
    assert list_events(course) == [row for row in EXPECTED_EVENTS if row[1] != "VIEW"]


def test_an_unsupported_language_is_rejected_by_name(course):
    files = [("roster", "participants"), ("log", "log"), ("gradebook", "gradebook"), ("outcomes", "gradebook")]
    contents = [(kind, read_sample("it", sample)) for kind, sample in files]
    contents.append(("log", format_rows(read_rows("en", "log")[:1] + read_rows("it", "log")[1:])))
    contents.append(("gradebook", "Email address,Tasca (Real),Total del curs (Real)\ns01@example.com,1,1\n"))
    for kind, content in contents:
        language = "Catalan" if "Tasca" in content else "Italian"
        assert f"is in {language}, which Forewarn cannot read" in course.run_import(kind, content, fails=True)


def test_an_unrecognised_language_is_rejected_with_the_supported_ones(course):
    header, *rows = read_rows("en", "log")
    renamed = [[*row[:5], f"Zdarzenie {index}", *row[6:]] for index, row in zip(count(), rows)]
    assert "language of the event 'Zdarzenie 0'" in course.run_import(
        "log", format_rows([header, *renamed]), fails=True
    )
    message = course.run_import("log", format_rows([[f"Pole {index}" for index in range(9)], *rows]), fails=True)
    assert "must be in English, French, German, Japanese, Portuguese or Spanish" in message


@pytest.mark.parametrize("name", ["Ensayo", "Tarea:Ensayo", "Tarea: Ensayo (Real)", "Assignment: Ensayo"])
def test_options_name_a_column_in_either_language_and_decimal_commas_are_read(course, name):
    content = "Nombre;Dirección de correo;Tarea:Ensayo (Real);Total Tareas (Real)\nAda;s01@example.com;15,50;15,50\n"
    course.run_import("gradebook", content, *GRADED, "--max", f"{name}=20")
    assert course.export_score_rows() == [("3", "Ensayo", "15.5/20")]


def test_an_english_gradebook_keeps_items_that_look_like_translations(course):
    content = "Email address,Test: Week 1 (Real),Total recall (Real)\ns01@example.com,5,6\n"
    course.run_import("gradebook", content, *GRADED, "--max", "Test: Week 1=10", "--max", "Total recall=10")
    assert course.export_score_rows() == [("3", "Test: Week 1", "5/10"), ("3", "Total recall", "6/10")]


@pytest.mark.parametrize(
    ("language_name", "locale", "pattern"),
    [
        ("Spanish", "es", "d/MM/yy, HH:mm"),
        ("Portuguese", "pt", "d/MM/yy 'às' HH:mm"),
        ("French", "fr", "d MMM yy, HH:mm"),
        ("German", "de", "d. MMMM yyyy, HH:mm:ss"),
        ("German", "de", "d.MM.yyyy HH:mm"),
        ("Japanese", "ja", "yy/MM/d HH:mm:ss"),
        ("Japanese", "ja", "yy年 MM月 d日 HH:mm"),
        ("Japanese", "ja", "d/MM/yy, HH:mm:ss"),
    ],
)
def test_ambiguous_days_of_every_month_are_read_without_an_option(language_name, locale, pattern):
    times = [datetime(2026, month, 3, 9, 5, tzinfo=UTC) + timedelta(days=month % 4) for month in range(1, 13)]
    texts = pl.DataFrame({"time": [format_datetime(time, pattern, locale=locale) for time in times]})
    columns = dict.fromkeys(("event_name", "description", "event_context", "user_full_name"), pl.lit("x"))
    rows = texts.with_columns(**columns).with_row_index(ROW_NUMBER)
    sheet, order = translate_log(Sheet("log.csv", {"time": "Time"}, rows, ",", language_name=language_name))
    settings = Course(key="c", start=date(2026, 1, 1), end=date(2026, 12, 31))
    assert parse_datetime_columns(sheet, ["time"], settings, DateHints(order))[0].to_list() == times
