import msgspec
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from forewarn.analytics.features.names import MEASURE_GROUPS
from forewarn.analytics.risk import model as models
from forewarn.analytics.risk.labels import build_training_rows, compute_outcome_labels
from forewarn.analytics.risk.model import RiskModel, sample_training_rows, train_model
from forewarn.analytics.risk.promotion import evaluate_candidate
from forewarn.course import Target
from tests.support.classes import (
    COURSE_LENGTH_DAYS,
    PRIOR,
    RecordsBuilder,
    compute_features_on,
    compute_forecast,
    get_course_date,
    get_course_noon,
    index_by_learner,
    simulate_class,
)

DAY_AFTER_END = get_course_date(COURSE_LENGTH_DAYS)


@pytest.fixture(scope="module")
def rows():
    return build_training_rows(simulate_class(240).records, DAY_AFTER_END)


@pytest.fixture(scope="module")
def model(rows):
    return train_model("performance", rows, PRIOR)


def set_outcomes(builder, **outcomes):
    builder.parts["outcomes"] = [{"learner": learner, "outcome": outcome} for learner, outcome in outcomes.items()]
    return builder


def test_a_finished_course_gives_the_same_rows_on_any_later_day():
    records = simulate_class(20).records
    assert_frame_equal(build_training_rows(records, DAY_AFTER_END), build_training_rows(records, get_course_date(900)))


def test_a_running_course_labels_only_completed_inactivity_windows():
    records = simulate_class(20).records
    training_rows = build_training_rows(records, get_course_date(40))
    assert_frame_equal(
        training_rows, build_training_rows(records.filter_as_of(get_course_date(40)), get_course_date(40))
    )
    assert training_rows["performance"].is_null().all()
    assert training_rows["day"].min() == get_course_date(5)
    assert training_rows["day"].max() == get_course_date(18)  # the next sampled day is 27
    assert build_training_rows(records, get_course_date(10)).schema == training_rows.schema
    assert train_model("engagement", build_training_rows(records, get_course_date(10)), PRIOR) is None


def test_inactivity_is_fourteen_teaching_days_without_events_or_submissions():
    builder = (
        RecordsBuilder(breaks=((get_course_date(30), get_course_date(39)),))
        .add_student("back", [0, 42])
        .add_student("hands in", [0], [None, 50])
    )
    training_rows = build_training_rows(builder.records, get_course_date(70))
    for learner, next_seen in (("back", 32), ("hands in", 23)):  # in teaching days
        labels = (
            training_rows.filter(pl.col("day") <= get_course_date(next_seen), learner=learner)
            .select("day", "engagement")
            .rows()
        )
        assert {silent for _, silent in labels} == {True, False}
        assert all(silent == (date <= get_course_date(next_seen - 14)) for date, silent in labels)


def test_outage_days_give_no_rows_and_overlapping_windows_no_labels():
    training_rows = build_training_rows(
        set_outcomes(RecordsBuilder().remove_events(30, 49), s01="pass").records, DAY_AFTER_END
    )
    assert training_rows.filter(pl.col("day").is_between(get_course_date(32), get_course_date(50))).is_empty()
    assert (
        training_rows.filter(pl.col("day").is_between(get_course_date(17), get_course_date(50)))["engagement"]
        .is_null()
        .all()
    )
    assert not training_rows["engagement"].any()


def test_a_withdrawn_student_has_no_later_rows_and_an_early_drop_has_no_label():
    builder = (
        RecordsBuilder()
        .add_student("early", range(5), left=get_course_noon(9))
        .add_student("later", range(30), left=get_course_noon(40))
    )
    training_rows = build_training_rows(
        set_outcomes(builder, early="withdrawn", later="withdrawn", s01="pass").records, DAY_AFTER_END
    )
    assert get_course_date(30) < training_rows.filter(learner="later")["day"].max() <= get_course_date(40)
    assert training_rows.filter(learner="later")["performance"].all()
    assert training_rows.filter(learner="early")["performance"].is_null().all()
    assert training_rows.filter(learner="s02")["performance"].is_null().all()


def test_a_grade_is_compared_with_the_pass_mark():
    builder = RecordsBuilder(3, pass_mark=50)
    builder.parts["outcomes"] = [{"learner": "s00", "grade": 49.5}, {"learner": "s01", "grade": 50}]
    assert dict(compute_outcome_labels(builder.records).rows()) == {"s00": True, "s01": False}


def test_a_target_is_labelled_by_its_own_score():
    builder = (
        RecordsBuilder(target=Target("q3", 78))
        .add_student("absent", range(9))
        .add_student("excused", range(9))
        .add_student("ungraded", range(9))
    )
    builder.add_score("excused", "q3", excused=True).add_score("ungraded", "q3", submitted=get_course_noon(37))
    training_rows = build_training_rows(builder.records, DAY_AFTER_END).drop_nulls("performance")
    labels = dict(training_rows.select("learner", "performance").unique().rows())
    assert training_rows["day"].max() <= get_course_date(37)
    assert [labels.get(key) for key in ("s02", "s03", "absent", "excused", "ungraded")] == [
        True,
        False,
        True,
        None,
        None,
    ]


def test_a_history_of_thirty_students_trains_nothing():
    assert (
        train_model(
            "performance", build_training_rows(simulate_class(30, invert_outcomes=True).records, DAY_AFTER_END), PRIOR
        )
        is None
    )


def test_training_is_deterministic_and_the_model_round_trips_through_json(rows, model):
    assert train_model("performance", rows.reverse(), PRIOR) == model
    assert msgspec.json.decode(msgspec.json.encode(model), type=RiskModel) == model
    assert (model.basis, model.courses, model.students) == ("history", ("stat101",), 240)
    assert model.metrics.auc > 0.7


def test_shuffled_outcomes_score_near_chance(rows):
    outcomes = rows.select("learner", "performance").unique().sort("learner")
    shuffled = rows.drop("performance").join(outcomes.with_columns(pl.col("performance").shuffle(1)), "learner")
    assert train_model("performance", shuffled, PRIOR).metrics.auc == pytest.approx(0.5, abs=0.08)


def test_an_ensemble_member_is_independent_of_its_held_out_fold(rows, model):
    sampled_rows = sample_training_rows(rows, "performance")
    flipped_rows = sampled_rows.with_columns(performance=pl.col("performance") ^ (pl.col("fold") == 0))
    members = train_model("performance", flipped_rows, PRIOR).ensembles["performance"].members
    assert members[0] == model.ensembles["performance"].members[0]
    assert members[1] != model.ensembles["performance"].members[1]


def test_rows_are_capped_and_few_are_displaced_by_new_ones(rows, monkeypatch):
    monkeypatch.setattr(models, "MAX_TRAINING_ROWS", 1000)
    before, after = sample_training_rows(rows.head(3000), "performance"), sample_training_rows(rows, "performance")
    assert len(after) == 1000
    assert len(after.join(before, ["learner", "day"], "semi")) > 800


def test_contributions_sum_to_the_log_odds_when_a_feature_is_missing(model):
    table = compute_features_on(simulate_class(30, seed=1).records, get_course_date(40)).drop("forum_rank")
    ensemble = model.ensembles["performance"]
    assert sum(ensemble.compute_contributions(table).values()) == pytest.approx(
        ensemble.predict_log_odds(table), abs=1e-4
    )


def test_a_running_course_trains_engagement_with_term_basis():
    builder = simulate_class(150)
    training_rows = build_training_rows(builder.records, get_course_date(60))
    trained = {risk: train_model(risk, training_rows, PRIOR) for risk in ("performance", "engagement")}
    forecast = compute_forecast(builder, 60, models=trained)
    assert (forecast.performance_basis, forecast.engagement_basis) == ("prior", "term")


def test_a_target_uses_the_prior_until_there_is_history_with_targets(model):
    assert compute_forecast(RecordsBuilder(), 20, models={"performance": model}).performance_basis == "history"
    assert (
        compute_forecast(RecordsBuilder(target=Target("q3")), 20, models={"performance": model}).performance_basis
        == "prior"
    )


def test_only_the_predictive_measure_group_is_selected(rows):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (2, len(rows)))
    predictive_feature = (pl.col("performance") * 0.4 - 0.2 + pl.Series(noise[0]) / 2).alias("struggled_share")
    trained = train_model("performance", rows.with_columns(predictive_feature, reading_back=noise[1]), PRIOR)
    for member in trained.ensembles["performance"].members:
        assert set(MEASURE_GROUPS["persistence"]) <= set(member.feature_names)
        assert not set(MEASURE_GROUPS["reading"]) & set(member.feature_names)


def test_each_series_gets_its_own_base_rate(rows):
    easy_rows = build_training_rows(simulate_class(240, seed=1, key="easy").records, DAY_AFTER_END)
    easy_rows = easy_rows.with_columns(pl.col("performance") & pl.col("learner").str.ends_with("1"))
    trained = {"performance": train_model("performance", pl.concat([rows, easy_rows]), PRIOR)}
    hard_forecast, easy_forecast = (
        compute_forecast(simulate_class(40, seed=2, series=name), 30, models=trained) for name in ("stat101", "easy")
    )
    assert (
        sum(p.performance_risk for p in easy_forecast.predictions)
        < sum(p.performance_risk for p in hard_forecast.predictions) / 2
    )


def test_a_candidate_beats_the_prior_where_the_prior_is_wrong():
    training_rows = build_training_rows(simulate_class(240, invert_outcomes=True).records, DAY_AFTER_END)
    candidate = train_model("performance", training_rows, PRIOR)
    evaluation = evaluate_candidate(candidate, None, training_rows, PRIOR)
    assert evaluation.should_promote
    assert evaluation.candidate_metrics == candidate.metrics
    assert evaluation.current_metrics.auc < 0.5 < evaluation.candidate_metrics.auc
    next_term = simulate_class(100, seed=1, invert_outcomes=True)
    risks = index_by_learner(compute_forecast(next_term, 50, models={"performance": candidate}))
    failed = compute_outcome_labels(next_term.records)
    assert roc_auc_score(failed["failed"], [risks[key].performance_risk for key in failed["learner"]]) > 0.6


def test_a_worse_candidate_is_rejected_and_an_outdated_model_is_replaced(rows, model):
    inverted_model = train_model("performance", rows.with_columns(~pl.col("performance")), PRIOR)
    assert not evaluate_candidate(inverted_model, model, rows, PRIOR).should_promote
    assert not evaluate_candidate(inverted_model, None, rows, PRIOR).should_promote
    assert evaluate_candidate(model, inverted_model, rows, PRIOR).should_promote
    assert evaluate_candidate(model, model, rows, PRIOR).should_promote


def test_a_model_of_a_deleted_course_is_not_the_baseline(rows, model):
    evaluation = evaluate_candidate(model, msgspec.structs.replace(model, courses=("gone",)), rows, PRIOR)
    assert evaluation.current_metrics == evaluate_candidate(model, None, rows, PRIOR).current_metrics


def test_downsampling_preserves_the_training_samples_and_every_course(monkeypatch):
    monkeypatch.setattr(models, "MAX_TRAINING_ROWS", 50)
    tables = [
        build_training_rows(simulate_class(20, seed, key=f"c{seed}").records, get_course_date(60 + 10 * seed))
        for seed in range(5)
    ]
    all_rows, downsampled_rows = pl.concat(tables), models.downsample_training_rows(tables)
    assert len(downsampled_rows) < len(all_rows) / 3
    assert set(downsampled_rows["course"]) == set(all_rows["course"])
    for risk in ("performance", "engagement"):
        assert sample_training_rows(downsampled_rows, risk).equals(sample_training_rows(all_rows, risk))
