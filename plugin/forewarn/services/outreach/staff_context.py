"""A staff member, their course and its latest run, and the scope of students that they may see."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import msgspec

from forewarn.common.staff import Viewer, is_section_allowed, split_sections
from forewarn.course import Course
from forewarn.db.api.published_runs import MAX_RUN_AGE
from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.database import Connection
from forewarn.db.outreach.class_list import NO_RUN_ID, StudentScope, load_roster_sections
from forewarn.db.outreach.staff_members import StoredStaffMember, list_staff_members
from forewarn.db.privacy.audit import AuditActor
from forewarn.db.scoring.run_history import Run, ShownRuns, load_shown_runs
from forewarn.services.outreach.mailer import is_valid_email


@dataclass(frozen=True)
class StaffMember:
    viewer: Viewer
    preferences: StoredStaffMember

    @classmethod
    def from_stored(cls, stored: StoredStaffMember) -> StaffMember:
        return cls(msgspec.convert(stored.viewer, Viewer), stored)

    @property
    def name(self) -> str:
        return self.viewer.name or self.viewer.key

    @property
    def actor(self) -> AuditActor:
        return AuditActor("panel", self.viewer.key, self.name)

    @property
    def email(self) -> str:
        return self.preferences.reply_to or self.viewer.email

    @property
    def has_valid_email(self) -> bool:
        return is_valid_email(self.email)

    @property
    def is_instructor(self) -> bool:
        return self.viewer.role == "instructor"

    @property
    def is_section_limited(self) -> bool:
        return self.viewer.sections is not None or self._section_limit is not None

    def can_view_section(self, section: str | None) -> bool:
        """A limit set by an instructor can only narrow the sections that the LMS allows."""
        return self.viewer.can_view_section(section) and is_section_allowed(section, self._section_limit)

    @property
    def _section_limit(self) -> tuple[str, ...] | None:
        return None if self.is_instructor else self.preferences.limited_to


@dataclass(frozen=True)
class StaffContext:
    staff_member: StaffMember
    course: Course
    run: Run | None
    scope: StudentScope
    sections: dict[str, list[str]]  # visible section name -> roster `section` values that contain it

    @property
    def today(self) -> date:
        return self.scope.today

    @property
    def week_start(self) -> date:
        return get_week_start(self.today)

    @property
    def is_stale(self) -> bool:
        return bool(self.run and self.course.is_running(self.today) and self.today - self.run.day > MAX_RUN_AGE)

    @property
    def has_unreliable_data(self) -> bool:
        """Whether a student at risk could be unflagged because data is missing or stale."""
        return not self.run or self.is_stale or bool(self.run.warning)


def get_week_start(day: date) -> date:
    return day - timedelta(days=day.weekday())


def load_staff_context(connection: Connection, member: StaffMember) -> StaffContext:
    course = get_course_by_id(connection, member.viewer.course_id)
    stored_members = list_staff_members(connection, course.id)
    return load_staff_contexts(connection, [(member, course.settings)], stored_members)[0]


def load_staff_contexts(
    connection: Connection, roles: Sequence[tuple[StaffMember, Course]], stored_members: Iterable[StoredStaffMember]
) -> list[StaffContext]:
    """Takes a fixed number of queries. `stored_members` has all the staff of the courses in `roles`."""
    courses = {member.viewer.course_id: course for member, course in roles}
    runs, sections = load_shown_runs(connection, courses), load_roster_sections(connection, courses)
    teams = defaultdict(list)
    for stored in stored_members:
        teams[stored.course_id].append(StaffMember.from_stored(stored))
    return [
        _build_staff_context(member, course, runs[key], sections[key], teams[key])
        for member, course in roles
        for key in [member.viewer.course_id]
    ]


def _build_staff_context(
    member: StaffMember, course: Course, runs: ShownRuns, roster_sections: list[str], stored_members: list[StaffMember]
) -> StaffContext:
    course_id, now, run = member.viewer.course_id, datetime.now(UTC), runs.latest
    today = course.to_local_date(now)
    values = list(filter(member.can_view_section, roster_sections))
    members = {other.viewer.key: other for other in (*stored_members, member)}
    scope = StudentScope(
        course_id=course_id,
        sections=values if member.is_section_limited else None,
        sections_by_owner={
            key: list(filter(other.can_view_section, roster_sections))
            for key, other in members.items()
            if other.is_section_limited
        },
        enrolled_at=course.get_day_start(run.day) if run and course.is_finished(today) else now,
        today=today,
        run_id=run.id if run else NO_RUN_ID,
        earlier_run_id=runs.prior_week_id or NO_RUN_ID,
    )
    return StaffContext(member, course, run, scope, _group_by_section_name(member, values))


def _group_by_section_name(member: StaffMember, values: list[str]) -> dict[str, list[str]]:
    values_by_name: dict[str, list[str]] = {}
    for value in values:
        for name in filter(member.can_view_section, split_sections(value)):
            values_by_name.setdefault(name, []).append(value)
    return dict(sorted(values_by_name.items()))
