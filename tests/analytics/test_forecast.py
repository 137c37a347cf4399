import numpy as np
import polars as pl
import pytest

from forewarn.analytics.forecast import GradeForecast
from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver, get_relative_noon

PARTIAL_HEADING = "Likely total on the listed assessments"
SCORES = {"ana": (40, 52), "ben": (90, None), "chi": (100, 100), "dev": (5, 5), "eve": (70, None)}


def open_panel(app, weights=(10, 30, 60), exam_offset=48, pass_mark=70, **score_columns):
    """Ben misses the essay, and Eve is excused from it."""
    driver = CourseDriver(app, pass_mark=pass_mark)
    due_times = [get_relative_noon(-20), get_relative_noon(-10), exam_offset and get_relative_noon(exam_offset)]
    assessments = pl.DataFrame({"assessment": ["quiz", "essay", "exam"], "due": due_times, "weight": weights})
    rows = [
        {"learner": learner, "assessment": key, "submitted": due, "score": score, "excused": score is None}
        for learner, scores in SCORES.items()
        for key, due, score in zip(("quiz", "essay"), due_times, scores, strict=False)
        if (learner, key) != ("ben", "essay")
    ]
    driver.update_datasets(assessments=assessments, scores=pl.DataFrame(rows).with_columns(**score_columns))
    driver.save_nightly_run()
    return driver.open_staff_session()


def get_forecast_text(panel, learner):
    return "".join(panel.get_student_page(learner).select_texts("#final-grade"))


@sqlite_only
def test_student_page_shows_the_range_and_the_needed_average(app):
    panel = open_panel(app)
    text = get_forecast_text(panel, "ana")  # 19.6 points earned, with 60 available
    assert "Likely final grade: 19%\N{EN DASH}56%" in text
    assert "pass mark of 70% takes an average of 84%" in text
    assert "79% of the students" in text
    text = get_forecast_text(panel, "ben")
    assert "9%\N{EN DASH}63%" in text  # up to his average of 90% on the exam
    assert "Full marks on the work not yet graded would not reach" in text
    assert "1 missing assessment counts as zero" in text
    assert "takes an average of 70%" in get_forecast_text(panel, "eve")


@sqlite_only
def test_a_pass_mark_that_is_already_earned_needs_no_average(app):
    assert "already reach the pass mark of 40%" in get_forecast_text(open_panel(app, pass_mark=40), "chi")


@sqlite_only
@pytest.mark.parametrize(
    ("options", "expected_heading"),
    [
        ({"exam_offset": None}, "Likely final grade"),
        ({"weights": (1, 1, 3)}, "Likely final grade"),
        ({"weights": (None, None, None)}, PARTIAL_HEADING),
        ({"weights": (10, 10, 20)}, PARTIAL_HEADING),
        ({"weights": (0.1, 0.1, 0.2)}, PARTIAL_HEADING),
        ({"exam_offset": 10}, PARTIAL_HEADING),
        ({"weights": (0, 0, 0)}, ""),
        ({"score": pl.lit(None, pl.Float64)}, ""),
    ],
)
def test_only_complete_weighted_assessments_forecast_the_final_grade(app, options, expected_heading):
    assert get_forecast_text(open_panel(app, **options), "ana").partition(":")[0] == expected_heading


@sqlite_only
def test_a_range_that_excludes_the_displayed_average_is_not_shown(app):
    own_weights = pl.when(pl.col("assessment") == "quiz").then(1.0).otherwise(999.0)
    assert not get_forecast_text(open_panel(app, weights=(900, 90, 10), learner_weight=own_weights), "ana")


def test_range_contains_the_running_grade_and_the_needed_average_gives_the_pass_mark():
    random = np.random.default_rng(0)
    expected, scored_mean = np.sort(random.uniform(0, 100, (2, 500)), axis=0)
    forecast = GradeForecast(expected, random.uniform(0.01, 1, 500), random.uniform(0.1, 1.5, 500), scored_mean)
    low, high = forecast.compute_range()
    assert ((np.floor(forecast.earned) <= low) & (low <= forecast.expected)).all()
    assert ((forecast.expected <= high) & (high <= np.ceil(forecast.earned + 100 * forecast.remaining))).all()
    assert forecast.earned + forecast.remaining * forecast.compute_needed_average(55) == pytest.approx(55)
    assert (forecast.compute_shortfall(70) > forecast.compute_shortfall(40)).all()
