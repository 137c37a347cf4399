"""A course that continues an earlier one takes its choices, through the test LMS, the job and the panel."""

from datetime import date

import pytest
from msgspec.structs import replace

from forewarn.course import Adjustment, Course, Target
from forewarn.db.courses.catalog import save_course
from forewarn.db.outreach.staff_members import load_custom_templates, save_template
from forewarn.demo.lms import Person
from forewarn.demo.lms.coursework import Assessment, Submission
from forewarn.services.courses.assessments import adjust_assessments, list_assessments
from forewarn.services.courses.recognition import normalize_title
from forewarn.services.jobs.registry import JOBS
from forewarn.study_settings import ReadingTest, StudySettings
from tests.support.console import extract_main_text
from tests.support.followed_site import STUDENTS, FollowedSite, get_relative_time
from tests.support.lms import TEACHER, run_lms, sqlite_only

TITLES = ("Essay", "Lab report", "Practice", "Survey", "Exam")
TEMPLATE = {"topic": "general", "language": "en", "subject": "Hello from Grace", "body": "Hello {name}"}


def add_assessments(course, titles):
    for title in titles:
        assessment = Assessment(int(course.id) * 100 + len(course.assessments), title, due=get_relative_time(-3))
        assessment.submissions["11"] = Submission(get_relative_time(-4), 50, get_relative_time(-2))
        course.assessments.append(assessment)


def load_keys(followed, course_id):
    _, configs = list_assessments(followed.database, followed.get_course(course_id).settings.key)
    return {config.name: key for key, config in configs.items()}


def run_jobs(followed):
    followed.sync_courses()
    next(job for job in JOBS if job.name == "next term").periodic(followed.settings, followed.database)


def add_next_course(followed, title="Statistics (Spring)", titles=TITLES, teacher=TEACHER, **fields):
    course = followed.site.add_course("3", [teacher, *STUDENTS], title, start=get_relative_time(-7), **fields)
    add_assessments(course, titles)
    run_jobs(followed)
    return course


@pytest.fixture
def followed(request, app, database):
    """Course 2 began in an earlier term, and its staff made a choice of each kind."""
    with run_lms(app, getattr(request, "param", "moodle")) as site:
        add_assessments(
            site.add_course("2", [TEACHER, *STUDENTS], "Statistics - Fall", start=get_relative_time(-120)), TITLES
        )
        followed = FollowedSite(app, site)
        followed.sync_courses()
        course, keys = followed.get_course("2"), load_keys(followed, "2")
        adjustments = (
            Adjustment(keys["Essay"], weight=7, due=get_relative_time(-50)),
            Adjustment(keys["Practice"], optional=True),
            Adjustment(keys["Survey"], counted=False),
            Adjustment(keys["Exam"], weight=30, title="Final"),
        )
        studies = StudySettings(
            bands=(50, 100), reading=(ReadingTest(keys["Exam"], mark=45, start=get_relative_time(-9)),)
        )
        choices = {"pass_mark": 60, "expected_failure_rate": 25, "target": Target(keys["Exam"], 55), "studies": studies}
        database.run_write(save_course, replace(course.settings, adjustments=adjustments, **choices))
        with database.begin_write() as connection:
            save_template(connection, course_id=course.id, **TEMPLATE)
        yield followed


@pytest.mark.parametrize("followed", ["canvas"], indirect=True)
def test_choices_apply_as_assessments_appear_and_keep_this_terms_edits(followed, database):
    lms_course = add_next_course(followed, titles=TITLES[:1], source_id="2")
    course, keys = followed.get_course("3"), load_keys(followed, "3")
    assert (course.settings.series, course.settings.pass_mark, course.settings.expected_failure_rate) == (
        "canvas-2",
        60,
        25,
    )
    assert (course.settings.adjustments, course.settings.target) == ((Adjustment(keys["Essay"], weight=7),), None)
    assert database.run_read(load_custom_templates, course.id, "en") == {
        "general": ("Hello from Grace", "Hello {name}")
    }
    database.run_write(save_course, replace(course.settings, pass_mark=40, adjustments=()))
    add_assessments(lms_course, TITLES[1:])
    followed.sync_courses()
    keys = load_keys(followed, "3")
    adjust_assessments(database, "canvas-3", {keys["Exam"]: {"weight": 12}})
    run_jobs(followed)
    settings = followed.get_course("3").settings
    assert (settings.pass_mark, settings.target) == (40, Target(keys["Exam"], 55))
    assert settings.studies == StudySettings(bands=(50, 100), reading=(ReadingTest(keys["Exam"], mark=45),))
    assert set(settings.adjustments) == {
        Adjustment(keys["Practice"], optional=True),
        Adjustment(keys["Survey"], counted=False),
        Adjustment(keys["Exam"], weight=12),
    }
    assert followed.lms.request_counts["canvas.list_content_migrations"] == 1


@sqlite_only
def test_a_guess_is_shown_as_one_and_undo_keeps_later_edits(followed, database):
    add_next_course(followed)
    panel, http = followed.open_course("3", TEACHER), followed.site.http
    assert "This looks like the next term of Statistics - Fall" in extract_main_text(panel)
    url = panel.url + "settings/course/last-term"
    text = extract_main_text(http.get(url))
    assert all(line in text for line in ("Pass mark: 60%", "Practice is optional.", "Survey is not counted."))
    course = followed.get_course("3")
    database.run_write(save_course, replace(course.settings, pass_mark=50))
    assert "Nothing is taken from that course." in http.post(url).text
    run_jobs(followed)
    defaults = {"expected_failure_rate": None, "target": None, "adjustments": (), "studies": StudySettings()}
    assert followed.get_course("3").settings == replace(course.settings, series="moodle-3", pass_mark=50, **defaults)
    assert database.run_read(load_custom_templates, course.id, "en") == {}
    http.post(url, {"restore": "1"})
    assert followed.get_course("3").settings == replace(course.settings, pass_mark=50)


@sqlite_only
def test_a_moodle_launch_reveals_a_copy_that_has_another_title(followed):
    add_next_course(followed, "Data Analysis", source_id="2")
    assert followed.get_course("3").settings.pass_mark == 40
    followed.site.launch("3", TEACHER)
    run_jobs(followed)
    assert "This course continues Statistics - Fall" in extract_main_text(followed.site.launch("3", TEACHER))


@sqlite_only
@pytest.mark.parametrize(
    "fields",
    [
        {"title": "Statistics II"},
        {"titles": ("Essay", "Poster", "Viva", "Portfolio")},
        {"title": "Biology", "titles": ("Dissection",), "source_id": "2"},
        {"teacher": Person("9007", "Another Teacher", "instructor"), "source_id": "2"},
    ],
)
def test_one_sign_or_another_teachers_course_is_not_continued(followed, fields):
    add_next_course(followed, **fields)
    followed.site.launch("3", fields.get("teacher", TEACHER))
    run_jobs(followed)
    settings = followed.get_course("3").settings
    assert (settings.series, settings.pass_mark, settings.adjustments) == ("moodle-3", 40, ())


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Statistics 101 (Spring 2027)", "statistics 101"),
        ("Statistics 101 2026/27, Semester 2 copy 1", "statistics 101"),
        ("MATH 2010", "math 2010"),
        ("C++ 2", "c++ 2"),
        ("統計学 2027年度 前期", "統計学"),
    ],
)
def test_a_title_loses_only_its_term(title, expected):
    assert normalize_title(Course(key="k", title=title, start=date(2027, 2, 1), end=date(2027, 6, 1))) == expected
