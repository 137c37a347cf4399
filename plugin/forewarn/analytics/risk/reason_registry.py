"""Every reason about a student: its rule, its wording, and how the panel treats it."""

from collections.abc import Mapping
from dataclasses import dataclass
from gettext import NullTranslations
from typing import Any, Literal

import polars as pl

from forewarn.analytics.risk.reading_messages import translate_reading_reason
from forewarn.analytics.risk.reason_types import ReasonType, _
from forewarn.analytics.risk.warning_registry import WARNING_TYPES

EvidenceKind = Literal[
    "total_activity", "weekly_activity", "materials", "missing_work", "late_work", "scores", "preparation"
]


@dataclass(frozen=True, kw_only=True)
class StudentReasonType(ReasonType):
    """The expressions read the feature table, with one row per student. No condition depends on rank alone."""

    label: str  # msgid of the option in the student list's filter
    feature_group: str  # key of reasons.FEATURES_BY_GROUP
    trigger_condition: pl.Expr | None  # can raise a level; None if `reading_signals` builds the reason
    hold_condition: pl.Expr | None = None  # looser; applies only to students flagged in the previous run
    learned_condition: pl.Expr | None = None  # looser; applies only to a risk learned from earlier offerings
    values: dict[str, pl.Expr]
    can_raise_level: bool = True  # False: shown for a flagged student, but never flags one
    template_topic: str  # selects the default message to the student
    evidence: EvidenceKind | None = None


def _translate_silent(translations: NullTranslations, values: Mapping[str, Any]) -> str:
    ngettext, days = translations.ngettext, values["days"]
    if values.get("teaching_days"):
        message = ngettext("No activity for %(days)s teaching day", "No activity for %(days)s teaching days", days)
    else:
        message = ngettext("No activity for %(days)s day", "No activity for %(days)s days", days)
    if values.get("class_active"):
        return translations.gettext("%(silence)s; most of the class was active this week") % {"silence": message}
    return message


def _translate_missed_work(translations: NullTranslations, values: Mapping[str, Any]) -> str:
    if values["count"] > 1:
        return translations.ngettext(
            "Has missed %(count)s assessment, most recently %(title)s",
            "Has missed %(count)s assessments, most recently %(title)s",
            values["count"],
        )
    if not values.get("class_done", 1):
        return translations.gettext("Has not handed in %(title)s")
    if values.get("unmarked"):
        return translations.gettext("Has no mark for %(title)s; most of the class has one")
    return translations.gettext("Has not handed in %(title)s; most of the class has")


def _is_low_score(score_column: str, class_column: str, tolerance: float = 0) -> pl.Expr:
    class_threshold = pl.min_horizontal(pl.col(class_column) - 0.15, 0.6)
    return pl.col(score_column) < pl.max_horizontal("low_score_threshold", class_threshold) + tolerance


def _is_low_total(max_share: pl.Expr) -> pl.Expr:
    """In a sparse class a total rests on a few visits, so it must be far lower, and over at least three weeks."""
    is_low_if_sparse = (_enrolled_days >= 21) & (_class_events >= 20) & (_event_count <= 0.25 * _class_events)
    is_low = (_class_events >= 5) & (_event_count <= max_share * _class_events)
    return pl.when(_is_sparse).then(is_low_if_sparse).otherwise(is_low)


def _to_percent(column: str) -> pl.Expr:
    return (pl.col(column) * 100).round().cast(pl.Int64, strict=False)


_silent_days, _recent_days, _earlier_days = map(pl.col, ("silent_days", "recent_days", "earlier_days"))
_class_days, _window, _enrolled_days = map(pl.col, ("class_recent_days", "window", "own_days"))
# If most of the class is inactive too, a student must be inactive for twice as long. Where inactive weeks are common
# and missed work will identify a dropout anyway, the inactivity must be long enough to be rare.
_is_sparse = pl.col("has_required_work") & (pl.col("rare_inactive_weeks") >= 3)
_inactivity_factor = (
    pl.when(_is_sparse).then("rare_inactive_weeks").when(pl.col("class_lately") > 0.5).then(1).otherwise(2)
)
_had_regular_activity = pl.col("is_observed") & (_enrolled_days >= 28) & (_earlier_days >= 5)
_has_full_window = pl.col("is_observed") & (_enrolled_days >= pl.max_horizontal(_window, 7))
_has_core_items = (_enrolled_days >= 7) & (pl.col("core_items") >= 5)
_event_count, _class_events = pl.col("event_count"), pl.col("class_events")
_active_days, _class_active_days = pl.col("active_day_count"), pl.col("class_active_days")
_expected_grade = pl.col("expected_grade").round()
_late_items = pl.col("core_late")
_is_early = _enrolled_days < 28  # totals over fewer days differ more by chance
_SUGGEST_SCHEDULE = _("Ask how they are studying, and suggest two or three fixed times a week.")
_SUGGEST_MATERIALS = _("Point them to the few materials that matter most for catching up.")

# Order matters: the first match in a feature group wins, and earlier entries win ties between groups.
STUDENT_REASON_TYPES = {
    "never_active": StudentReasonType(
        lambda translations, values: translations.ngettext(
            "Has never been active; %(days)s teaching day has passed",
            "Has never been active; %(days)s teaching days have passed",
            values["days"],
        ),
        next_step=_("Ask whether they can get into the course and still mean to take it."),
        label=_("Never active"),
        feature_group="activity",
        trigger_condition=~pl.col("ever_active") & (_silent_days >= (5 + 2 * _is_sparse) * _inactivity_factor),
        hold_condition=~pl.col("ever_active") & (_silent_days >= 5),
        values={"days": _silent_days},
        template_topic="never_active",
        evidence="total_activity",
    ),
    "silent": StudentReasonType(
        _translate_silent,
        next_step=_("Ask how they are, and name one small step to start again with."),
        label=_("Gone silent"),
        feature_group="activity",
        trigger_condition=pl.col("ever_active") & (_silent_days >= 7 * _inactivity_factor),
        hold_condition=pl.col("ever_active") & (_silent_days >= 7),
        values={
            "days": _silent_days,
            "class_active": (pl.col("class_this_week") > 0.5).cast(pl.Int8),
            "teaching_days": (pl.col("silent_dates") > _silent_days).cast(pl.Int8),  # 1 if the period spans a break
        },
        template_topic="silence",
        evidence="weekly_activity",
    ),
    "activity_dropped": StudentReasonType(
        _("Active on %(days)s of the last 14 teaching days, down from %(earlier_days)s of the 14 before"),
        next_step=_("Ask whether something has changed for them lately."),
        label=_("Activity dropped"),
        feature_group="activity",
        trigger_condition=_had_regular_activity & (_recent_days < _class_days) & (_recent_days * 4 <= _earlier_days),
        hold_condition=_had_regular_activity & (_recent_days < _class_days) & (_recent_days * 2 <= _earlier_days),
        values={"days": _recent_days, "earlier_days": _earlier_days},
        template_topic="silence",
        evidence="weekly_activity",
    ),
    "low_activity": StudentReasonType(
        _("Active on %(days)s of the last %(window)s teaching days; half of the class on %(class_days)s or more"),
        next_step=_SUGGEST_SCHEDULE,
        label=_("Seldom active"),
        feature_group="activity",
        trigger_condition=_has_full_window
        & (_window >= 10)  # one active day in the first week is common
        & (_recent_days * 7 <= _window)
        & (_class_days >= 3 + 2 * _is_sparse)
        & (_recent_days * 3 <= _class_days),
        hold_condition=_has_full_window & (_recent_days < _class_days) & (_recent_days * 3 <= _class_days * 2),
        values={"days": _recent_days, "window": _window, "class_days": _class_days},
        template_topic="silence",
        evidence="weekly_activity",
    ),
    "low_total_activity": StudentReasonType(
        lambda translations, values: translations.ngettext(
            "Has %(count)s recorded action so far; half of the class has %(class_count)s or more",
            "Has %(count)s recorded actions so far; half of the class has %(class_count)s or more",
            values["count"],
        ),
        next_step=_SUGGEST_SCHEDULE,
        label=_("Little activity"),
        feature_group="activity",
        trigger_condition=_is_low_total(pl.when(_is_early).then(0.25).otherwise(0.5))
        & (_enrolled_days >= 14)
        & (~_is_early | (_class_days >= 3)),
        learned_condition=_is_low_total(pl.lit(0.8)),
        values={"count": _event_count, "class_count": _class_events},
        template_topic="behind",
        evidence="weekly_activity",
    ),
    "few_active_days": StudentReasonType(
        _("Active on %(days)s of the %(total)s recorded teaching days; half of the class on %(class_days)s or more"),
        next_step=_SUGGEST_SCHEDULE,
        label=_("Few active days"),
        feature_group="activity",
        trigger_condition=(_class_active_days >= 10) & (_active_days * (3 + _is_early) <= _class_active_days),
        learned_condition=(_class_active_days >= 5) & (_active_days <= 0.7 * _class_active_days),
        values={"days": _active_days, "total": _enrolled_days, "class_days": _class_active_days},
        template_topic="behind",
        evidence="weekly_activity",
    ),
    "behind_materials": StudentReasonType(
        _("Has opened %(opened)s of the %(total)s items that most of the class has opened"),
        next_step=_SUGGEST_MATERIALS,
        label=_("Behind on materials"),
        feature_group="materials",
        trigger_condition=_has_core_items & ~_is_sparse & (pl.col("core_opened") <= pl.col("core_items") * 0.4),
        hold_condition=_has_core_items & (pl.col("core_opened") <= pl.col("core_items") * 0.6),
        values={"opened": pl.col("core_opened").cast(pl.Int64), "total": pl.col("core_items").cast(pl.Int64)},
        template_topic="behind",
        evidence="materials",
    ),
    "late_materials": StudentReasonType(
        _("Was 3 or more days behind most of the class in opening %(count)s of %(total)s items"),
        next_step=_SUGGEST_MATERIALS,
        label=_("Late to open materials"),
        feature_group="materials",
        trigger_condition=_has_core_items & ~_is_sparse & ~_is_early & (_late_items * 3 >= pl.col("core_items") * 2),
        learned_condition=(pl.col("core_items") >= 3) & ~_is_sparse & (_late_items * 3 >= pl.col("core_items")),
        values={"count": pl.col("core_late").cast(pl.Int64), "total": pl.col("core_items").cast(pl.Int64)},
        template_topic="behind",
        evidence="materials",
    ),
    "missed_work": StudentReasonType(
        _translate_missed_work,
        next_step=_("Ask what got in the way, and say whether the work can still be handed in."),
        label=_("Missed work"),
        feature_group="submissions",
        trigger_condition=pl.col("missed_count") > 0,
        values={
            "count": pl.col("missed_count"),
            "title": pl.col("missed_title"),
            "unmarked": pl.col("missed_mark"),
            "class_done": pl.col("missed_class_done"),
        },
        template_topic="missed_work",
        evidence="missing_work",
    ),
    "unrecorded_work": StudentReasonType(
        _("Has no record for %(count)s assessments that most of the class has done"),
        next_step=_("Check whether that work was set for them before you ask about it."),
        label=_("No record of work"),
        feature_group="submissions",
        trigger_condition=pl.col("unconfirmed_count") >= 2,
        values={"count": pl.col("unconfirmed_count")},
        template_topic="general",
    ),
    "below_pass_mark": StudentReasonType(
        _("Has earned %(percent)s%% of the points so far; the pass mark is %(pass_mark)s%%"),
        next_step=_("Show them what they need on the remaining work, and invite them to office hours or tutoring."),
        label=_("Below the pass mark"),
        feature_group="scores",
        trigger_condition=(pl.col("graded_count") > 1)
        & (pl.max_horizontal(_expected_grade, "expected_grade") < pl.col("pass_mark")),
        values={
            "percent": _expected_grade.cast(pl.Int64, strict=False),
            "pass_mark": pl.col("pass_mark").cast(pl.String).str.strip_suffix(".0"),
        },
        template_topic="low_scores",
        evidence="scores",
    ),
    "low_scores": StudentReasonType(
        _("Averages %(percent)s%%; the class averages %(class_percent)s%% on the same work"),
        next_step=_("Invite them to office hours or tutoring to go over their feedback."),
        label=_("Low scores"),
        feature_group="scores",
        trigger_condition=(pl.col("graded_count") > 1) & _is_low_score("scored_mean", "class_scored_mean"),
        hold_condition=(pl.col("graded_count") > 1) & _is_low_score("scored_mean", "class_scored_mean", 0.05),
        learned_condition=(pl.col("graded_count") > 1) & (pl.col("scored_mean") < pl.col("class_scored_mean") - 0.1),
        values={
            "percent": _to_percent("mean_score"),
            "class_percent": _to_percent("class_score"),
            "count": pl.col("graded_count"),
        },
        template_topic="low_scores",
        evidence="scores",
    ),
    "low_last_score": StudentReasonType(
        _("Scored %(percent)s%% on %(title)s; the class averaged %(class_percent)s%%"),
        next_step=_("Offer to go through that assessment with them before the next one."),
        label=_("Low latest score"),
        feature_group="scores",
        trigger_condition=(pl.col("graded_count") > 0) & _is_low_score("last_score", "last_class_score"),
        hold_condition=(pl.col("graded_count") > 0) & _is_low_score("last_score", "last_class_score", 0.05),
        values={
            "percent": _to_percent("last_score"),
            "class_percent": _to_percent("last_class_score"),
            "title": pl.col("last_title"),
        },
        template_topic="low_scores",
        evidence="scores",
    ),
    "late_work": StudentReasonType(
        _("Was late with %(count)s of the %(total)s assessments handed in"),
        next_step=_("Ask about their workload, and help them plan for the next due date."),
        label=_("Late work"),
        feature_group="timing",
        trigger_condition=(pl.col("late_count") >= 2) & (pl.col("late_count") * 2 >= pl.col("handed_in_count")),
        values={"count": pl.col("late_count"), "total": pl.col("handed_in_count")},
        can_raise_level=False,
        template_topic="missed_work",
        evidence="late_work",
    ),
    "wheel_spinning": StudentReasonType(
        lambda translations, values: translations.ngettext(
            "Stuck on %(title)s: %(count)s attempt without solving it",
            "Stuck on %(title)s: %(count)s attempts without solving it",
            values["count"],
        ),
        next_step=_("Offer a hint or a worked example: more attempts alone are unlikely to help."),
        label=_("Stuck on a problem"),
        feature_group="persistence",
        trigger_condition=pl.col("wheel_spinning_title").is_not_null(),
        values={"title": pl.col("wheel_spinning_title"), "count": pl.col("wheel_spinning_attempts")},
        template_topic="low_scores",
    ),
    "rapid_guessing": StudentReasonType(
        _("Gave a run of answers seconds apart on %(title)s"),
        next_step=_("Ask them to talk you through that problem, and point to the material behind it."),
        label=_("Rapid guessing"),
        feature_group="persistence",
        trigger_condition=pl.col("rapid_guessing_title").is_not_null(),
        values={"title": pl.col("rapid_guessing_title")},
        can_raise_level=False,
        template_topic="low_scores",
    ),
    "little_reading": StudentReasonType(
        translate_reading_reason,
        next_step=_("Ask whether they read elsewhere, and name the pages to read first before the test."),
        label=_("Little reading for a test"),
        feature_group="preparation",
        trigger_condition=None,
        values={},
        template_topic="little_reading",
        evidence="preparation",
    ),
    "reading_pattern": StudentReasonType(
        translate_reading_reason,
        next_step=_("Ask how they are preparing, and suggest working through the pages in order before the test."),
        label=_("Way of reading for a test"),
        feature_group="preparation",
        trigger_condition=None,
        values={},
        template_topic="reading_pattern",
        evidence="preparation",
    ),
}

REASON_TYPES: dict[str, ReasonType] = {**STUDENT_REASON_TYPES, **WARNING_TYPES}
