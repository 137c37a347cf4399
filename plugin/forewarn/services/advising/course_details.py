"""Opens each of a student's courses with the panel's own loaders, so that an advisor sees the same facts."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from forewarn.analytics.summaries.types import LearnerSummary
from forewarn.common.staff import Viewer
from forewarn.db.advising.students import load_summary_bodies
from forewarn.db.database import Connection, Database
from forewarn.db.outreach.class_list import Student, StudentFilter
from forewarn.db.outreach.staff_members import StoredStaffMember
from forewarn.services.advising.ranking import Advisee, Standing
from forewarn.services.outreach.snapshot import PanelSnapshot
from forewarn.services.outreach.staff_context import StaffMember, load_staff_contexts


class CourseDetail(NamedTuple):
    standing: Standing
    panel: PanelSnapshot
    student: Student
    summary: LearnerSummary | None


def load_summaries(connection: Connection, advisees: Iterable[Advisee]) -> dict[tuple[int, int], LearnerSummary]:
    """By course id and learner id, for the standings whose flag counts. Takes one query."""
    keys = {(row.course.id, row.enrolment.learner_id) for advisee in advisees for row in advisee.slipping}
    bodies = load_summary_bodies(connection, keys)
    return {key: msgspec.msgpack.decode(bodies[key], type=LearnerSummary) for key in keys & bodies.keys()}


def load_course_details(database: Database, connection: Connection, advisee: Advisee) -> list[CourseDetail]:
    """Stores no staff member, so the advisor gains no role in the courses."""
    standings = advisee.list_standings()
    roles = [
        (
            StaffMember(Viewer(course_id=row.course.id, key=""), StoredStaffMember(row.course.id, "")),
            row.course.settings,
        )
        for row in standings
    ]
    details = []
    for standing, context in zip(standings, load_staff_contexts(connection, roles, ()), strict=True):
        panel = PanelSnapshot(database, connection, context, {})
        for student in panel.find_students(StudentFilter(ids=[standing.enrolment.learner_id]), Student):
            details.append(
                CourseDetail(standing, panel, student, panel.load_learner_summaries([student]).get(student.id))
            )
    return details
