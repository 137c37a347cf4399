"""Action n-grams, ranked by how well they separate success from failure."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from forewarn.studies import common, words
from forewarn.studies.attempts import Attempt

NGRAM_LENGTHS = (1, 2, 3)
MAX_RANKED_NGRAMS = 10


def iter_ngrams(actions: Sequence[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(actions[offset:] for offset in range(length)), strict=False)


def compute_wllr(a: float, b: float, a_total: float, b_total: float) -> float:
    """Weighted log-likelihood ratio of `a / a_total` to `b / b_total`. A `b` of zero is smoothed to 0.5."""
    return a / a_total * math.log(a / a_total / (max(b, 0.5) / b_total)) if a and b_total else 0.0


def rank_ngrams(attempts: Sequence[Attempt]) -> common.StudyResult:
    """Returns the top n-grams of each length, by outcome (`success`, `failure`) and measure (`chi_square`, `wllr`)."""
    groups = [[attempt for attempt in attempts if attempt.failed == failed] for failed in (False, True)]
    ranked: common.StudyResult = {outcome: {"chi_square": [], "wllr": []} for outcome in ("success", "failure")}
    for length in NGRAM_LENGTHS:
        rows = _score_ngrams(groups, length)
        for outcome, by_measure in ranked.items():
            typical = [row for row in rows if row["outcome"] == outcome]
            for measure in by_measure:
                by_measure[measure] += sorted(typical, key=lambda row: -row[measure])[:MAX_RANKED_NGRAMS]
    return ranked


def _score_ngrams(groups: list[list[Attempt]], length: int) -> list[common.StudyResult]:
    by_attempt = [[list(iter_ngrams(attempt.actions, length)) for attempt in group] for group in groups]
    uses = [Counter(chain.from_iterable(group)) for group in by_attempt]
    users = [Counter(chain.from_iterable(map(set, group))) for group in by_attempt]
    ngrams = sorted(ngram for ngram, count in (users[0] + users[1]).items() if count >= common.MIN_NGRAM_SUPPORT)
    totals, sizes = [counts.total() for counts in uses], [len(group) for group in groups]
    rows, test_count = [], len(NGRAM_LENGTHS) * len(ngrams)
    for ngram in ngrams:
        high, low = (0, 1) if uses[0][ngram] * totals[1] > uses[1][ngram] * totals[0] else (1, 0)
        counts = uses[high][ngram], uses[low][ngram], totals[high], totals[low]
        # Repeated uses by one student are not independent, so the significance test counts students, not uses.
        user_counts = users[high][ngram], users[low][ngram], sizes[high], sizes[low]
        row = {
            "gram": ngram,
            "words": words.format_action_path(ngram),
            "outcome": ("success", "failure")[high],
            "chi_square": common.compute_chi_square(*counts),
            "wllr": compute_wllr(*counts),
            "share_of_successes": users[0][ngram] / sizes[0],
            "share_of_failures": users[1][ngram] / sizes[1],
            "beats_chance": common.is_significantly_higher(*user_counts, test_count),
        }
        rows.append(row)
    return rows
