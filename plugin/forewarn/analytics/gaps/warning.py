"""Builds the data warnings of a run."""

from collections.abc import Iterator
from datetime import date, datetime

import numpy as np

from forewarn.analytics.features.calendar import DAYS_PER_WEEK, START_INDEX, BoolArray, CourseCalendar
from forewarn.analytics.gaps.coverage import UNOBSERVED_CODE
from forewarn.analytics.gaps.detector import GapReport
from forewarn.analytics.gaps.types import ClassActivity, Gap
from forewarn.analytics.types import Reason

MIN_WARNING_DAYS = 2  # a single empty day is often a public holiday
MIN_EXPLAINED_SHARE = 0.75  # of a gap's students


def find_data_warning(
    calendar: CourseCalendar,
    report: GapReport,
    has_events: BoolArray,
    day: date,
    data_until: datetime | None,
    last_due: date | None,
) -> Reason | None:
    """A gap that only an admin can close comes first, since a late feed also shows its age in the page header."""
    activity = ClassActivity(has_events, calendar.teaching_mask[: has_events.shape[1]])
    today = activity.today_index

    def build_warning(code: str, start_index: int, **values: float | str) -> Reason:
        since = calendar.get_date(max(start_index, START_INDEX))
        if code in ("feed_stopped", "class_silent", "class_away"):
            values["may_have_ended"] = int(last_due is None or last_due < since)
        day_count = len(activity.get_days_between(start_index, today))
        return Reason(code, {"days": day_count, "since": since.isoformat(), **values})

    def is_open(gap: Gap) -> bool:
        return report.is_ongoing(gap) and len(activity.get_days_between(gap.start_index, today)) >= MIN_WARNING_DAYS

    outages = [start for start, end in activity.list_runs(report.outage_mask) if end == today]
    empty_days = (day - calendar.course.to_local_date(data_until)).days - 1 if data_until else 0
    open_gaps = [gap for gap in report.group_gaps if gap.code != UNOBSERVED_CODE and is_open(gap)]
    warnings = [
        build_warning(gap.code, gap.start_index, count=int(gap.student_mask.sum()), **gap.values)
        for gap in _drop_explained_gaps([gap for gap in open_gaps if gap.code != "class_away"])
    ]
    absences = [*filter(is_open, report.pauses), *(gap for gap in open_gaps if gap.code == "class_away")]
    if data_until is None:
        warnings = warnings or [Reason("no_data")]
    elif report.coverage.lapse_days >= MIN_WARNING_DAYS:
        warnings.insert(0, Reason("polling_stopped", {"days": report.coverage.lapse_days}))
    elif report.is_lull:
        pass
    elif outages and empty_days >= MIN_WARNING_DAYS:
        index = 0 if empty_days > DAYS_PER_WEEK else len(warnings)
        warnings.insert(index, build_warning("feed_stopped", outages[0], days=empty_days))
    elif outages:
        warnings.append(build_warning("class_silent", outages[0]))
    elif absences:
        warnings.append(build_warning("class_away", absences[0].start_index))
    return Reason(warnings[0].code, warnings[0].values, tuple(warnings[1:])) if warnings else None


def _drop_explained_gaps(gaps: list[Gap]) -> Iterator[Gap]:
    """Skips a gap that an earlier one in `gaps` explains, such as the section whose accounts are unmatched."""
    for index, gap in enumerate(gaps):
        is_explained = np.zeros_like(gap.student_mask)
        for other in gaps[:index]:
            if other.code != gap.code or other.values == gap.values:
                is_explained |= other.student_mask
        if not gap.student_mask.any() or is_explained[gap.student_mask].mean() < MIN_EXPLAINED_SHARE:
            yield gap
