from datetime import UTC, datetime, timedelta

import pytest

from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.scoring.runs import find_previous_forecast
from forewarn.services.scoring import job, load, score
from tests.support.classes import FIRST_DAY, RecordsBuilder, get_course_date, get_course_noon, simulate_class
from tests.support.courses import write_course
from tests.support.lms import sqlite_only
from tests.support.terms import export_risk_rows, import_records, shift_course_start

LAST_YEAR = FIRST_DAY - timedelta(days=364)


def load_forecast(database, day_index):
    course = database.run_read(get_course_by_key, "stat101")
    return database.run_read(find_previous_forecast, course, get_course_date(day_index + 1), datetime.now(UTC))


def build_last_year_records(students=120, **options):
    return shift_course_start(simulate_class(students, seed=1, **options).records, LAST_YEAR, key="old")


def test_everyone_enrolled_gets_both_risks_from_the_prior(forewarn, tmp_path):
    builder = (
        RecordsBuilder()
        .add_student("absent")
        .add_student("gone", range(10), left=get_course_noon(10))
        .add_student("late", joined=get_course_noon(40))
    )
    import_records(forewarn, tmp_path, builder.records)
    forewarn("run", "--as-of", get_course_date(28))
    risk_rows = export_risk_rows(forewarn)
    assert set(risk_rows) == {"absent", *(f"s{number:02}" for number in range(20))}
    assert all(
        0 < float(row[f"{risk}_risk"]) < 1 for row in risk_rows.values() for risk in ("performance", "engagement")
    )
    first_row = next(iter(risk_rows.values()))
    assert list(first_row) == [
        "learner",
        "performance_risk",
        "engagement_risk",
        "engagement_score",
        "level",
        "basis",
        "reasons",
    ]
    assert (first_row["learner"], first_row["level"], first_row["basis"]) == ("absent", "high", "prior")
    assert "never been active" in first_row["reasons"]


def test_scoring_as_of_a_date_equals_scoring_records_truncated_at_that_date(forewarn, tmp_path, monkeypatch):
    builder = (
        simulate_class(90)
        .add_student("late", range(50, 80), joined=get_course_noon(50))
        .add_student("leaver", range(60), left=get_course_noon(60))
    )
    builder.add_score("0-1", "q5", submitted=get_course_noon(30), score=5, graded=get_course_noon(45))
    import_records(forewarn, tmp_path / "whole", build_last_year_records(), builder.records)
    forewarn("run", "--as-of", get_course_date(35))
    full_course_risks = export_risk_rows(forewarn)

    monkeypatch.setenv("FOREWARN_HOME", str(tmp_path / "other home"))
    monkeypatch.delenv("FOREWARN_DATABASE_URL", raising=False)
    import_records(
        forewarn, tmp_path / "cut", build_last_year_records(), builder.records.filter_as_of(get_course_date(35))
    )
    forewarn("run", "--as-of", get_course_date(35))
    assert export_risk_rows(forewarn) == full_course_risks
    assert full_course_risks["0-1"]["basis"] == "history"


def test_a_model_from_a_later_run_is_not_used_for_an_earlier_date(forewarn, tmp_path, database):
    ends_midway = shift_course_start(
        simulate_class(120, seed=1, invert_outcomes=True).records, FIRST_DAY - timedelta(days=50), key="old"
    )
    import_records(forewarn, tmp_path, ends_midway, simulate_class(30).records)
    forewarn("run", "--as-of", get_course_date(60))
    forewarn("run", "--as-of", get_course_date(20))
    assert load_forecast(database, 20).performance_basis == "prior"
    assert {row["basis"] for row in export_risk_rows(forewarn).values()} == {
        "history"
    }  # the export has the latest date


@sqlite_only
def test_a_changed_finished_course_triggers_retraining(forewarn, tmp_path):
    import_records(forewarn, tmp_path, build_last_year_records(), RecordsBuilder().add_student("absent").records)
    forewarn("run", "--as-of", get_course_date(28))
    before = float(export_risk_rows(forewarn)["absent"]["performance_risk"])
    import_records(forewarn, tmp_path, build_last_year_records(invert_outcomes=True))
    forewarn("run", "--as-of", get_course_date(28))
    assert float(export_risk_rows(forewarn)["absent"]["performance_risk"]) < before - 0.1


def test_one_failing_course_does_not_stop_the_others(forewarn, tmp_path, monkeypatch):
    import_records(forewarn, tmp_path, RecordsBuilder(key="bad").records, RecordsBuilder().records)
    forewarn("run", "--as-of", get_course_date(20))
    previous_risks, original_build_forecast = export_risk_rows(forewarn, "bad"), score.build_forecast

    def build_failing_forecast(situation, *arguments):
        return 1 / 0 if situation.course.key == "bad" else original_build_forecast(situation, *arguments)

    monkeypatch.setattr(score, "build_forecast", build_failing_forecast)
    result = forewarn("run", "--as-of", get_course_date(21), fails=True)
    assert f"stat101, {get_course_date(21)}: 20 enrolled" in result.stderr
    assert "1 failure: bad: ZeroDivisionError" in result.stderr
    assert export_risk_rows(forewarn, "bad") == previous_risks
    assert "ZeroDivisionError" in forewarn("status").stdout


def test_a_course_whose_training_rows_fail_is_still_scored(forewarn, tmp_path, monkeypatch):
    import_records(forewarn, tmp_path, RecordsBuilder().records)
    monkeypatch.setattr(load, "build_labelled_rows", lambda *_: 1 / 0)
    assert "1 failure: stat101: ZeroDivisionError" in forewarn("run", "--as-of", get_course_date(20), fails=True).stderr
    assert len(export_risk_rows(forewarn)) == 20


@sqlite_only
def test_worker_processes_give_the_same_risks(forewarn, tmp_path, monkeypatch):
    import_records(forewarn, tmp_path, *(simulate_class(15, seed, key=f"c{seed}").records for seed in range(6)))
    monkeypatch.setattr(job, "MIN_COURSES_FOR_SCORING_POOL", 6)
    risk_exports = []
    for workers in ("1", "2"):
        monkeypatch.setenv("FOREWARN_NIGHTLY_WORKERS", workers)
        forewarn("run", "--as-of", get_course_date(40))
        risk_exports.append([export_risk_rows(forewarn, f"c{seed}") for seed in range(6)])
    assert risk_exports[0] == risk_exports[1]


@sqlite_only
@pytest.mark.parametrize("files", [{}, {"roster": "learner\n"}, {"roster": "learner\n=cmd\n"}])
def test_a_course_without_data_gets_a_warning_and_unknown_levels(forewarn, tmp_path, files):
    forewarn("import", "course", write_course(tmp_path / "course", **files))
    assert "Data warning" in forewarn("run", "--as-of", "2027-03-01").stderr
    assert {key: row["level"] for key, row in export_risk_rows(forewarn).items()} == (
        {"'=cmd": "unknown"} if "=" in str(files) else {}
    )


@sqlite_only
def test_only_running_courses_are_scored_unless_one_is_named(forewarn, tmp_path):
    import_records(forewarn, tmp_path, RecordsBuilder().records)
    assert "No course is running" in forewarn("run", "--as-of", get_course_date(200)).stderr
    assert "has not been scored" in forewarn("export", "risks", "--course", "stat101", fails=True).stderr
    assert "no course 'other'" in forewarn("run", "--course", "other", fails=True).stderr
    forewarn("run", "--as-of", get_course_date(200), "--course", "stat101")
    assert len(export_risk_rows(forewarn)) == 20


def test_a_prediction_keeps_its_inputs_and_reasons(forewarn, tmp_path, database):
    import_records(forewarn, tmp_path, RecordsBuilder().add_student("quiet", range(10), [80]).records)
    forewarn("run", "--as-of", get_course_date(28))
    forecast = load_forecast(database, 28)
    inactive = next(prediction for prediction in forecast.predictions if prediction.learner == "quiet")
    assert dict(zip(forecast.input_names, inactive.inputs, strict=True))["progress"] == pytest.approx(28 / 84, abs=1e-4)
    assert "silent" in {reason.code for reason in inactive.reasons}
