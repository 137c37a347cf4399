"""The figures that "My courses" shows for each course. They equal those of the course's work list."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from forewarn.db.database import Database
from forewarn.db.outreach.class_list import StudentCount, StudentFilter, count_students
from forewarn.db.outreach.staff_members import StoredStaffMember, list_staff_of_courses
from forewarn.services.outreach.memberships import Membership
from forewarn.services.outreach.staff_context import StaffContext, StaffMember, load_staff_contexts
from forewarn.services.outreach.worklist import STATUSES_BY_GROUP


@dataclass(frozen=True)
class CourseSummary:
    context: StaffContext
    counts: Sequence[StudentCount]  # of the students whose case no colleague owns

    @property
    def contact_count(self) -> int:
        return self._count_statuses((*STATUSES_BY_GROUP["help"], *STATUSES_BY_GROUP["contact"]))

    @property
    def due_count(self) -> int:
        return self._count_statuses(STATUSES_BY_GROUP["due"])

    @property
    def unassessed_count(self) -> int:
        return sum(row.student_count for row in self.counts if row.level == "unknown")

    @property
    def is_complete(self) -> bool:
        """Whether a `contact_count` of zero means that nobody needs contact."""
        return bool(self.counts) and not self.unassessed_count and not self.context.has_unreliable_data

    def _count_statuses(self, statuses: Collection[str]) -> int:
        return sum(row.student_count for row in self.counts if row.status in statuses)


def load_course_summaries(database: Database, memberships: Sequence[Membership]) -> dict[int, CourseSummary]:
    """Keyed by course id, for the verified `memberships` of one user. The number of queries is fixed."""
    if not (verified := [membership for membership in memberships if membership.is_verified]):
        return {}
    user_key = verified[0].viewer.key
    with database.begin_read() as connection:
        stored_members = list_staff_of_courses(connection, [membership.viewer.course_id for membership in verified])
        preferences = {stored.course_id: stored for stored in stored_members if stored.key == user_key}
        roles = []
        for course, viewer, _, default_limit in verified:
            defaults = StoredStaffMember(viewer.course_id, user_key, limited_to=default_limit)
            roles.append((StaffMember(viewer, preferences.get(viewer.course_id, defaults)), course))
        contexts = load_staff_contexts(connection, roles, stored_members)
        counts = count_students(
            connection, [context.scope for context in contexts], StudentFilter(owners=(user_key, ""))
        )
    return {context.scope.course_id: CourseSummary(context, counts[context.scope.course_id]) for context in contexts}
