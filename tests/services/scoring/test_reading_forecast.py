import re
from dataclasses import replace

import polars as pl
import pytest

from forewarn.services.scoring import load
from tests.support.lms import sqlite_only
from tests.support.reading import get_day_before_test, list_planted_learners, simulate_open_book_course
from tests.support.terms import export_risk_rows, import_records, shift_course_start

pytestmark = sqlite_only

PLANTED = list_planted_learners()
READING_REASON = re.compile(r"the pages|Reads like")


@pytest.fixture
def score_course(forewarn, tmp_path):
    """Imports `courses`, and returns the exported rows of course "c" from `days_before` days before its test."""

    def import_and_score(*courses, days_before=3):
        if courses:
            import_records(forewarn, tmp_path, *courses)
        forewarn("run", "--course", "c", "--as-of", get_day_before_test(days_before))
        return export_risk_rows(forewarn, "c")

    return import_and_score


def simulate_two_terms(pattern, **options):
    return [simulate_open_book_course(pattern, is_earlier=is_earlier, **options) for is_earlier in (False, True)]


def find_flagged(rows):
    return {learner for learner, row in rows.items() if row["level"] in ("high", "medium")}


def find_with_reading_reason(rows):
    return {learner for learner, row in rows.items() if READING_REASON.search(row["reasons"])}


def drop_reading(records, days_before, *conditions):
    is_late = pl.col("time") >= records.course.get_day_start(get_day_before_test(days_before))
    return replace(records, events=records.events.remove(is_late, *conditions, kind="reading"))


@pytest.mark.parametrize(
    ("pattern", "options", "expected_reason"),
    [
        ("jumping", {}, r"Has jumped past \d+% of the pages that the test covers; half of the class, \d%"),
        ("jumping", {"has_target": False, "has_materials": False}, r"jumped past \d+% of the pages in the class's"),
        ("skimming", {"has_target": False}, r"Typically spends \d seconds a page"),
        ("searching", {}, r"Has made \d+ searches"),
        ("no_notes", {}, r"Has added 0 markers, memos or bookmarks"),
        ("sequence", {}, r"Has taken the steps “.*delete bookmark.*” \d times? .*; half of the class, 0"),
        ("little_reading", {"has_target": False}, r"Has opened \d\d% of the pages that the test covers"),
    ],
)
def test_planted_pattern_is_flagged_with_its_own_reason(score_course, pattern, options, expected_reason):
    rows = score_course(*simulate_two_terms(pattern, **options))
    flagged = find_flagged(rows)
    assert len(flagged & PLANTED) >= 0.8 * len(PLANTED)
    assert len(flagged - PLANTED) <= 0.15 * (len(rows) - len(PLANTED))
    assert sum(bool(re.search(expected_reason, rows[key]["reasons"])) for key in PLANTED) >= 0.8 * len(PLANTED)
    assert len(PLANTED.intersection(list(rows)[: len(PLANTED)])) >= 0.8 * len(PLANTED)


def test_pattern_of_most_of_the_class_is_compared_with_the_best_quarter(score_course):
    rows = score_course(*simulate_two_terms("jumping", share=0.6))
    planted = list_planted_learners(share=0.6)
    assert len(find_flagged(rows) & planted) >= 0.8 * len(planted)
    # The median is one of the planted students, so it sets only the more extreme ones apart.
    assert any("; a quarter of the class, " in row["reasons"] for row in rows.values())
    assert not any("Reads like" in row["reasons"] for row in rows.values())


def test_shuffled_scores_change_nothing(score_course):
    first_term_rows = score_course(simulate_open_book_course("searching"))
    assert score_course(simulate_open_book_course("searching", is_earlier=True, shuffled=True)) == first_term_rows


def test_forecast_of_low_reading_engagement_flags_earlier_than_a_first_term(score_course):
    first_term_rows = score_course(simulate_open_book_course("little_reading"), days_before=9)
    rows = score_course(simulate_open_book_course("little_reading", is_earlier=True, shuffled=True), days_before=9)
    assert not find_with_reading_reason(first_term_rows)
    assert (with_reason := find_with_reading_reason(rows)) <= find_flagged(rows)
    assert len(with_reason & PLANTED) >= 5
    assert len(with_reason - PLANTED) <= 3
    assert all(
        float(rows[key]["engagement_risk"]) > float(first_term_rows[key]["engagement_risk"]) for key in with_reason
    )


@pytest.mark.parametrize("pattern", ["jumping", "skimming", "little_reading", None])
def test_first_term_gives_reasons_only_to_outliers(score_course, pattern):
    with_reason = find_with_reading_reason(score_course(simulate_open_book_course(pattern)))
    assert with_reason <= PLANTED
    assert len(with_reason) >= 14 if pattern else not with_reason


def test_reason_ends_with_the_test_and_excludes_students_who_need_not_take_it(score_course):
    current, earlier = simulate_two_terms("jumping")
    early_time = pl.lit(current.course.get_day_start(get_day_before_test(5)))
    scores = current.scores.with_columns(
        submitted=pl.when(pl.col("learner").is_in(["s000", "s001"])).then(early_time).otherwise("submitted"),
        excused=pl.col("learner") == "s001",
    )
    with_reason = find_with_reading_reason(score_course(replace(current, scores=scores), earlier))
    assert with_reason & PLANTED == PLANTED - {"s000", "s001"}
    assert not find_with_reading_reason(score_course(days_before=-1))


@pytest.mark.parametrize("has_earlier_term", [True, False])
def test_stopped_reading_feed_gives_no_reason(score_course, has_earlier_term):
    current, earlier = simulate_two_terms("little_reading")
    assert not find_with_reading_reason(score_course(drop_reading(current, 6), *[earlier] * has_earlier_term))


def test_stopped_reading_feed_of_one_section_gives_its_students_no_reason(score_course):
    current, earlier = simulate_two_terms("little_reading")
    section = set(current.roster.filter(section="A")["learner"])
    rows = score_course(drop_reading(current, 15, pl.col("learner").is_in(section)), earlier)
    assert find_with_reading_reason(rows) == PLANTED - section


def test_replay_uses_no_later_event(score_course):
    current, earlier = simulate_two_terms("jumping")
    rows = score_course(current, earlier)
    assert score_course(replace(drop_reading(current, 3), scores=current.scores.clear())) == rows


def test_replay_ignores_an_offering_that_had_not_finished(score_course):
    current, earlier = simulate_two_terms("searching")
    assert not find_with_reading_reason(score_course(current, shift_course_start(earlier, get_day_before_test(55))))


def test_course_without_reading_actions_computes_no_outlook(score_course, monkeypatch):
    records = simulate_open_book_course(None, has_materials=False)
    monkeypatch.setattr(load, "build_reading_outlook", lambda *_: pytest.fail("The outlook was computed."))
    assert len(score_course(replace(records, events=records.events.with_columns(action=pl.lit("VIEW"))))) == 80
