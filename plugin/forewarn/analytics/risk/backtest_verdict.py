"""Summarizes a track record in one sentence."""

from collections.abc import Callable
from statistics import fmean

from forewarn.analytics.risk.backtest_result import TrackRecord

MIN_STUDENTS_PER_OUTCOME = 10
TIE_MARGIN = 2  # pairs in 100


def format_verdict(record: TrackRecord, gettext: Callable[[str], str]) -> str:
    """Compares the mean weekly AUC with the rank sum's, or with the inactivity rule's in a record that lacks it."""
    weeks = [week for week in record.weeks if week.auc is not None]
    if not weeks or min(record.failed, record.passed) < MIN_STUDENTS_PER_OUTCOME:
        message = gettext(
            "Too few results to judge the warnings: %(failed)s failed or withdrew, and %(passed)s passed."
        )
        return message % {"failed": record.failed, "passed": record.passed}
    if record.has_rank_sum:
        baseline, baseline_aucs = gettext("a spreadsheet of activity and points"), [week.rank_sum_auc for week in weeks]
    else:
        baseline, baseline_aucs = gettext("days since the last activity"), [week.rule_auc for week in weeks]
    own, other = (
        round(100 * fmean(auc for auc in aucs if auc is not None))
        for aucs in ([week.auc for week in weeks], baseline_aucs)
    )
    if abs(own - other) <= TIE_MARGIN:
        comparison = gettext("Forewarn ranked this class about as well as %(baseline)s")
    elif own > other:
        comparison = gettext("Forewarn ranked this class better than %(baseline)s")
    else:
        comparison = gettext("Forewarn ranked this class worse than %(baseline)s")
    message = gettext(
        "%(comparison)s: it put a student who failed above one who passed %(own)s times in 100, against %(other)s."
    )
    return message % {"comparison": comparison % {"baseline": baseline}, "own": own, "other": other}
