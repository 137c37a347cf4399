"""What assignments and quizzes report about each student's work. Times are Unix times, and 0 means unset."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from forewarn.integrations.moodle.client import Call, MoodleClient

FULL_LOOKUP_LIMIT = 500  # with one request each; batches allow `MAX_LOOKUPS`
MAX_LOOKUPS = 1_000
LOOKAHEAD_SECONDS = 24 * 3600  # until the next nightly pull


@dataclass
class Work:
    due: int = 0  # after this student's overrides and extension
    submitted: int = 0
    is_due_known: bool = False
    is_submission_known: bool = False  # if False, a `submitted` of 0 does not prove that nothing was submitted
    is_unreleased: bool = False  # graded, in a marking workflow
    can_be_late: bool = True
    by_team: bool = False


@dataclass
class Activity:
    due: int
    work_by_user: dict[int, Work] = field(default_factory=dict)


class Lookup(NamedTuple):
    """A call about one student's work on one activity, for data that Moodle has no bulk function for."""

    work: Work
    build_call: Callable[[], Call[Any]]
    apply_response: Callable[[Any], None]  # updates `work`


def run_lookups(client: MoodleClient, lookups: list[Lookup]) -> None:
    for _ in range(2):  # the first pass can reveal that this Moodle lacks a function, which changes `build_call`
        calls = [lookup.build_call() for lookup in lookups]
        client.prefetch(calls)
        responses = list(map(client.fetch_if_allowed, calls))
    for lookup, response in zip(lookups, responses, strict=True):
        if response is not None:
            lookup.apply_response(response)


def select_lookups(
    client: MoodleClient, lookups: list[Lookup], warnings: list[str], overdue_only: bool
) -> list[Lookup]:
    """Above a limit, keeps only those whose work would otherwise be missing or late, newest first."""
    if len(lookups) <= (MAX_LOOKUPS if client.can_batch else FULL_LOOKUP_LIMIT) and not overdue_only:
        return lookups
    cutoff = time.time() + LOOKAHEAD_SECONDS
    overdue = [row for row in lookups if 0 < row.work.due < (row.work.submitted or cutoff)]
    if len(overdue) > MAX_LOOKUPS:
        warnings.append(
            f"Only the newest {MAX_LOOKUPS:,} of {len(overdue):,} overdue submissions were checked with Moodle, "
            "and the others are not reported as missing or late."
        )
    return sorted(overdue, key=lambda row: -row.work.due)[:MAX_LOOKUPS]
