"""Estimates the difference in an outcome between contacted students and their matched controls."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import stdtrit

from forewarn.analytics.features.calendar import NumericArray
from forewarn.analytics.reporting.matching import COVARIATES, MATCH_SCHEMA
from forewarn.analytics.reporting.types import Comparison, ContactOutcomes, Estimate

MIN_ARM_SIZE = 20  # persons
QUANTILE = 0.995  # for 99% intervals, since a report tests two outcomes and is made repeatedly
# The linear adjustment has a bias that no sample size removes, so this share of it is added to the margin.
ADJUSTMENT_TOLERANCE = 0.5
_MATCH_KEY = ("course", "match")


def compare_contact_outcomes(matches_by_course: Sequence[pl.DataFrame]) -> ContactOutcomes:
    """Each frame is a result of `match_contacts`."""
    frames = matches_by_course or [MATCH_SCHEMA.to_frame()]
    matches = pl.concat(frame.with_columns(course=index) for index, frame in enumerate(frames))
    return ContactOutcomes(
        matched_count=int(matches["is_contacted"].sum()),
        activity=_compare_arms(matches, "active", "contacted_in_window"),
        passing=_compare_arms(matches, "passed", "contacted_in_course"),
    )


def _compare_arms(matches: pl.DataFrame, outcome: str, later_contact: str) -> Comparison | None:
    """Weighted least squares on the matched rows, which removes the imbalance left inside the calipers.

    A fixed effect per match would leave too little variation for the slopes when staff choose the top of the list.
    """
    rows = matches.drop_nulls(outcome).filter(pl.col("is_contacted").n_unique().over(_MATCH_KEY) == 2)
    rows = rows.with_columns(weight=1 / pl.len().over(*_MATCH_KEY, "is_contacted"))
    contacted, controls = rows.filter(is_contacted=1), rows.filter(is_contacted=0)
    if min(contacted["person_id"].n_unique(), controls["person_id"].n_unique()) < MIN_ARM_SIZE:
        return None
    weights = rows["weight"].to_numpy()
    treatment = _compute_residuals(rows, "is_contacted", COVARIATES, ("course", "stratum"))
    if (information := weights @ treatment**2) < 1:
        return None  # the covariates determine who was contacted
    coefficients = weights * treatment / information
    difference = float(coefficients @ rows[outcome].to_numpy())
    contacted_rate = float(contacted[outcome].to_numpy().mean())
    adjustment = contacted_rate - float(np.average(controls[outcome], weights=controls["weight"])) - difference
    margin = _compute_margin(rows, outcome, coefficients) + ADJUSTMENT_TOLERANCE * abs(adjustment)
    control_rate = min(max(contacted_rate - difference, 0), 1)
    return Comparison(
        contacted_count=len(contacted),
        control_count=controls["person_id"].n_unique(),
        contacted_rate=contacted_rate,
        control_rate=control_rate,
        difference=Estimate(contacted_rate - control_rate, max(difference - margin, -1), min(difference + margin, 1)),
        later_contact_share=float(np.average(controls[later_contact], weights=controls["weight"])),
    )


def _compute_margin(rows: pl.DataFrame, outcome: str, coefficients: NumericArray) -> float:
    """The half-width of the interval of `coefficients @ outcome`, with a sandwich variance clustered by person.

    A person can be a control many times, be contacted later, and take several courses. The residuals come from a model
    without the fixed effects of the courses, which would absorb a reused control's error in a small course.
    """
    residuals = _compute_residuals(rows, outcome, (*COVARIATES, "is_contacted"), ["stratum"])
    clusters = np.unique(rows["person_id"].to_numpy(), return_inverse=True)[1]
    leverages = np.bincount(clusters, np.abs(coefficients)) ** 2
    effective_count = leverages.sum() ** 2 / (leverages**2).sum()  # Satterthwaite's degrees of freedom
    parameter_count = len(COVARIATES) + 1 + rows["stratum"].n_unique()
    variance = (np.bincount(clusters, coefficients * residuals) ** 2).sum() * len(rows) / (len(rows) - parameter_count)
    # One pseudo-observation keeps the interval from collapsing when nearly all outcomes are equal.
    variance += (coefficients**2).sum() / len(leverages)
    return float(stdtrit(effective_count, QUANTILE) * np.sqrt(variance))


def _compute_residuals(
    rows: pl.DataFrame, target: str, predictors: Sequence[str], fixed_effects: Sequence[str]
) -> NumericArray:
    values, weight = pl.col(target, *predictors), pl.col("weight")
    centered = rows.select(values - ((values * weight).sum() / weight.sum()).over(fixed_effects)).to_numpy()
    scaled = centered * np.sqrt(rows["weight"].to_numpy())[:, None]
    # The ridge term keeps a covariate that is constant within each fixed effect from fitting rounding errors.
    gram = scaled[:, 1:].T @ scaled[:, 1:] + 1e-6 * np.eye(len(predictors))
    return np.asarray(centered[:, 0] - centered[:, 1:] @ np.linalg.solve(gram, scaled[:, 1:].T @ scaled[:, 0]))
