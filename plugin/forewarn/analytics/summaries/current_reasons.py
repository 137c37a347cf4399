"""Qualifies the reasons that facts after their run have overtaken. Their `code` and `values` never change."""

from collections.abc import Sequence
from datetime import datetime
from gettext import NullTranslations

import msgspec

from forewarn.analytics.risk.reason_registry import STUDENT_REASON_TYPES
from forewarn.analytics.summaries.types import AssessmentSummary, LearnerSummary
from forewarn.analytics.types import Reason

MAX_TITLES = 3

_ACTIVITY_GROUPS, _WORK_GROUPS = ("activity", "materials", "preparation"), ("submissions", "scores", "timing")


def qualify_reasons(
    reasons: Sequence[Reason], summary: LearnerSummary, assessments: Sequence[AssessmentSummary], day_start: datetime
) -> tuple[Reason, ...]:
    """Sets each reason's `current`. `day_start` is the start of the run's day."""
    return tuple(
        msgspec.structs.replace(reason, current=_build_current(reason.code, summary, assessments, day_start))
        for reason in reasons
    )


def format_qualified_reason(reason: Reason, scored_text: str, translations: NullTranslations) -> str:
    """`scored_text` is the sentence for the reason as the run gave it."""
    _, current = translations.gettext, reason.current
    match current["change"]:
        case "active":
            return _format_resumed_activity(reason, translations)
        case "earlier_activity":
            return _("Earlier activity has arrived late; this warning will be checked again")
        case "submitted" | "waived":
            is_submitted = current["change"] == "submitted"
            template = _("Has now handed in %(titles)s") if is_submitted else _("No longer owes %(titles)s")
            text = template % current
            return (
                _("%(news)s; still missing: %(missing)s") % {"news": text, **current} if "missing" in current else text
            )
        case "more_activity":
            return _("%(reason)s (before the latest activity)") % {"reason": scored_text}
        case _:
            return _("%(reason)s (before the latest work)") % {"reason": scored_text}


def _build_current(
    code: str, summary: LearnerSummary, assessments: Sequence[AssessmentSummary], day_start: datetime
) -> dict[str, str]:
    group = STUDENT_REASON_TYPES[code].feature_group
    if code == "missed_work":
        return _build_current_missed_work(summary, assessments)
    if group in _WORK_GROUPS and summary.has_new_work:
        return {"change": "more_work"}
    if group not in _ACTIVITY_GROUPS or not summary.has_new_activity:
        return {}
    if code not in ("silent", "never_active"):
        return {"change": "more_activity"}
    return {"change": "active" if summary.last_active and summary.last_active >= day_start else "earlier_activity"}


def _build_current_missed_work(summary: LearnerSummary, assessments: Sequence[AssessmentSummary]) -> dict[str, str]:
    rows = zip(assessments, summary.scored_values.work, summary.work, strict=True)
    results = [(assessment.title, new) for assessment, old, new in rows if old.state == "missing"]
    if not (resolved := [(title, result) for title, result in results if result.state != "missing"]):
        return {}
    missing_titles = [title for title, result in results if result.state == "missing"]
    change = "submitted" if all(result.submitted for _, result in resolved) else "waived"
    current = {"change": change, "titles": _join_titles([title for title, _ in resolved])}
    return current | {"missing": _join_titles(missing_titles)} if missing_titles else current


def _join_titles(titles: Sequence[str]) -> str:
    return ", ".join([*titles[:MAX_TITLES], "…"] if len(titles) > MAX_TITLES else titles)


def _format_resumed_activity(reason: Reason, translations: NullTranslations) -> str:
    if reason.code == "never_active":
        return translations.gettext("Has now been active for the first time")
    ngettext, days = translations.ngettext, int(reason.values["days"])
    if reason.values.get("teaching_days"):
        template = ngettext(
            "Active again, after a gap of %(days)s teaching day",
            "Active again, after a gap of %(days)s teaching days",
            days,
        )
    else:
        template = ngettext(
            "Active again, after a gap of %(days)s day", "Active again, after a gap of %(days)s days", days
        )
    return template % reason.values
