"""Selects the students for a staff member's weekly work list."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, cycle

from forewarn.db.database import Connection
from forewarn.db.outreach.cases import count_handled_students
from forewarn.db.outreach.class_list import Student, StudentFilter, StudentRow, find_students, load_student_details
from forewarn.services.outreach import snapshot, staff_context
from forewarn.services.outreach.cases import HANDLED_KINDS

STATUSES_BY_KIND = {
    "help": ("help",),
    "new": ("new",),
    "worse": ("worse", "reopened"),
    "waiting": ("waiting",),
    "due": ("due",),
    "improved": ("improved",),
}
STATUSES_BY_GROUP = {
    "help": ("help",),
    "contact": (*STATUSES_BY_KIND["new"], *STATUSES_BY_KIND["worse"], "waiting"),
    "due": ("due",),
    "improved": ("improved",),
}

# The values of the `status` query parameter, and the statuses that each matches.
STATUS_FILTERS = {
    "to_do": tuple(chain(*STATUSES_BY_GROUP.values())),
    **STATUSES_BY_KIND,
    "open": ("open",),
    "closed": ("closed",),
    "paused": ("paused",),
}

# Capacity is allocated in this order, so that due follow-ups cannot starve newly flagged students.
ROUND_ROBIN_ORDER = ("contact", "due", "contact", "due", "contact", "improved")
MAX_HELP_REQUESTS = 100  # listed in addition to the capacity; the compose page accepts no more students


class _StudentStatusRow(StudentRow, frozen=True):
    status: str


@dataclass(frozen=True)
class WorkList:
    groups: dict[str, list[Student]]
    group_counts: dict[str, int]  # before the capacity limit
    kind_counts: dict[str, int]
    unassessed_count: int
    handled_count: int  # students handled since Monday; they count against the capacity
    overflow_count: int


def load_panel_work_list(panel: snapshot.PanelSnapshot, criteria: StudentFilter) -> WorkList:
    return load_work_list(panel.connection, panel.staff_context, criteria)


def load_work_list(connection: Connection, context: staff_context.StaffContext, criteria: StudentFilter) -> WorkList:
    scope, member = context.scope, context.staff_member
    rows = find_students(connection, scope, replace(criteria, exclude_low_risk=True), _StudentStatusRow)
    pending = sorted((row for row in rows if row.status in STATUS_FILTERS["to_do"]), key=_get_priority_key)
    week_start = context.course.get_day_start(context.week_start)
    handled_count = count_handled_students(connection, scope.course_id, member.viewer.key, week_start, HANDLED_KINDS)
    queues = {group: [row for row in pending if row.status in STATUSES_BY_GROUP[group]] for group in STATUSES_BY_GROUP}
    queue_sizes = {group: len(queue) for group, queue in queues.items()}
    quotas = split_capacity(member.preferences.capacity - handled_count, queue_sizes)
    quotas["help"] = min(queue_sizes["help"], MAX_HELP_REQUESTS)
    selected = [row for group, queue in queues.items() for row in queue[: quotas[group]]]
    students = load_student_details(connection, scope, selected)
    counts = Counter(row.status for row in pending)
    return WorkList(
        groups={
            group: [student for student in students if student.status in statuses]
            for group, statuses in STATUSES_BY_GROUP.items()
            if quotas[group]
        },
        group_counts=queue_sizes,
        kind_counts={kind: sum(counts[status] for status in statuses) for kind, statuses in STATUSES_BY_KIND.items()},
        unassessed_count=sum(row.level == "unknown" for row in rows),
        handled_count=handled_count,
        overflow_count=len(pending) - len(students),
    )


def _get_priority_key(student: _StudentStatusRow) -> tuple[int, bool]:
    """Within a level, students who were also flagged last week sort last."""
    return ("high", "medium", "unknown", "low").index(student.level), student.status == "waiting"


def split_capacity(capacity: int, queue_sizes: dict[str, int]) -> Counter[str]:
    quotas: Counter[str] = Counter()
    groups = cycle(ROUND_ROBIN_ORDER)
    while quotas.total() < min(capacity, sum(queue_sizes[group] for group in set(ROUND_ROBIN_ORDER))):
        group = next(groups)
        if quotas[group] < queue_sizes[group]:
            quotas[group] += 1
    return quotas
