"""Each situation goes from the test LMS, as Moodle and as Canvas, through a pull and a run to the panel."""

import re
from urllib.parse import urljoin

import pytest
from bs4 import BeautifulSoup

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.demo.lms.coursework import Category, Override
from tests.services.sync.test_gradebook import connect_gradebook
from tests.support.lms import TEACHER, sqlite_only
from tests.support.lms_api import DAY, DUE, NOW, CourseworkBuilder, build_students

pytestmark = sqlite_only
moodle_only = pytest.mark.parametrize("site", ["moodle"], indirect=True)
canvas_only = pytest.mark.parametrize("site", ["canvas"], indirect=True)

OTHERS = range(4, 11)  # most of the class; the situations are about students 1 to 3
OPEN = "Not handed in yet"


class Scenario(CourseworkBuilder):
    def __init__(self, site, forewarn):
        super().__init__(site.lms.courses[0])
        self.site, self.forewarn, self.course_key = site, forewarn, f"{site.lms.kind}-2"
        self.course.people = [TEACHER, *build_students(10)]

    def add_work(self, kind="assignment", title="Work", **fields):
        """Add an assessment on which OTHERS scored 70%."""
        assessment = self.add_assessment(kind, title, **fields)
        for person_id in OTHERS:
            (self.save_grade if kind == "offline" else self.submit)(assessment, person_id, 0.7 * assessment.points)
        return assessment

    def pull_and_run(self):
        self.panel_url = self.site.launch("2", TEACHER).url
        connect_gradebook(self.site.lms.url, self.site.lms.api_token)
        for command in (("platform", "sync"), ("gradebook", "pull"), ("run",)):
            self.forewarn(*command, "--course", self.course_key)
        links = self.fetch_page("students").select("a[href*='/students/']")
        self.student_urls = {
            int(match[1]): link["href"] for link in links if (match := re.search(r"Student (\d+)", link.text))
        }

    def fetch_page(self, path):
        response = self.site.http.get(urljoin(self.panel_url, path))
        response.raise_for_status()
        return BeautifulSoup(response.text, "html.parser")

    def fetch_cells(self, column_index, title="Work"):
        """Return the text in that column of the row `title` for students 1 to 3, or None if there is no such row."""
        cells = []
        for person_id in (1, 2, 3):
            rows = self.fetch_page(self.student_urls[person_id]).select("#scores tbody tr")
            row = next((row for row in rows if row.th.text == title), None)
            cells.append(row and " ".join(row("td")[column_index].text.split()))
        return cells

    def fetch_results(self, title="Work"):
        return self.fetch_cells(1, title)

    def fetch_averages(self, person_ids=(1, 2)):
        pages = [self.fetch_page(self.student_urls[person_id]) for person_id in person_ids]
        return [page.find("dt", string="Average score").find_next("dd").text for page in pages]


@pytest.fixture
def scenario(site, forewarn):
    return Scenario(site, forewarn)


def test_work_for_a_group_that_is_most_of_the_class(scenario):
    group = scenario.add_group(1, 1, *OTHERS)
    scenario.add_work(audience=group)
    scenario.add_work("quiz", "Quiz", audience=group)
    scenario.pull_and_run()
    assert scenario.fetch_results() == scenario.fetch_results("Quiz") == ["Missing", "Not assigned", "Not assigned"]


def test_hidden_work(scenario):
    scenario.add_work()
    scenario.add_assessment(title="Hidden", is_hidden=True)
    scenario.pull_and_run()
    assert scenario.fetch_results("Hidden") == [None if scenario.site.lms.is_canvas else "Not assigned"] * 3


def test_overrides_for_a_student_and_for_a_group(scenario, database):
    overrides = [Override(NOW + 5 * DAY, group_id=scenario.add_group(1, 1, 2, 3).id), Override(DUE + DAY, "2")]
    for kind, title in (("assignment", "Work"), ("quiz", "Quiz")):
        scenario.submit(scenario.add_work(kind, title, overrides=overrides), 3, 80, submitted_at=DUE + 2 * DAY)
    scenario.pull_and_run()
    assert scenario.fetch_results() == scenario.fetch_results("Quiz") == [OPEN, "Missing", "80%"]
    days = [int(re.search(r"\d+", text)[0]) for text in scenario.fetch_cells(0)]
    course = database.run_read(get_course_by_key, scenario.course_key).settings  # Canvas's is not in UTC
    assert days == [course.to_local_date(due).day for due in (NOW + 5 * DAY, DUE + DAY, NOW + 5 * DAY)]


def test_extensions_and_late_work(scenario):
    work = scenario.add_work(extensions={"1": NOW + 5 * DAY, "2": DUE + 2 * DAY})
    for person_id in (2, 3):
        scenario.submit(work, person_id, 80, submitted_at=DUE + DAY)
    scenario.pull_and_run()
    assert scenario.fetch_results() == [OPEN, "80%", "80% Late"]


def test_a_team_mates_submission_is_my_work_but_not_my_activity(scenario):
    work = scenario.add_assessment(title="Work", teams=[scenario.add_group(1, 1, 2), scenario.add_group(2, 3)])
    scenario.submit(work, 1)
    scenario.pull_and_run()
    assert scenario.fetch_results() == ["Not graded yet", "Not graded yet", "Missing"]
    last_active = scenario.fetch_page(scenario.student_urls[2]).find("dt", string="Last active").find_next("dd")
    assert not re.search(r"\d", last_active.text)


def test_an_excluded_grade(scenario):
    scenario.save_grade(scenario.add_work(), 1, 0, is_excused=True)
    scenario.submit(scenario.add_work(title="Other"), 1, 90)
    scenario.pull_and_run()
    assert scenario.fetch_results() == ["Excused", "Missing", "Missing"]
    assert scenario.fetch_averages([1]) == ["90%"]


def test_an_unposted_score(scenario):
    work, other = scenario.add_work(), scenario.add_work(title="Other")
    for person_id in (1, 2):
        scenario.submit(work, person_id, 10, is_released=person_id == 2)
        scenario.submit(other, person_id, 90)
    scenario.pull_and_run()
    assert scenario.fetch_results() == ["Not graded yet", "10%", "Missing"]
    assert scenario.fetch_averages() == ["90%", "50%"]


def test_no_grade_yet_is_neither_zero_nor_missing(scenario):
    quiz = scenario.add_work("quiz")
    scenario.submit(quiz, 1)
    scenario.submit(quiz, 2, 0)
    scenario.add_work("offline", "Oral")
    scenario.pull_and_run()
    assert scenario.fetch_results() == ["Not graded yet", "0%", "Missing"]
    assert scenario.fetch_results("Oral") == ["No record"] * 3


def test_staff_and_suspended_students_are_not_in_the_class(scenario):
    scenario.add_work()
    scenario.update_person(1, role="assistant")
    scenario.update_person(2, status="inactive")
    # Canvas's course API does not report a suspended login.
    scenario.update_person(3, status="concluded" if scenario.site.lms.is_canvas else "suspended")
    scenario.pull_and_run()
    assert sorted(scenario.student_urls) == list(OTHERS)


def test_a_student_who_enrolled_before_the_first_sync_counts_from_their_enrolment(scenario, tmp_path):
    scenario.add_work()
    scenario.update_person(1, enrolled_at=DUE + 2 * DAY)
    if not scenario.site.lms.is_canvas:  # Moodle has the time only in its log and its statements
        scenario.site.launch("2", TEACHER)
        scenario.forewarn("platform", "sync", "--course", scenario.course_key)
        description = (
            "The user with id '9001' enrolled the user with id '1' using the enrolment method 'manual' "
            "in the course with id '2'."
        )
        header = "Time,User full name,Affected user,Event context,Component,Event name,Description,Origin,IP address"
        enrolled_at = f"{DUE + 2 * DAY:%d %B %Y, %H:%M}"
        row = f'"{enrolled_at}",Grace,Student 1,Course: S,System,User enrolled in course,{description},web,'
        (log := tmp_path / "log.csv").write_text(f"{header}\n{row}\n")
        scenario.forewarn("import", "log", log, "--course", scenario.course_key)
    scenario.pull_and_run()
    assert scenario.fetch_results() == ["Not required", "Missing", "Missing"]


def submit_scores(scenario, scores_by_assessment):
    """Students 1 and 2 get the scores. Student 2 also has an unposted score, which a Moodle token's totals count."""
    for assessment, score in scores_by_assessment.items():
        for person_id in (1, 2):
            scenario.submit(assessment, person_id, score)
    category = scenario.course.categories[0] if scenario.course.categories else None
    scenario.submit(scenario.add_assessment(category=category), 2, 100, is_released=False)


def test_category_weights_and_a_dropped_score(scenario):
    quizzes, exams = scenario.course.categories = [Category(1, 30), Category(2, 70, drop_lowest=1)]
    scores = [(quizzes, 50), (exams, 10), (exams, 90), (exams, 70)]
    submit_scores(scenario, {scenario.add_assessment(category=category): score for category, score in scores})
    scenario.pull_and_run()
    assert scenario.fetch_averages() == ["71%", "71%"]


def test_extra_credit(scenario):
    bonus = scenario.add_assessment(title="Bonus", points=20, is_extra_credit=True)
    submit_scores(scenario, {scenario.add_work(): 60, bonus: 10})
    scenario.pull_and_run()
    assert scenario.fetch_averages() == ["70%", "70%"]
    assert "Missing" not in scenario.fetch_results("Bonus")


def test_an_overridden_total(scenario):
    submit_scores(scenario, {scenario.add_work(): 60})
    scenario.course.total_overrides = {"1": 45, "2": 85}
    scenario.pull_and_run()
    assert scenario.fetch_averages() == ["45%", "85%"]
    scenario.course.total_overrides.clear()
    scenario.submit(scenario.course.assessments[0], 1, 62, submitted_at=DUE - DAY / 2)
    scenario.pull_and_run()
    assert scenario.fetch_averages() == ["62%", "60%"]


def test_a_formula_or_weighted_grading_periods(scenario):
    submit_scores(scenario, {scenario.add_work(): 40, scenario.add_work(title="Other"): 90})
    scenario.course.total_formula = lambda scores: 0.2 * scores[1] + 0.8 * scores[2]
    scenario.pull_and_run()
    assert scenario.fetch_averages([1, 4]) == ["80%", "70%"]


@moodle_only
def test_empty_grades_that_count_as_zero(scenario):
    scenario.course.counts_empty_as_zero = True
    scenario.add_assessment(due=NOW + 5 * DAY, points=200)
    submit_scores(scenario, {scenario.add_work(): 96})
    scenario.pull_and_run()
    assert scenario.fetch_averages() == ["24%", "32%"]


@canvas_only
def test_an_excused_assignment_without_a_score(scenario):
    scenario.save_grade(scenario.add_work(), 1, None, is_excused=True)
    scenario.pull_and_run()
    assert scenario.fetch_results() == ["Excused", "Missing", "Missing"]
