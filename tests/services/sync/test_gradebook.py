from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from forewarn.cli.main import main
from forewarn.db.courses import gradebooks
from forewarn.services.sync.gradebook_sites import pull_due_gradebooks
from tests.support.console import RUNNING_COURSE_SETTINGS
from tests.support.grade_services import GRADE_ITEMS_FUNCTION, TOKEN, FakeCanvas, FakeMoodle
from tests.support.gradebooks import SAMPLE_ROSTER, SAMPLE_SCORES, SAMPLE_SITE_URL, SAMPLES_DIRECTORY
from tests.support.lms import sqlite_only
from tests.support.servers import serve_wsgi_app

DUE, LATER, SUBMITTED = "2027-02-10T23:59:59Z", "2027-02-15T23:59:59Z", "2027-02-09T10:00:00Z"


def connect_gradebook(site, token=TOKEN):
    return CliRunner().invoke(main, ["gradebook", "connect", site], input=f"{token}\n", catch_exceptions=False)


def pull_gradebook(course, fails=False):
    return course.forewarn("gradebook", "pull", "--course", "stat101", fails=fails).stderr


@pytest.fixture
def moodle(course):
    lms = FakeMoodle()
    with serve_wsgi_app(lms.app) as lms.site:
        lms.links = {"activities": [f"{lms.site}/course/view.php?id=2"], "account_homes": [lms.site]}
        course.create_test_course(RUNNING_COURSE_SETTINGS | lms.links, roster=SAMPLE_ROSTER)
        connect_gradebook(lms.site)
        yield lms


@pytest.fixture
def canvas(course):
    def build_submission(user, assignment, **fields):
        return {"user_id": user, "assignment_id": assignment, "cached_due_date": DUE, "posted_at": None, **fields}

    graded_fields = {"graded_at": "2027-02-11T09:00:00Z", "posted_at": "2027-02-12T09:00:00Z"}
    lms = FakeCanvas(
        users=[{"id": 100 + number, "sis_user_id": key} for number, key in enumerate("abcdef")],
        assignments=[
            {"id": 1, "name": "Essay", "points_possible": 20, "due_at": DUE},
            {"id": 2, "name": "Draft", "points_possible": 5, "due_at": DUE, "published": False},
            {"id": 3, "name": "Survey", "points_possible": None, "grading_type": "not_graded", "due_at": DUE},
        ],
        submissions=[
            build_submission(100, 1, submitted_at=SUBMITTED, score=15, **graded_fields),
            build_submission(
                101, 1, submitted_at=SUBMITTED, score=3, graded_at=graded_fields["graded_at"]
            ),  # not posted
            build_submission(102, 1, excused=True, **graded_fields),
            build_submission(103, 1, score=0, missing=True, **graded_fields),
            build_submission(104, 1, cached_due_date=LATER),
            build_submission(105, 1),
            build_submission(999, 1, score=20, **graded_fields),  # the test student
        ],
    )
    with serve_wsgi_app(lms.app) as lms.site:
        course.create_test_course({"activities": [f"{lms.site}/courses/5"]}, roster="learner\n" + "\n".join("abcdef"))
        connect_gradebook(f"{lms.site}/courses/5/gradebook")
        yield lms


def export_work_rows(course):
    """Omit the rows that hold only the LMS's verdict, which a pull stores for every student and assessment."""
    return [row for row in course.export_score_rows() if row[2]]


def test_moodle_pull_excludes_totals_and_is_idempotent(course, moodle):
    report = pull_gradebook(course)
    assert "5 marks in 4 assessments; 3 of 4 students matched" in report
    assert "mod_assign_get_assignments" in report
    first = course.export_datasets()
    pull_gradebook(course)
    assert (export_work_rows(course), course.export_datasets()) == (SAMPLE_SCORES, first)
    assert "3 of 4" in course.forewarn("gradebook", "list").stdout


@sqlite_only
def test_a_pull_does_not_recreate_an_erased_student(course, moodle):
    pull_gradebook(course)
    course.forewarn("student", "erase", "6", "--yes")
    assert "2 of 4 students matched" in pull_gradebook(course)
    assert export_work_rows(course) == SAMPLE_SCORES[-1:]


@sqlite_only
def test_moodle_pull_handles_due_dates_submissions_extensions_and_hidden_scores(course, moodle):
    day = 1798848000  # 2027-01-02
    moodle.responses_by_function |= {
        "mod_assign_get_assignments": {"courses": [{"assignments": [{"id": 1, "cmid": 1, "duedate": day}]}]},
        "mod_assign_get_submissions": {"assignments": [{"submissions": [{"userid": 6, "timemodified": day - 60}]}]},
        "mod_assign_get_user_flags": {"assignments": [{"userflags": [{"userid": 7, "extensionduedate": day + 86400}]}]},
        "mod_quiz_get_quizzes_by_courses": {"quizzes": [{"id": 1, "coursemodule": 6, "timeclose": 0}]},
    }
    moodle.get_grade_item(6, "Essay 1")["gradeishidden"] = True
    pull_gradebook(course)
    assert [score_row for score_row in course.export_score_rows("submitted", "due") if score_row[1] == "Essay 1"] == [
        ("6", "Essay 1", "ungraded", "2027-01-01T23:59", ""),
        ("7", "Essay 1", "", "", "2027-01-03T00:00"),
        ("8", "Essay 1", "", "", ""),
    ]
    assert {title: due[:10] for title, due in course.export_dataset_rows("assessments", "title", "due") if due} == {
        "Essay 1": "2027-01-02"
    }
    expected_datasets, moodle.responses_by_function = (
        course.export_datasets(),
        {GRADE_ITEMS_FUNCTION: moodle.responses_by_function[GRADE_ITEMS_FUNCTION]},
    )
    pull_gradebook(course)
    assert course.export_datasets() == expected_datasets  # unchanged, although the token can no longer read the dates


@pytest.mark.parametrize("assessment_rows", ["", 'e,Essay 1\nm,"Midterm, paper"'])
def test_a_score_from_statements_web_service_and_file_counts_once(course, moodle, assessment_rows):
    course.create_test_course(
        RUNNING_COURSE_SETTINGS | moodle.links, assessments="assessment,title\n" + assessment_rows
    )
    statements_path = course.directory / "said.json"
    statements_path.write_text(
        (SAMPLES_DIRECTORY / "statements.json").read_text().replace("\\/", "/").replace(SAMPLE_SITE_URL, moodle.site)
    )
    course.forewarn("import", "statements", statements_path, "--source", "moodle")
    from_statements = export_work_rows(course)
    assert {SAMPLE_SCORES[0], SAMPLE_SCORES[3]} <= set(from_statements)
    course.run_import("gradebook", SAMPLES_DIRECTORY / "gradebook-with-feedback.csv", "--graded", "2026-12-20")
    pull_gradebook(course)
    assert export_work_rows(course) == sorted([*from_statements, SAMPLE_SCORES[1], SAMPLE_SCORES[2], SAMPLE_SCORES[4]])
    datasets = course.export_datasets()
    assert len(datasets["assessments"]) == 4
    course.forewarn("import", "course", course.directory / "out")
    assert course.export_datasets() == datasets


@sqlite_only
def test_a_changed_score_is_replaced_and_an_unenrolled_students_scores_are_kept(course, moodle):
    pull_gradebook(course)
    moodle.get_grade_item(6, "Own")["graderaw"] = 2
    grades = moodle.responses_by_function[GRADE_ITEMS_FUNCTION]
    grades["usergrades"] = [user_grades for user_grades in grades["usergrades"] if user_grades["userid"] != 7]
    pull_gradebook(course)
    assert export_work_rows(course) == [*SAMPLE_SCORES[:2], ("6", "Own", "2/10"), *SAMPLE_SCORES[3:]]


@sqlite_only
@pytest.mark.parametrize(
    ("response", "message"),
    [
        ({"exception": "x", "errorcode": "invalidtoken"}, "give Forewarn a new token"),
        ({"exception": "x", "errorcode": "accessexception"}, "add that function"),
        ({"usergrades": []}, "nothing was changed"),
        ({"usergrades": [{"userid": 6, "gradeitems": []}]}, "nothing was removed"),
        ({"usergrades": [{"userid": 6, "gradeitems": [{"id": 1, "itemtype": "manual"}]}]}, "Show range"),
        ("<html>", "something other than"),
    ],
)
def test_a_failed_pull_removes_nothing(course, moodle, response, message):
    pull_gradebook(course)
    moodle.responses_by_function[GRADE_ITEMS_FUNCTION] = response
    assert message in pull_gradebook(course, fails=True)
    assert message in course.forewarn("gradebook", "list").stdout
    assert export_work_rows(course) == SAMPLE_SCORES


def test_the_scheduler_pulls_running_courses_once_a_night_despite_a_failing_one(course, moodle, settings, database):
    course.create_test_course(RUNNING_COURSE_SETTINGS | moodle.links | {"key": "no-roster"}, roster="learner\n")
    course.create_test_course(
        moodle.links | {"key": "past", "start": "2020-01-01", "end": "2020-05-01"}, roster=SAMPLE_ROSTER
    )
    for _ in range(2):
        pull_due_gradebooks(settings, database)
    assert (moodle.calls.count(GRADE_ITEMS_FUNCTION), export_work_rows(course)) == (2, SAMPLE_SCORES)
    with database.begin_read() as connection:
        succeeded, failed = sorted(gradebooks.load_gradebook_pulls(connection).values())
    assert (succeeded.error, "import the roster first" in failed.error) == (None, True)
    assert datetime.now(UTC) < succeeded.due_at < datetime.now(UTC) + timedelta(hours=26)


@sqlite_only
def test_an_unexpected_error_is_shown_and_logged(course, moodle, settings, database, caplog, monkeypatch):
    monkeypatch.setattr("forewarn.services.sync.gradebook.save_course_updates", lambda *_: 1 / 0)
    pull_due_gradebooks(settings, database)
    assert "ZeroDivisionError: see the server's log" in course.forewarn("gradebook", "list").stdout
    assert "Traceback" in caplog.text


def test_a_token_is_stored_encrypted_and_requires_a_secure_url(course, moodle, database):
    with database.begin_read() as connection:
        assert TOKEN not in gradebooks.load_encrypted_tokens(connection)[moodle.site]
    assert "not encrypted" in connect_gradebook("http://lms.example").stderr
    assert "not a token" in connect_gradebook(moodle.site, "").stderr
    course.forewarn("gradebook", "disconnect", moodle.site)
    assert "gradebook connect" in pull_gradebook(course, fails=True)


def test_canvas_pull_distinguishes_submission_states_across_pages(course, canvas):
    pull_gradebook(course)
    assert course.export_score_rows("submitted", "graded", "due") == [
        ("a", "Essay", "15/20", SUBMITTED[:16], "2027-02-12T09:00", ""),
        ("b", "Essay", "ungraded", SUBMITTED[:16], "", ""),
        ("c", "Essay", "excused", "", "", ""),
        ("d", "Essay", "0/20", "", "2027-02-12T09:00", ""),
        ("e", "Essay", "", "", "", LATER[:16]),
        ("f", "Essay", "", "", "", ""),
    ]
    assert course.export_dataset_rows("assessments", "assessment") == [(f"{canvas.site}/courses/5/assignments/1",)]


@sqlite_only
def test_a_resubmission_does_not_make_the_first_late_and_unassigned_work_is_not_missed(course, canvas):
    pull_gradebook(course)
    canvas.lists["submissions"][1]["submitted_at"] = LATER
    canvas.lists["assignments"][0]["only_visible_to_overrides"] = True
    del canvas.lists["submissions"][5]
    for _ in range(2):
        pull_gradebook(course)
        assert [score_row[2:] for score_row in course.export_score_rows("submitted") if score_row[0] in "bf"] == [
            ("ungraded", SUBMITTED[:16]),
            ("ungraded", LATER[:16]),
            ("", ""),
        ]
        assert ("f", "false") in course.export_dataset_rows("scores", "learner", "is_assigned")


@sqlite_only
def test_a_canvas_page_error_or_invalid_next_link_changes_nothing(course, canvas, monkeypatch):
    monkeypatch.setattr("forewarn.integrations.canvas.client.RETRY_DELAYS_SECONDS", (0, 0))
    pull_gradebook(course)
    before, other_canvas = course.export_datasets(), FakeCanvas(**canvas.lists)
    canvas.failing_page = ("students/submissions", 2)
    assert "rate limit" in pull_gradebook(course, fails=True)
    with serve_wsgi_app(other_canvas.app) as other_url:
        canvas.next_link = f"{other_url}/api/v1/courses/5/users?page=1"
        assert "next page of users is not at" in pull_gradebook(course, fails=True)
    canvas.next_link = f"{canvas.site}/api/v1/courses/5/users?page=1"
    assert "does not terminate" in pull_gradebook(course, fails=True)
    connect_gradebook(canvas.site, "an-old-token")
    assert "check that the token" in pull_gradebook(course, fails=True)
    assert (other_canvas.requests, course.export_datasets()) == (0, before)
