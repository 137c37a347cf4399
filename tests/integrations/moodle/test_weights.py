"""Each grade's weight in a student's course total."""

import pytest

from forewarn.integrations.moodle.responses import GradeItem
from forewarn.integrations.moodle.weights import compute_total, compute_weights

COURSE_TOTAL = GradeItem(99, "course", iteminstance=1)


def build_item(item_id, category_id, weight, **fields):
    return GradeItem(item_id, "mod", categoryid=category_id, weightraw=weight, graderaw=50, grademax=100, **fields)


def build_total(category_id, weight, grademax=100):
    return GradeItem(
        90 + category_id, "category", iteminstance=category_id, weightraw=weight, graderaw=1, grademax=grademax
    )


@pytest.mark.parametrize("has_totals_first", [False, True])
def test_weights_multiply_through_nested_categories(has_totals_first):
    first_category = [build_item(1, 2, 1), build_total(2, 0.2)]
    subcategory = [build_item(2, 4, 0.25), build_item(3, 4, 0.75), build_total(4, 0.5)]
    second_category = [*subcategory, build_item(4, 3, 0.5), build_total(3, 0.8)]
    items = [*first_category, *second_category, COURSE_TOTAL]
    assert compute_weights(items[::-1] if has_totals_first else items) == {1: 20, 2: 10, 3: 30, 4: 40}


def test_a_category_keeps_its_weight_without_its_hidden_grade():
    category = [build_item(1, 2, 0.5), build_item(2, 2, 0.5, gradeishidden=True), build_total(2, 0.6)]
    assert compute_weights([*category, build_item(3, 1, 0.4), COURSE_TOTAL]) == {1: 60, 3: 40}


def test_a_category_that_is_weighted_by_points_shrinks_without_its_hidden_grade():
    category = [build_item(1, 2, 0.5), build_item(2, 2, 0.5, gradeishidden=True), build_total(2, 0.4, 200)]
    weights = compute_weights([*category, build_item(3, 1, 0.2), build_item(4, 1, 0.4), COURSE_TOTAL])
    assert weights == {1: 30, 3: 30, 4: 40}  # item 4's weight is overridden, so it does not change


@pytest.mark.parametrize("reported_weight", [0, 0.5])
def test_extra_credit_adds_to_a_total_that_is_recomputed_without_a_hidden_grade(reported_weight):
    bonus = GradeItem(3, "manual", categoryid=1, weightraw=reported_weight, graderaw=20, grademax=100, status="extra")
    total = GradeItem(99, "course", iteminstance=1, graderaw=120, grademax=200)
    items = [build_item(1, 1, 0.5), build_item(2, 1, 0.5, gradeishidden=True), bonus, total]
    assert compute_total(items) == pytest.approx(70)


def test_extra_credit_is_added_as_points_beside_an_overridden_weight():
    bonus = GradeItem(4, "manual", categoryid=1, weightraw=0.33333, graderaw=20, grademax=100, status="extra")
    total = GradeItem(99, "course", iteminstance=1, graderaw=170, grademax=300)
    items = [build_item(1, 1, 0.8), build_item(2, 1, 0.1), build_item(3, 1, 0.1, gradeishidden=True), bonus, total]
    assert compute_total(items) == pytest.approx(60)


def test_each_student_has_their_own_weights(lms):
    first, second = lms.add_assessment("interactive"), lms.add_assessment("interactive", points=300)
    lms.save_grade(first, 1, 80)
    lms.save_grade(second, 1, 40)
    lms.save_grade(first, 2, 80)
    assert lms.fetch_column(first, "learner_weight") == [25, 100, None]


def test_a_report_without_weights_names_the_setting(lms):
    assessment = lms.add_assessment("interactive")
    lms.save_grade(assessment, 1, 80)
    lms.patch_grade(assessment, 1, weightraw=None)
    gradebook = lms.fetch_gradebook()
    assert (gradebook.assessments[0].weight, gradebook.entries[0].learner_weight) == (None, None)
    assert "Show weightings" in gradebook.warnings[0]
