from datetime import timedelta

import pytest

from forewarn.analytics.risk.model import train_model
from forewarn.db.scoring.models import list_model_versions
from forewarn.services.scoring import load, train
from tests.support.classes import FIRST_DAY, RecordsBuilder, get_course_date, simulate_class
from tests.support.terms import export_risk_rows, import_records, shift_course_start


@pytest.fixture
def trained_history(forewarn, tmp_path):
    past_records = shift_course_start(
        simulate_class(150, seed=1, invert_outcomes=True).records, FIRST_DAY - timedelta(days=364), key="old"
    )
    import_records(forewarn, tmp_path, past_records, RecordsBuilder().add_student("absent").records)
    forewarn("run", "--as-of", get_course_date(10))


def list_model_states(database):
    with database.begin_read() as connection:
        return [version.state for version in list_model_versions(connection) if version.risk == "performance"]


def test_versions_show_their_courses_and_unchanged_data_adds_none(forewarn, database, trained_history):
    forewarn("run", "--as-of", get_course_date(11))
    assert list_model_states(database) == ["promoted"]
    line = next(line for line in forewarn("model", "list").stdout.splitlines() if "performance" in line)
    assert all(fragment in line for fragment in (str(get_course_date(10)), "in use", "old", "No worse than the prior"))


def test_unchanged_rows_are_not_trained_on_again(forewarn, trained_history, monkeypatch):
    monkeypatch.setattr(train, "train_model", lambda *_: 1 / 0)
    assert f"stat101, {get_course_date(11)}" in forewarn("run", "--as-of", get_course_date(11)).stderr


def test_a_worse_candidate_does_not_replace_the_model(forewarn, database, trained_history, monkeypatch):
    forewarn("run", "--as-of", get_course_date(11))
    expected = export_risk_rows(forewarn)
    monkeypatch.setattr(train, "version", lambda _: "a later release")
    monkeypatch.setattr(
        train, "train_model", lambda risk, rows, prior: train_model(risk, rows.with_columns(~rows[risk]), prior)
    )
    forewarn("run", "--as-of", get_course_date(11))
    assert list_model_states(database) == ["rejected", "promoted"]
    assert export_risk_rows(forewarn) == expected


def test_rollback_returns_to_the_prior_and_persists(forewarn, database, trained_history):
    assert export_risk_rows(forewarn)["absent"]["basis"] == "history"
    assert "uses the prior" in forewarn("model", "rollback", "performance").stderr
    forewarn("run", "--as-of", get_course_date(11))
    assert export_risk_rows(forewarn)["absent"]["basis"] == "prior"
    assert list_model_states(database) == ["rolled back"]
    assert "nothing to roll back" in forewarn("model", "rollback", "performance", fails=True).stderr


def test_paused_predictions_score_nothing_until_resumed(forewarn, tmp_path):
    import_records(forewarn, tmp_path, RecordsBuilder().records)
    forewarn("model", "pause", "predictions")
    assert "paused" in forewarn("run", "--as-of", get_course_date(10), fails=True).stderr
    forewarn("model", "resume", "predictions")
    forewarn("run", "--as-of", get_course_date(10))
    assert len(export_risk_rows(forewarn)) == 20


def test_a_finished_courses_error_is_cleared_after_successful_training(forewarn, trained_history, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(load, "compute_records_revision", lambda *_: 1 / 0)
        assert "1 failure: old" in forewarn("run", "--as-of", get_course_date(11), fails=True).stderr
    assert "ZeroDivisionError" in forewarn("status").stdout
    forewarn("run", "--as-of", get_course_date(12))
    assert "ZeroDivisionError" not in forewarn("status").stdout


def test_a_failed_training_still_scores_with_the_active_model(forewarn, trained_history, monkeypatch):
    monkeypatch.setattr(train, "version", lambda _: "a later release")
    monkeypatch.setattr(train, "train_model", lambda *_: 1 / 0)
    result = forewarn("run", "--as-of", get_course_date(11), fails=True)
    assert "1 failure: the training" in result.stderr
    assert f"stat101, {get_course_date(11)}" in result.stderr
    assert export_risk_rows(forewarn)["absent"]["basis"] == "history"
