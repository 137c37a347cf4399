import random
from collections import Counter

import pytest
from flask import Flask, request

from forewarn.files import csv_rows
from forewarn.services.imports import site_log
from forewarn.services.sync.connections import connect_site
from forewarn.settings import load_settings
from tests.support.courses import LMS_URL, export_course_rows, write_course
from tests.support.lms import sqlite_only
from tests.support.servers import serve_wsgi_app
from tests.support.site_logs import SiteLogBuilder, create_site_courses

COHORT = (11, 12, 13)


@pytest.fixture
def log():
    return SiteLogBuilder()


@pytest.fixture
def import_log(forewarn, tmp_path, log):
    def run_command(*options, fails=False):
        (path := tmp_path / "site.csv").write_text(log.format_csv())
        return forewarn("import", "site-log", path, *options, fails=fails).output

    return run_command


@pytest.fixture
def list_submissions(forewarn, tmp_path):
    def export_submissions(course_id):
        scores = export_course_rows(forewarn, tmp_path / "out", f"c{course_id}")["scores"]
        return sorted((int(row["learner"]), int(row["assessment"].rpartition("=")[2])) for row in scores)

    return export_submissions


def test_each_course_gets_its_own_rows_as_a_reversible_import(forewarn, tmp_path, log, import_log, list_submissions):
    create_site_courses(forewarn, tmp_path, {7: COHORT, 8: COHORT, 9: COHORT})
    for course_id in (7, 8, 99):
        log.visit_quiz(COHORT, course_id, course_id * 10)
    assert "Nothing was changed" in import_log("--dry-run")
    assert list_submissions(7) == []
    report = import_log()
    for expected in (
        "12 rows of 2 courses",
        "not in Forewarn: 6 (course 99: 6)",
        "such as logins: 9",
        "no rows in the log: c9",
        "import undo 4-5`",
    ):
        assert expected in report
    assert [list_submissions(7), list_submissions(8)] == [[(user, module) for user in COHORT] for module in (70, 80)]
    assert import_log().count("No difference") == 2
    assert "There is no import 8" in forewarn("import", "undo", "4-8", fails=True).output
    assert "nor a range" in forewarn("import", "undo", "5-4", fails=True).output
    forewarn("import", "undo", "4-5", "6")
    assert (list_submissions(7), len(list_submissions(8))) == ([], 3)


@sqlite_only
def test_an_activity_whose_course_is_uncertain_counts_for_none(forewarn, tmp_path, log, import_log, list_submissions):
    create_site_courses(forewarn, tmp_path, {7: COHORT, 8: COHORT})
    log.visit_quiz(COHORT, 7, 70)
    log.visit_quiz(COHORT, None, 80)  # the log never shows course 8, but its roster has the same students
    log.visit_quiz(COHORT[:1], 7, 81)  # one student, who had two tabs open
    assert "whose course is not certain: 4 (Quiz: Quiz 1: 4)" in import_log()
    assert list_submissions(7) == [(user, 70) for user in COHORT]


@sqlite_only
def test_a_known_assessment_outranks_the_navigation(forewarn, tmp_path, log, import_log, list_submissions):
    create_site_courses(forewarn, tmp_path, {7: COHORT, 8: COHORT})
    (tmp_path / "c8" / "assessments.csv").write_text(f"assessment\n{LMS_URL}/mod/quiz/view.php?id=80\n")
    forewarn("import", "course", tmp_path / "c8")
    log.visit_quiz(COHORT, 7, 80)
    import_log()
    assert (list_submissions(7), len(list_submissions(8))) == ([], 3)


@sqlite_only
def test_a_connected_site_lists_each_course_s_activities(
    forewarn, database, tmp_path, log, import_log, list_submissions
):
    moodle = Flask(__name__)

    @moodle.post("/webservice/rest/server.php")
    def answer_call():
        if request.form["wsfunction"] != "core_course_get_contents":
            return '{"exception": "webservice_access_exception", "errorcode": "accessexception"}'
        return [{"id": 1, "modules": [{"id": int(request.form["courseid"]) * 10}]}]

    log.visit_quiz(COHORT, 7, 80)
    log.visit_quiz(COHORT, 7, 990)  # not in course 7's list
    with serve_wsgi_app(moodle) as url:
        create_site_courses(forewarn, tmp_path, {7: COHORT, 8: COHORT}, url)
        connect_site(load_settings(), database, url, "0123456789abcdef", "moodle")
        assert "whose course is not certain: 3" in import_log()
    assert (list_submissions(7), list_submissions(8)) == ([], [(user, 80) for user in COHORT])
    assert "The site did not list its courses' activities" in import_log("--dry-run")


@sqlite_only
def test_random_visits_across_batches_never_reach_another_course(
    forewarn, tmp_path, monkeypatch, log, import_log, list_submissions
):
    monkeypatch.setattr(csv_rows, "_BATCH_ROWS", 100)
    generator = random.Random(1)
    rosters = {course_id: generator.sample(range(11, 26), 10) for course_id in (6, 7, 8, 99)}
    create_site_courses(forewarn, tmp_path, {course_id: rosters[course_id] for course_id in (6, 7, 8)})
    expected = {course_id: Counter() for course_id in rosters}
    for _ in range(600):
        course_id = generator.choice([*rosters])
        user, module_id = generator.choice(rosters[course_id]), course_id * 10 + generator.randrange(3)
        other_id = generator.choice([other for other, users in rosters.items() if user in users])
        log.visit_quiz([user], generator.choices([course_id, None, other_id], [75, 22, 3])[0], module_id)
        expected[course_id][user, module_id] += 1
    import_log()
    for course_id in (6, 7, 8):
        actual = Counter(list_submissions(course_id))
        assert actual <= expected[course_id]
        assert actual.total() > expected[course_id].total() / 2


@sqlite_only
def test_a_course_that_cannot_be_imported_is_named_and_delays_no_other(
    forewarn, tmp_path, monkeypatch, log, import_log, list_submissions
):
    monkeypatch.setattr(site_log, "MAX_COURSE_ROW_COUNT", 6)
    create_site_courses(forewarn, tmp_path, {7: (), 8: COHORT, 9: COHORT})
    for course_id in (7, 8, 9, 9):
        log.visit_quiz(COHORT, course_id, course_id * 10)
    report = import_log()
    assert "Left out. Nobody in the log matches the roster of c7" in report
    assert "Left out. It has over 6 rows" in report
    assert len(list_submissions(8)) == 3


@sqlite_only
def test_ambiguous_or_invalid_input_is_rejected_and_changes_nothing(
    forewarn, tmp_path, log, import_log, list_submissions
):
    assert "No course has a Moodle course page" in import_log(fails=True)
    create_site_courses(forewarn, tmp_path, {7: COHORT})
    assert "only a header" in import_log(fails=True)
    log.visit_quiz(COHORT, 99, 990)
    assert "no activity of any course's students" in import_log(fails=True)
    log.visit_quiz(COHORT, 7, 70)
    create_site_courses(forewarn, tmp_path, {8: COHORT}, timezone="Asia/Tokyo")
    assert "pass --timezone" in import_log(fails=True)
    other_site = {"key": "other", "activities": ["https://other.example/course/view.php?id=7"]}
    forewarn("import", "course", write_course(tmp_path / "other", other_site))
    assert "pass --site" in import_log(fails=True)
    log.rows.insert(0, ("soon", *log.rows[0][1:]))
    options = ("--site", LMS_URL, "--timezone", "UTC")
    assert "row 20, column Time: 'soon' is not a date" in import_log(*options, fails=True)
    assert list_submissions(7) == []
    del log.rows[0]
    assert "6 rows of 1 course" in import_log(*options)
