from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from forewarn.db.scoring.models import list_model_versions
from forewarn.services.scoring import job
from forewarn.services.scoring.job import score_due_courses
from tests.support.classes import RecordsBuilder, simulate_class
from tests.support.console import ConsoleClient, extract_main_text
from tests.support.jobs import run_job_by_name
from tests.support.lms import sqlite_only
from tests.support.terms import backdate_course, export_risk_rows, import_records


def build_past_term(days_ago=200, key="old", *, seed=1, invert_outcomes=True):
    return backdate_course(simulate_class(120, seed, invert_outcomes=invert_outcomes).records, days_ago, key=key)


def list_performance_versions(database):
    return [version for version in database.run_read(list_model_versions) if version.risk == "performance"]


@pytest.fixture
def running_course(forewarn, tmp_path):
    import_records(forewarn, tmp_path, backdate_course(RecordsBuilder().add_student("absent").records, 20))


def test_outcomes_imported_between_terms_are_trained_on_once(forewarn, tmp_path, settings, database):
    records = build_past_term()
    import_records(forewarn, tmp_path, replace(records, outcomes=records.outcomes.clear()))
    score_due_courses(settings, database)
    assert not list_performance_versions(database)
    records.outcomes.write_csv(tmp_path / "outcomes.csv")
    forewarn("import", "outcomes", tmp_path / "outcomes.csv", "--course", "old")
    score_due_courses(settings, database)
    assert [version.state for version in list_performance_versions(database)] == ["promoted"]
    assert not score_due_courses(settings, database).training_lines
    forewarn("import", "undo", "2")
    assert score_due_courses(settings, database).training_lines
    assert "promoted" not in [version.state for version in list_performance_versions(database)]


@sqlite_only
def test_new_outcomes_and_a_rollback_rescore_running_courses(forewarn, tmp_path, settings, database, running_course):
    score_due_courses(settings, database)
    prior_rows = export_risk_rows(forewarn)
    import_records(forewarn, tmp_path, build_past_term())
    score_due_courses(settings, database)
    assert export_risk_rows(forewarn)["absent"]["basis"] == "history"
    forewarn("model", "rollback", "performance")
    assert export_risk_rows(forewarn)["absent"]["performance_risk"] == prior_rows["absent"]["performance_risk"]
    assert "Training is paused" in forewarn("model", "train", fails=True).stderr


@sqlite_only
def test_failed_training_is_retried_after_the_delay(forewarn, tmp_path, settings, database, monkeypatch):
    import_records(forewarn, tmp_path, backdate_course(RecordsBuilder().records, 200))
    with monkeypatch.context() as patch:
        patch.setattr(job, "retrain_models", lambda *_: 1 / 0)
        with pytest.raises(job.ForewarnError, match="the training"):
            score_due_courses(settings, database)
    assert not score_due_courses(settings, database).training_lines
    assert score_due_courses(settings, database, datetime.now(UTC) + timedelta(minutes=61)).training_lines


@sqlite_only
def test_train_now_reports_its_result(forewarn, tmp_path, app, settings, database):
    assert "no course to learn from" in forewarn("model", "train", fails=True).stderr
    import_records(forewarn, tmp_path, build_past_term())
    console = ConsoleClient(app)
    assert "has not finished yet" in extract_main_text(console.submit_form("/admin/models", "Train now"))
    run_job_by_name("nightly", settings, database)
    assert "Performance: a new model is in use" in console.get_page_text("/admin/models")
    assert "Performance: nothing new to learn from" in forewarn("model", "train").stderr


@sqlite_only
def test_a_pattern_that_holds_in_the_latest_term_is_promoted(forewarn, tmp_path, database):
    import_records(forewarn, tmp_path, build_past_term(560, "first"), build_past_term(200, "second", seed=2))
    forewarn("run")
    (version,) = list_performance_versions(database)
    assert (version.state, version.summary.courses) == ("promoted", ("first", "second"))
    assert "without the latest term, no worse than the prior" in version.why


@sqlite_only
def test_a_pattern_that_reverses_in_the_latest_term_restores_the_prior(forewarn, tmp_path, database, running_course):
    import_records(forewarn, tmp_path, build_past_term(560, "first"))
    forewarn("run", "--as-of", datetime.now(UTC).date() - timedelta(days=3))
    import_records(forewarn, tmp_path, build_past_term(200, "second", seed=2, invert_outcomes=False))
    assert "without the latest term, worse than the prior" in forewarn("model", "train").stderr
    assert [version.state for version in list_performance_versions(database)] == ["rejected", "retired"]
    assert export_risk_rows(forewarn)["absent"]["basis"] == "prior"


@sqlite_only
def test_a_model_is_retired_when_its_outcomes_are_undone(forewarn, tmp_path, settings, database):
    records = build_past_term()
    import_records(forewarn, tmp_path, replace(records, outcomes=records.outcomes.clear()))
    records.outcomes.write_csv(tmp_path / "outcomes.csv")
    forewarn("import", "outcomes", tmp_path / "outcomes.csv", "--course", "old")
    forewarn("run", "--as-of", datetime.now(UTC).date() - timedelta(days=3))
    forewarn("import", "undo", "2")
    score_due_courses(settings, database)
    assert [version.state for version in list_performance_versions(database)] == ["retired"]
