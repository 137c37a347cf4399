"""Detects a section whose data stops, or never starts, while the rest of the class stays active."""

from collections.abc import Iterator, Mapping

import numpy as np

from forewarn.analytics.features.calendar import (
    DAYS_PER_WEEK,
    MIN_OUTAGE_STUDENT_DAYS,
    BoolArray,
    detect_outages,
)
from forewarn.analytics.gaps.types import ClassActivity, Gap

MIN_SECTION_STUDENTS = 4  # fewer may drop out together by chance
MIN_INITIAL_GAP_DAYS = 5  # a section may have its first meeting late in the first week
MIN_PEER_ACTIVITY_RATIO = 0.6  # of the other students' expected activity


def detect_section_gaps(activity: ClassActivity, sections: Mapping[str, BoolArray]) -> Iterator[Gap]:
    """`sections` maps each name to its student mask."""
    stopped_masks: dict[str, BoolArray] = {}
    is_stopped = np.zeros(activity.has_events.shape, dtype=bool)
    for name, members in sections.items():
        if MIN_SECTION_STUDENTS <= members.sum() < len(members):
            counts = activity.has_events[members].sum(axis=0)
            stopped_masks[name] = detect_outages(counts, activity.day_mask)
            stopped_masks[name][-1:] |= counts[-1:] == 0  # work may have been due on the first day of the gap
            is_stopped[members] |= stopped_masks[name]
    for name, stopped_mask in stopped_masks.items():
        members = sections[name]
        has_events = activity.has_events[members]
        counts = has_events.sum(axis=0)
        first_index = int(counts.astype(bool).argmax()) if counts.any() else activity.today_index
        initial_days = activity.get_days_between(0, first_index)
        if len(initial_days) >= MIN_INITIAL_GAP_DAYS:
            is_active = activity.has_events[:, :first_index].any(axis=1)
            peers = np.any([mask for mask in sections.values() if is_active[mask].any()] or [~members], axis=0)
            if _is_improbable_absence(is_active[peers], len(has_events)):
                yield Gap("section_stopped", 0, first_index, members, {"section": name})
        for start, end in activity.list_runs(stopped_mask):
            user_count = has_events[:, activity.get_days_before(start, 2 * DAYS_PER_WEEK)].any(axis=1).sum()
            lost_days = activity.compute_expected_total(counts, start, end)
            if user_count < MIN_SECTION_STUDENTS or lost_days < MIN_OUTAGE_STUDENT_DAYS:
                continue
            days = activity.get_days_between(start, end)
            peer_counts = activity.has_events[~is_stopped[:, days[-1]]].sum(axis=0)
            if peer_counts[days].sum() > MIN_PEER_ACTIVITY_RATIO * activity.compute_expected_total(
                peer_counts, start, end
            ):
                yield Gap("section_stopped", start, end, members, {"section": name})


def _is_improbable_absence(is_peer_active: BoolArray, student_count: int) -> bool:
    """Whether `student_count` students are all inactive with a probability below 0.1%, at their peers' rate."""
    return bool(is_peer_active.mean() > 0.5 and (1 - is_peer_active.mean()) ** student_count < 0.001)
