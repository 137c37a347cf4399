"""The model of one PredictionTarget: logistic models refitted locally, plus boosted trees on their residuals."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import msgspec
import numpy as np
import polars as pl
import xgboost
from threadpoolctl import threadpool_limits

from forewarn.analytics.features.calendar import NumericArray
from forewarn.analytics.features.names import MEASURE_GROUPS
from forewarn.analytics.risk import logistic
from forewarn.analytics.risk.logistic import INTERCEPT, LogisticModel, build_feature_matrix, fit_logistic_model
from forewarn.analytics.types import Basis, Risk

FOLD_COUNT = 3

# In units of rows. A few hundred students move the prior's weights; a few dozen move little but the intercept.
RIDGE_PENALTIES: dict[Risk, float] = {"performance": 50, "engagement": 200}

# A student's rows all have one outcome, so a tree can gain this much from noise. Inactivity labels vary by day.
MIN_SPLIT_GAINS: dict[Risk, float] = {"performance": 20, "engagement": 0}

# A measure group is selected if it lowers the held-out log loss by this amount and by this many standard errors.
MIN_LOG_LOSS_GAIN, MIN_GAIN_Z_SCORE = 0.001, 1.5

BOOSTING_ROUNDS = 100
XGBOOST_PARAMS = {
    "objective": "binary:logistic",
    "max_depth": 4,
    "eta": 0.07,
    "subsample": 0.5,
    "colsample_bytree": 0.5,
    "min_child_weight": 60,
    "max_bin": 32,
    "nthread": 1,
}


class EnsembleMember(msgspec.Struct, frozen=True):
    formula: LogisticModel
    series: dict[str, LogisticModel] = {}  # replaces `formula` for each course series with training rows
    trees: str = ""  # the booster, in XGBoost's JSON format

    @property
    def feature_names(self) -> list[str]:
        return [self.formula.axis, *self.formula.feature_names]

    def get_logistic_model(self, table: pl.DataFrame) -> LogisticModel:
        """All rows of `table` must have the same `series`."""
        return self.series.get(table["series"][0], self.formula)

    def predict_log_odds(self, table: pl.DataFrame) -> NumericArray:
        log_odds = np.zeros(len(table))
        for partition in table.with_row_index().partition_by("series"):
            log_odds[partition["index"].to_numpy()] = self.get_logistic_model(partition).predict_log_odds(partition)
        if self.trees:
            log_odds += _load_booster(self.trees).predict(self._build_dmatrix(table), output_margin=True)
        return log_odds

    def compute_contributions(self, table: pl.DataFrame) -> list[tuple[str, NumericArray]]:
        """Each feature's log-odds contributions in one course: its linear term, then its SHAP value in the trees."""
        formula = self.get_logistic_model(table)
        contributions = list(zip(formula.weights, formula.compute_contributions(table).T, strict=True))
        if self.trees:
            shap = _load_booster(self.trees).predict(self._build_dmatrix(table), pred_contribs=True)
            contributions += zip([*self.feature_names, INTERCEPT], shap.T, strict=True)
        return contributions

    def _build_dmatrix(self, table: pl.DataFrame) -> xgboost.DMatrix:
        features = build_feature_matrix(table, self.feature_names)
        return xgboost.DMatrix(features, base_margin=np.zeros(len(table)), nthread=1)


class Ensemble(msgspec.Struct, frozen=True):
    """One member per fold of students, trained without that fold. The prior is an ensemble of one member.

    A student's fold never changes, so a model of any age can be evaluated out of fold.
    """

    basis: Basis
    members: tuple[EnsembleMember, ...]
    known_series: tuple[str, ...] = ()  # the course series with enough training rows to train a model by themselves

    def compute_base_rate(self, table: pl.DataFrame) -> float:
        return float(np.mean([member.get_logistic_model(table).usual_rate for member in self.members]))

    def predict_log_odds(self, table: pl.DataFrame) -> NumericArray:
        return np.asarray(np.mean([member.predict_log_odds(table) for member in self.members], axis=0))

    def predict_out_of_fold(self, rows: pl.DataFrame) -> NumericArray:
        log_odds = np.zeros(len(rows))
        folds = rows["fold"].to_numpy() % len(self.members)
        for fold in np.unique(folds):
            log_odds[folds == fold] = self.members[fold].predict_log_odds(rows.filter(folds == fold))
        return log_odds

    def compute_contributions(self, table: pl.DataFrame) -> dict[str, NumericArray]:
        total: dict[str, NumericArray] = defaultdict(lambda: np.zeros(len(table)))
        for member in self.members:
            for name, contribution in member.compute_contributions(table):
                total[name] += contribution / len(self.members)
        return dict(total)


def train_ensemble(rows: pl.DataFrame, risk: Risk, prior: LogisticModel, basis: Basis) -> Ensemble:
    """`rows` must have students in every `fold`."""
    training_sets = [rows.filter(pl.col("fold") != fold) for fold in range(FOLD_COUNT)]
    with threadpool_limits(1), ThreadPoolExecutor(FOLD_COUNT) as executor:  # NumPy and XGBoost release the GIL
        return Ensemble(basis, tuple(executor.map(partial(_train_member, risk=risk, prior=prior), training_sets)))


def _train_member(rows: pl.DataFrame, risk: Risk, prior: LogisticModel) -> EnsembleMember:
    formula = fit_logistic_model(rows, risk, prior.feature_names, prior, RIDGE_PENALTIES[risk])
    if measure_names := _select_measure_features(rows, risk, formula):
        formula = fit_logistic_model(rows, risk, prior.feature_names + measure_names, prior, RIDGE_PENALTIES[risk])
    series = {}
    if rows["series"].n_unique() > 1:
        for (name,), partition in rows.partition_by("series", as_dict=True).items():
            series[name] = fit_logistic_model(partition, risk, formula.feature_names, formula, RIDGE_PENALTIES[risk])
    linear = EnsembleMember(formula, series)
    labels, margins = rows[risk].to_numpy(), linear.predict_log_odds(rows)
    matrix = xgboost.DMatrix(build_feature_matrix(rows, linear.feature_names), labels, base_margin=margins, nthread=1)
    booster = xgboost.train(XGBOOST_PARAMS | {"gamma": MIN_SPLIT_GAINS[risk]}, matrix, BOOSTING_ROUNDS)
    return EnsembleMember(formula, series, booster.save_raw("json").decode())


def _select_measure_features(rows: pl.DataFrame, risk: Risk, formula: LogisticModel) -> list[str]:
    """Selects measure groups by cross-validation over the member's two folds, on the rows that have the group."""
    selected: list[str] = []
    for names in MEASURE_GROUPS.values():
        folds = rows.filter(pl.any_horizontal(pl.col(names) != 0)).partition_by("fold")
        if len(folds) < 2:
            continue
        gains = pl.concat(_compute_gains(train, test, risk, formula, names) for train, test in (folds, folds[::-1]))
        mean_gains = gains.group_by("learner", maintain_order=True).mean()["gain"].to_numpy()
        if mean_gains.mean() > max(MIN_LOG_LOSS_GAIN, MIN_GAIN_Z_SCORE * mean_gains.std() / np.sqrt(len(mean_gains))):
            selected += names
    return selected


def _compute_gains(
    train: pl.DataFrame, test: pl.DataFrame, risk: Risk, prior: LogisticModel, names: tuple[str, ...]
) -> pl.DataFrame:
    """The reduction in log loss on each row of `test` from adding the features `names` to the model."""
    losses = []
    for feature_names in (prior.feature_names, [*prior.feature_names, *names]):
        model = fit_logistic_model(train, risk, feature_names, prior, RIDGE_PENALTIES[risk])
        losses.append(logistic.compute_log_losses(test[risk].to_numpy(), model.predict_log_odds(test)))
    return test.select("learner", gain=losses[0] - losses[1])


@lru_cache(maxsize=32)
def _load_booster(trees: str) -> xgboost.Booster:
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(trees, "utf-8"))
