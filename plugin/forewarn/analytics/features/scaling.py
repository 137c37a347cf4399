"""Rank and ratio transforms that are defined for empty groups."""

from statistics import NormalDist

import numpy as np

from forewarn.analytics.features.calendar import NumericArray


def compute_centered_ranks(values: NumericArray, peers: NumericArray) -> NumericArray:
    """Percentile ranks among `peers`, from -0.5 to 0.5, with ties averaged. Zero if `peers` is empty."""
    ordered = np.sort(peers)
    doubled_ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return (doubled_ranks - len(peers)) / (2 * max(len(peers), 1))


def divide_or_default(numerator: NumericArray, denominator: NumericArray | float, default: float = 0) -> NumericArray:
    quotient = np.full(numerator.shape, float(default))
    np.divide(numerator, denominator, out=quotient, where=np.asarray(denominator) > 0)
    return quotient


def compute_normal_cdf(z_scores: NumericArray) -> NumericArray:
    """Avoids scipy, whose import would add a third to each nightly worker's start-up time."""
    return np.asarray(np.vectorize(NormalDist().cdf, otypes=[float])(z_scores))
