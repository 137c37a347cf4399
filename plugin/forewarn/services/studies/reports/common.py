"""Sentences that several reports share."""

from forewarn.common.localizer import Localizer
from forewarn.services.studies.reports.types import Result


def round_to_tenths(fraction: float) -> int:
    """The N of "about N in 10". Only exactly 0 and 1 give 0 and 10, which read as never and always."""
    return int(10 * fraction) if fraction in (0, 1) else min(max(int(10 * fraction + 0.5), 1), 9)


def describe_ranking(auc: float, localizer: Localizer) -> str:
    return localizer.gettext(
        "Given one student of each kind, it picks the right one about %(count)s times in 10. Guessing gives 5.",
        count=round_to_tenths(auc),
    )


def describe_warnings(auc: float, recall: float | None, precision: float | None, localizer: Localizer) -> str:
    """`precision` is None where nobody was flagged, and both are in results that an earlier release stored."""
    if recall is None or precision is None:
        return describe_ranking(auc, localizer)
    return localizer.gettext(
        "A warning is right for about %(right)s students in 10, and about %(found)s in 10 of those at risk get one.",
        right=round_to_tenths(precision),
        found=round_to_tenths(recall),
    )


def describe_term(result: Result, localizer: Localizer) -> str:
    """Names the offering whose students the result describes."""
    _, name, day = localizer.gettext, result["course_name"], localizer.format_date(result["made_on"])
    if "course_start" not in result:  # release 0.1.0 put an earlier offering's start date in `course_name`
        return _("%(course)s, as of %(day)s.", course=name, day=day)
    term = {"course": name, "day": day} | {
        key: localizer.format_date(result[f"course_{key}"]) for key in ("start", "end")
    }
    if result.get("is_earlier_offering"):
        return _("This describes an earlier term, not your students: %(course)s, %(start)s to %(end)s.", **term)
    return _("%(course)s, %(start)s to %(end)s, as of %(day)s.", **term)


def describe_causality(localizer: Localizer) -> str:
    return localizer.gettext("These are things that go together, not proof that one causes the other.")
