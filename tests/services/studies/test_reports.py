from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn import studies
from forewarn.common.localizer import ENGLISH
from forewarn.services.studies.reports import grade_bands, persistence, reading, sequences
from forewarn.services.studies.reports.common import round_to_tenths
from tests.support.studies import simulate_homework_course, simulate_reading_course, simulate_task_course


def find_table(sections, title):
    return next(table for section in sections for table in section.tables if table.title.startswith(title))


def remove_keys(value, *suffixes):
    if isinstance(value, dict):
        return {key: remove_keys(child, *suffixes) for key, child in value.items() if not key.endswith(suffixes)}
    return [remove_keys(child, *suffixes) for child in value] if isinstance(value, list) else value


@given(st.floats(0, 1))
def test_tenths_are_close_and_claim_certainty_only_when_exact(fraction):
    tenths = round_to_tenths(fraction)
    assert abs(tenths / 10 - fraction) <= (0.0501 if 0.05 <= fraction <= 0.95 else 0.1)
    assert (tenths in (0, 10)) == (fraction in (0, 1))


def test_reading_report_judges_warnings_by_the_low_class_and_opens_without_the_newer_keys():
    result = studies.study_reading(simulate_reading_course(40, days=2, pattern_start_day=0), "test", trials=1)
    result["days"][1] |= {"performance_low_precision": 0.62, "performance_low_recall": 0.31, "performance_recall": 1.0}
    report = reading.build_report(result, ENGLISH)
    assert "right for about 6 students in 10, and about 3 in 10 of those at risk" in report.summary.findings[0]
    table = find_table(report.appendix.sections, "Figures for a low score")
    cells = dict(zip(table.header, table.rows[1], strict=True))
    assert (cells["Precision, low"], cells["Recall, low"], cells["Recall, high"]) == (0.62, 0.31, 1.0)
    assert len(find_table(report.sections, "Reading actions by kind").rows) == len(result["operations"])
    assert len(find_table(report.appendix.sections, "Each reading total").rows) == len(result["totals_against_score"])
    old_result = remove_keys(result, "low_precision", "low_recall", "operations", "by_day", "totals_against_score")
    assert "picks the right one" in reading.build_report(old_result, ENGLISH).summary.findings[0]


def test_sequences_report_shows_proficiency_and_sections_and_opens_without_them():
    result = studies.study_sequences(simulate_task_course())
    (item,) = result["items"]
    item["without_actions"] = 4
    report = sequences.build_report(result, ENGLISH)
    assert "Attempts without any action: 4." in report.sections[0].note
    assert [row[0] for row in find_table(report.sections[:1], "By section").rows] == ["A", "B"]
    assert sum(int(row[1]) for row in find_table(report.sections, "Overall score by similarity").rows) == 120
    del item["sections"], item["without_actions"], result["proficiency"]
    assert find_table(sequences.build_report(result, ENGLISH).sections, "By section").rows


def test_persistence_report_names_its_outcome_and_plots_each_features_dependence():
    result = studies.study_persistence(simulate_homework_course())
    report = persistence.build_report(result | {"outcome": "final_grade"}, ENGLISH)
    dependence = report.appendix.sections[-1]
    dot_counts = [sum(element.tag == "circle" for element in chart.elements) for chart in dependence.charts]
    assert dot_counts == [len(feature["points"]) for feature in result["features"]]
    assert "quiz" not in str(replace(report, sections=[]))
    assert "later quiz scores" in persistence.build_report(remove_keys(result, "outcome"), ENGLISH).description


@pytest.mark.parametrize(
    ("success", "baseline", "expected"),
    [(0.9, 0.5, "talk to the students"), (0.6, 0.3, "never dependable"), (0.9, 0.9, "Do not"), (0.82, 0.8, "Do not")],
)
def test_grade_band_is_dependable_only_if_it_beats_the_commonest_band(success, baseline, expected):
    row = {"known": 2, "note": None, "past_students": 100, "commonest_band_success": baseline}
    row |= {"best_on_past": "one_depth", "one_depth": {"past_success": success}}
    result = {"tested_on_this_course": False, "row_unit": "teams", "tasks": [row]}
    summary = grade_bands.summarize_result(result, ENGLISH)
    assert expected in summary.advice[0]
    assert "teams in 10" in summary.findings[0]
