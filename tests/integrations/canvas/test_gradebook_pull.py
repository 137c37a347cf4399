"""A pull from the test LMS as Canvas gives each student the status and the average that Canvas shows."""

from datetime import UTC, datetime
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.demo.lms import Person
from forewarn.demo.lms.coursework import Category, Override
from forewarn.integrations.canvas.api_types import Assignment, AssignmentGroup, DropRules
from forewarn.integrations.canvas.weights import GradingScheme
from tests.services.sync.test_gradebook import connect_gradebook, pull_gradebook
from tests.support.console import RUNNING_COURSE_SETTINGS
from tests.support.lms_api import DAY, ApiDriver, serve_api
from tests.support.statuses import AUTUMN_TERM, list_learners_in_state, load_averages, load_status_matrix, load_statuses

LEARNERS = "abcdefgh"
PAST_DUE = datetime(2026, 10, 9, 23, 59, 59, tzinfo=UTC)
AFTER_DUE = PAST_DUE + DAY


class CanvasDriver(ApiDriver):
    """The person id of the learner `key` is `ord(key)`."""

    def add_assignment(self, title, points=20, **fields):
        return self.add_assessment(title=title, points=points, **{"due": PAST_DUE} | fields)

    def submit_all(self, assignment, keys, score=15, **fields):
        for key in keys:
            self.submit(assignment, ord(key), score, **fields)

    def patch_submission(self, key, **fields):
        self.patch_response("list_submissions", {"user_id": ord(key)}, **fields)


def build_person(key, **fields):
    return Person(str(ord(key)), key, username=key, **fields)


@pytest.fixture
def api(course):
    with serve_api(CanvasDriver("canvas", map(build_person, LEARNERS))) as api:
        api.lms.page_size = 7
        settings = AUTUMN_TERM | {"activities": [api.course_url]}
        course.create_test_course(settings, roster="\n".join(["learner", *LEARNERS]))
        connect_gradebook(api.lms.url)
        yield api


def test_missing_and_late_follow_canvas_flags(course, api, database):
    essay = api.add_assignment("Essay", overrides=[Override(None, str(ord("d")))])
    api.submit_all(essay, "a", 10, submitted_at=None)
    api.patch_submission("a", missing=True)  # the score was awarded by the missing-submission policy
    api.submit_all(essay, "b", None)
    api.patch_submission("b", late_policy_status="missing", missing=True)
    api.patch_submission("c", late_policy_status="extended", missing=False)
    api.submit_all(essay, "ef", submitted_at=AFTER_DUE)
    api.patch_submission("e", late_policy_status="none", late=False)
    api.submit_all(essay, "g")
    api.patch_submission("g", late_policy_status="late", late=True)
    api.submit_all(essay, "h", 0, submitted_at=None)
    pull_gradebook(course)
    learners, matrix = load_status_matrix(database)
    assert list_learners_in_state(database, "Essay", "missing") == ["a", "b"]
    assert [key for key, is_late in zip(learners, matrix.is_late[:, 0], strict=True) if is_late] == ["f", "g"]
    assert load_averages(database) == {"a": 50, "e": 75, "f": 75, "g": 75, "h": 0}


def test_scores_posted_to_some_students_leave_the_rest_not_missing(course, api, database):
    exam = api.add_assignment("Exam", kind="offline")
    api.submit_all(exam, "abcde", submitted_at=None)
    api.submit_all(exam, "f", 2, submitted_at=None, is_released=False)
    api.patch_submission("h", late_policy_status="missing", missing=True)
    pull_gradebook(course)
    assert list_learners_in_state(database, "Exam", "missing") == ["h"]
    assert load_statuses(database, "Exam")["f"] == "ungraded"
    assert load_averages(database) == dict.fromkeys("abcde", 75)


def test_a_checkpointed_discussion_counts_once_with_its_last_due_date(course, api, database):
    checkpoints = [
        {"tag": "reply_to_topic", "points_possible": 4, "due_at": "2026-10-05T23:59:59Z"},
        {"tag": "reply_to_entry", "points_possible": 6, "due_at": PAST_DUE.isoformat()},
    ]
    debate = api.add_assignment("Debate", 10, kind="discussion", audience=api.add_group(1, *map(ord, "abcd")))
    api.patch_response("list_assignments", {"checkpoints": []}, due_at=None, checkpoints=checkpoints)

    def add_discussion_submission(key, scores, is_missing=False):
        parts = [
            {"sub_assignment_tag": checkpoint["tag"], "score": score, "missing": is_missing, "late": False}
            for checkpoint, score in zip(checkpoints, scores, strict=True)
        ]
        if any(scores):
            api.submit_all(debate, key, sum(filter(None, scores)))
        selector = {"user_id": ord(key), "sub_assignment_submissions": []}
        api.patch_response(
            "list_submissions", selector, sub_assignment_submissions=parts, cached_due_date=None, missing=False
        )

    add_discussion_submission("a", (4, 5))
    add_discussion_submission("b", (4, None))
    add_discussion_submission("c", (None, None), is_missing=True)
    add_discussion_submission("d", (None, None))  # an override moved both checkpoints
    pull_gradebook(course)
    statuses = load_statuses(database, "Debate")
    assert (statuses["a"], statuses["b"]) == (90, "ungraded")
    assert list_learners_in_state(database, "Debate", "missing") == ["c"]
    assert [due[:10] for (due,) in course.export_dataset_rows("assessments", "due")] == [f"{PAST_DUE:%F}"]


def test_a_group_submission_is_each_members_work(course, api, database):
    api.submit_all(api.add_assignment("Report", teams=[api.add_group(3, *map(ord, "ab"))]), "a", None)
    pull_gradebook(course)
    assert list_learners_in_state(database, "Report", "ungraded") == ["a", "b"]
    assert [key for key, by_team in course.export_dataset_rows("scores", "learner", "by_team") if by_team] == ["a", "b"]


@pytest.mark.parametrize(
    ("is_weighted", "expected"),
    [
        (True, {"a": round(0.3 * 2500 / 30 + 0.7 * 50, 2), "b": 20, "c": round(0.3 * 1000 / 30 + 0.7 * 90, 2)}),
        (False, {"a": round(7500 / 130, 2), "b": 20, "c": round(10000 / 130, 2)}),
    ],
)
def test_averages_follow_group_weights_drop_rules_and_omitted_assignments(course, api, database, is_weighted, expected):
    quizzes, exams = api.course.categories = [Category(1, 30), Category(2, 70)]
    assignments = [
        api.add_assignment(f"Quiz {index}", points, category=quizzes) for index, points in enumerate((10, 10, 20))
    ]
    assignments += [api.add_assignment(title, 100, category=exams) for title in ("Exam", "Practice")]
    api.patch_response("show_course", {"id": 2}, apply_assignment_group_weights=is_weighted)
    api.patch_response("list_assignment_groups", {"id": 1}, rules={"drop_lowest": 1, "never_drop": [3]})
    api.patch_response("list_assignments", {"id": 5}, omit_from_final_grade=True)
    api.patch_response(
        "list_users", {"enrollment_state": "active"}, grades=None
    )  # the weights alone must give the total
    scores = {"a": (0, 10, 15, 50, 0), "b": (2, None, None, None, 100), "c": (9, 8, 1, 90, None)}
    for key, values in scores.items():
        for assignment, score in zip(assignments, values, strict=True):
            api.submit_all(assignment, key, score)
    pull_gradebook(course)
    assert load_averages(database) == expected


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(1, 100)), min_size=1, max_size=7), st.integers(0, 8))
def test_drop_lowest_maximizes_the_groups_percentage(scores, drop_count):
    rows = [(Assignment(index, points_possible=points), score) for index, (score, points) in enumerate(scores)]
    scheme = GradingScheme({None: AssignmentGroup(1, rules=DropRules(drop_lowest=drop_count))}, is_weighted=False)
    kept = [scores[index] for index, weight in scheme.compute_learner_weights(rows).items() if weight]

    def compute_ratio(subset):
        return sum(score for score, _ in subset) / sum(points for _, points in subset)

    best_ratio = max(map(compute_ratio, combinations(scores, max(1, len(scores) - drop_count))))
    assert compute_ratio(kept) == pytest.approx(best_ratio)


@pytest.mark.parametrize(("drop_highest", "expected_scores"), [(1, [4, 6]), (3, [4, 6, 9])])
def test_drop_highest_applies_after_drop_lowest_if_a_score_remains(drop_highest, expected_scores):
    rows = [(Assignment(score, points_possible=10), score) for score in (1, 4, 6, 9)]
    scheme = GradingScheme({None: AssignmentGroup(1, rules=DropRules(1, drop_highest))}, is_weighted=False)
    assert [score for score, weight in scheme.compute_learner_weights(rows).items() if weight] == expected_scores


def test_unreadable_assignment_groups_give_a_warning(course, api, database):
    api.submit_all(api.add_assignment("Essay"), "a")
    api.responses["list_assignment_groups"] = 403
    assert "Weights and drop rules were not read" in pull_gradebook(course)
    assert load_averages(database) == {"a": 75}


def test_enrolment_states_and_times_reach_the_roster(course, api):
    course.create_test_course(RUNNING_COURSE_SETTINGS | {"activities": [api.course_url]})
    api.course.people = [
        build_person("a"),
        build_person("b", status="inactive"),
        build_person("c", status="concluded"),
        build_person("d"),
        build_person("e", enrolled_at=datetime(2026, 10, 15, 8, tzinfo=UTC)),
        build_person("t", role="test student"),
    ]
    enrollments = [{"enrollment_state": state} for state in ("inactive", "active")]
    api.patch_response("list_users", {"id": ord("d")}, enrollments=enrollments)
    api.submit_all(api.add_assignment("Essay"), "adt")
    assert "3 of 3 students" in pull_gradebook(course)
    roster = {row["learner"]: row for row in course.export_datasets()["roster"]}
    assert [key for key, row in roster.items() if row["left"]] == ["b", "c"]
    assert roster["e"]["joined"][:10] == "2026-10-15"


def test_the_end_of_term_is_not_a_withdrawal(course, api, database):
    essay = api.add_assignment("Essay")
    api.submit_all(essay, LEARNERS)
    pull_gradebook(course)
    api.course.people = [build_person(key, status="concluded") for key in LEARNERS]
    essay.audience = api.add_group(1, *map(ord, LEARNERS[1:]))  # so that the first learner has no submission row
    pull_gradebook(course)
    assert set(course.export_dataset_rows("roster", "left")) == {("",)}
    assert load_averages(database) == dict.fromkeys(LEARNERS, 75)
