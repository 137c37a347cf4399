"""A finished course's totals in the test LMS become its outcomes, through the panel and the console."""

import random

import polars as pl
import pytest

from forewarn.course import Course
from forewarn.db.courses.records import load_part
from forewarn.demo.lms import Person
from forewarn.demo.lms.coursework import Assessment, Submission
from forewarn.records import conform_to_schema
from forewarn.services.imports.final_grade_rules import decide_outcomes
from tests.support.console import ConsoleClient, extract_main_text, parse_html
from tests.support.followed_site import STUDENTS, FollowedSite, get_relative_time
from tests.support.lms import TEACHER, run_lms, sqlite_only

MISSING, UNGRADED, EXCUSED = "missing", "ungraded", "excused"
SCORES = {
    "11": (80, 70, 60),
    "12": (30, 20, 10),
    "13": (90, MISSING, MISSING),  # the LMS's total is 90
    "14": (90, 90, MISSING),
    "15": (MISSING, MISSING, MISSING),
    "16": (30, 30, UNGRADED),
    "17": (55, 55, MISSING),  # 37 with a zero, which is too near the pass mark for estimated weights
    "18": (45, 45, EXCUSED),
}
EXPECTED_GRADES = {"11": 70, "12": 20, "13": 30, "14": 90, "15": 0, "18": 45}


def add_graded_course(site, course_id):
    course = site.add_course(course_id, [TEACHER, *STUDENTS], f"Course {course_id}", start=get_relative_time(-90))
    for index in range(3):
        assessment = Assessment(int(course_id) * 10 + index, f"Essay {index}", due=get_relative_time(-20))
        for key, score in ((key, scores[index]) for key, scores in SCORES.items()):
            if score == EXCUSED:
                assessment.submissions[key] = Submission(score=0, is_excused=True)
            elif score != MISSING:
                graded = () if score == UNGRADED else (score, get_relative_time(-15))
                assessment.submissions[key] = Submission(get_relative_time(-21), *graded)
        course.assessments.append(assessment)


def end_courses(followed, forewarn):
    for course in followed.lms.courses:
        forewarn("course", "set", f"{followed.lms.kind}-{course.id}", "--end", get_relative_time(-2).date().isoformat())
    followed.sync_courses()


def load_grades(followed, course_id="2"):
    rows = followed.database.run_read(load_part, followed.get_course(course_id), "outcomes")
    return dict(rows.select("learner", "grade").rows())


@pytest.fixture
def followed(request, app):
    with run_lms(app, getattr(request, "param", "moodle")) as site:
        add_graded_course(site, "2")
        followed = FollowedSite(app, site)
        followed.sync_courses()
        yield followed


@pytest.mark.parametrize("followed", ["moodle", "canvas"], indirect=True)
def test_an_instructor_previews_imports_and_undoes_the_final_grades(followed, forewarn):
    http, url = followed.site.http, followed.open_course("2", TEACHER).url
    page_url = url + "settings/course/final-grades"
    assert http.post(page_url).status_code == 422
    end_courses(followed, forewarn)
    assert "Review the final grades" in http.get(url).text
    text = extract_main_text(http.get(page_url))
    assert (
        "Passed 3 Failed 1 Failed once missing work counts as zero 2 Left out: depends on work without a grade 2"
        in text
    )
    assert "Student 13 90% Failed once missing work counts as zero" in text
    assert load_grades(followed) == {}
    imported = http.post(page_url)
    assert load_grades(followed) == EXPECTED_GRADES
    assert "Review the final grades" not in http.get(url).text
    assert "final grades" in forewarn("import", "list").stdout
    undo = {"undo": parse_html(imported).select_one("[name=undo]")["value"]}
    assert [http.post(page_url, undo).status_code for _ in range(2)] == [200, 400]
    assert load_grades(followed) == {}


@sqlite_only
@pytest.mark.parametrize("followed", ["canvas"], indirect=True)
def test_an_instructor_of_one_section_cannot_see_or_import_the_classs_grades(followed, forewarn):
    followed.lms.courses[0].people.append(teacher := Person("9008", "Section Teacher", "instructor", sections=("A",)))
    end_courses(followed, forewarn)
    url = followed.open_course("2", teacher).url + "settings/course/final-grades"
    assert [followed.site.http.request(method, url).status_code for method in ("GET", "POST")] == [403, 403]


@sqlite_only
def test_an_admin_imports_in_bulk_and_the_registrys_outcomes_stay(app, followed, forewarn, tmp_path):
    add_graded_course(followed.site, "3")
    followed.site.lms.courses[1].counts_empty_as_zero = True
    followed.sync_courses()
    end_courses(followed, forewarn)
    (path := tmp_path / "registry.csv").write_text("learner,grade\n13,52\n")
    forewarn("import", "outcomes", str(path), "--course", "moodle-2")
    console = ConsoleClient(app)
    assert "Imported 12 outcomes of 2 courses." in extract_main_text(
        console.submit_form("/admin/final-grades", "Import")
    )
    assert load_grades(followed) == EXPECTED_GRADES | {"13": 52}
    assert load_grades(followed, "3") == EXPECTED_GRADES | {"14": 60, "17": 36.67}
    assert "No course is waiting" in extract_main_text(console.get("/admin/final-grades"))


def test_no_passing_grade_depends_on_omitted_work_and_only_early_leavers_withdraw():
    generator, due = random.Random(18), get_relative_time(-20)
    course = Course(key="k", start=get_relative_time(-90).date(), end=get_relative_time(-2).date())
    weights = {f"a{index}": generator.uniform(1, 30) for index in range(6)}
    keys = [f"s{index}" for index in range(300)]
    left = {"s0": get_relative_time(-40), "s1": get_relative_time(-10)}
    scores = [
        {"learner": key, "assessment": name, "score": generator.uniform(0, 100)}
        if key in left or generator.random() < 0.7
        else {"learner": key, "assessment": name, "lms_status": generator.choice(["missing", "pending", "unverified"])}
        for key in keys
        for name in weights
    ]
    parts = {
        "roster": [{"learner": key, "left": left.get(key)} for key in keys],
        "assessments": [{"assessment": key, "weight": value, "max": 100, "due": due} for key, value in weights.items()],
        "scores": scores,
    }
    frames = [conform_to_schema(part, pl.DataFrame(rows)) for part, rows in parts.items()]
    rows = decide_outcomes(course, *frames, conform_to_schema("outcomes"))
    assert rows.filter(outcome="withdrawn")["learner"].to_list() == ["s0"]
    assert {"pass", "fail", "missing_work", "uncertain"} <= set(rows["decision"])
    for key, grade in rows.select("learner", "grade").drop_nulls().rows():
        points = sum(row.get("score", 0) * weights[row["assessment"]] for row in scores if row["learner"] == key)
        assert (grade >= 40) == (round(points / sum(weights.values()), 2) >= 40)


def test_work_due_before_joining_and_unused_work_fail_nobody():
    course = Course(key="k", start=get_relative_time(-90).date(), end=get_relative_time(-2).date())
    due_offsets = {"early": -70, "late": -30, "unused": -5}
    parts = {
        "roster": [
            {"learner": "joiner", "joined": get_relative_time(-50)},
            {"learner": "leaver", "left": get_relative_time(-10)},
        ],
        "assessments": [
            {"assessment": key, "max": 100, "due": get_relative_time(days)} for key, days in due_offsets.items()
        ],
        "scores": [
            {"learner": "joiner", "assessment": "early", "lms_status": "missing"},
            {"learner": "joiner", "assessment": "late", "score": 60},
            *({"learner": "leaver", "assessment": key, "score": 70} for key in ("early", "late")),
        ],
    }
    frames = [conform_to_schema(part, pl.DataFrame(rows)) for part, rows in parts.items()]
    rows = decide_outcomes(course, *frames, conform_to_schema("outcomes"))
    assert rows["decision"].to_list() == ["uncertain", "pass"]
