"""The read transaction behind one panel request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self

import msgspec

from forewarn.analytics.summaries.current import apply_facts
from forewarn.analytics.summaries.current_reasons import qualify_reasons
from forewarn.analytics.summaries.types import ClassSummary, LearnerSummary
from forewarn.common.staff import Viewer
from forewarn.db.changes.facts import load_course_facts
from forewarn.db.changes.log import Change, PendingChange, load_pending_changes
from forewarn.db.changes.statements import list_untracked_changes
from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.courses.extensions import load_extensions
from forewarn.db.database import Connection, Database
from forewarn.db.outreach import cases, class_list
from forewarn.db.outreach.class_list import Student, StudentFilter, StudentRow
from forewarn.db.outreach.staff_members import list_staff_members, save_viewer
from forewarn.db.scoring import run_history
from forewarn.services.outreach.staff_context import StaffContext, StaffMember, load_staff_context


@dataclass(frozen=True)
class PanelSnapshot:
    """One consistent state of a course, limited to the students that the viewer may see."""

    database: Database  # for write transactions, whose changes this snapshot does not see
    connection: Connection  # read-only
    staff_context: StaffContext
    staff_members: dict[str, StaffMember]

    @classmethod
    @contextmanager
    def open(cls, database: Database, viewer: Viewer) -> Iterator[Self]:
        """Also stores `viewer` as a staff member if it is new or has changed."""
        with database.begin_read() as connection:
            stored_members = list_staff_members(connection, viewer.course_id)
            members = {stored.key: StaffMember.from_stored(stored) for stored in stored_members}
            if viewer.key not in members or members[viewer.key].viewer != viewer:
                with database.begin_write() as write_connection:
                    members[viewer.key] = StaffMember(viewer, save_viewer(write_connection, viewer))
            yield cls(database, connection, load_staff_context(connection, members[viewer.key]), members)

    @property
    def course_id(self) -> int:
        return self.staff_context.scope.course_id

    @cached_property
    def class_summary(self) -> ClassSummary:
        if body := run_history.load_class_evidence(self.connection, self.course_id):
            return msgspec.msgpack.decode(body, type=ClassSummary)
        return ClassSummary(self.staff_context.course.start)

    @cached_property
    def has_run_failed(self) -> bool:
        return run_history.has_scoring_failure(self.connection, self.course_id)

    def load_learner_summaries(self, students: Sequence[Student]) -> dict[int, LearnerSummary]:
        """Keyed by learner id. Omits students who joined after the latest run."""
        bodies = run_history.load_learner_evidence(self.connection, self.course_id, [row.id for row in students])
        summaries = {key: msgspec.msgpack.decode(body, type=LearnerSummary) for key, body in bodies.items()}
        for learner_id, due_dates in load_extensions(self.connection, self.course_id, summaries).items():
            summaries[learner_id] = self._apply_extensions(summaries[learner_id], due_dates)
        return summaries

    def load_current_summaries(self, students: Sequence[Student]) -> dict[int, LearnerSummary]:
        """`load_learner_summaries`, with the facts that the background job has yet to store. For drafts."""
        summaries, connection, context = self.load_learner_summaries(students), self.connection, self.staff_context
        if not (context.run and summaries):
            return summaries
        course = get_course_by_id(connection, self.course_id)
        pending = load_pending_changes(connection, "facts_pending_since", course.id).get(course.id, [])
        changes: list[Change | PendingChange] = [*pending, *list_untracked_changes(connection, course)]
        if not (facts := load_course_facts(connection, course, context.run, changes, context.today)):
            return summaries
        arguments = self.class_summary.assessments, context.course, context.run.day
        return {s.id: apply_facts(summaries[s.id], facts, s.key, *arguments) for s in students if s.id in summaries}

    def update_reasons(self, student: Student, summary: LearnerSummary | None) -> Student:
        """Makes the reasons agree with a result of `load_current_summaries`."""
        if not (summary and student.reasons and (run := self.staff_context.run)):
            return student
        day_start = self.staff_context.course.get_day_start(run.day)
        reasons = qualify_reasons(student.reasons, summary, self.class_summary.assessments, day_start)
        return msgspec.structs.replace(student, reasons=reasons)

    def load_extensions(self, student: Student) -> dict[str, datetime]:
        """Returns the due dates that staff recorded, by assessment key."""
        return load_extensions(self.connection, self.course_id, [student.id]).get(student.id, {})

    def _apply_extensions(self, summary: LearnerSummary, due_dates: Mapping[str, datetime]) -> LearnerSummary:
        """Covers the interval until the rescore, in which a draft would still name the extended work as missing."""
        context, work = self.staff_context, list(summary.work)
        for index, assessment in enumerate(self.class_summary.assessments):
            due = due_dates.get(assessment.key)
            if due and work[index].state == "missing" and due >= context.course.get_day_start(context.today):
                work[index] = msgspec.structs.replace(work[index], state="open", percent=None, due=due)
        return msgspec.structs.replace(summary, work=tuple(work))

    def load_risk_history(self, student: Student) -> list[run_history.DailyRisk]:
        return run_history.load_risk_history(self.connection, self.course_id, student.id)

    def list_case_entries(self, students: Sequence[Student]) -> list[cases.CaseEntry]:
        return cases.list_case_entries(self.connection, self.course_id, [student.id for student in students])

    def find_students[R: StudentRow](self, criteria: StudentFilter, row_type: type[R], sort: str = "need") -> list[R]:
        return class_list.find_students(self.connection, self.staff_context.scope, criteria, row_type, sort)

    def load_student_details(self, rows: Sequence[StudentRow]) -> list[Student]:
        return class_list.load_student_details(self.connection, self.staff_context.scope, rows)
