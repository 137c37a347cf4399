"""Use cases behind the panel's pages for the previous term and for final grades."""

from datetime import timedelta
from typing import NamedTuple

import polars as pl

from forewarn.db.courses.catalog import get_course_by_id
from forewarn.db.imports.entries import ImportEntry
from forewarn.db.outreach.class_list import Student, StudentFilter
from forewarn.services.courses import next_term
from forewarn.services.imports import final_grades
from forewarn.services.outreach.courses import load_assessment_configs
from forewarn.services.outreach.snapshot import PanelSnapshot

INHERITANCE_NOTICE_PERIOD = timedelta(weeks=3)  # from the course's start; later only its settings page has the link
MAX_REVIEWED_STUDENTS = 100


class TermNotices(NamedTuple):
    inheritance: next_term.Inheritance | None = None
    has_final_grades: bool = False


class GradeToReview(NamedTuple):
    student: Student
    total: float | None
    decision: str
    grade: float | None


def load_term_notices(panel: PanelSnapshot) -> TermNotices:
    context = panel.staff_context
    if not context.staff_member.is_instructor:
        return TermNotices()
    if context.course.is_finished(context.today):
        course = get_course_by_id(panel.connection, panel.course_id)
        is_pulled = bool(final_grades.find_final_pull_time(panel.connection, course))
        can_import = is_pulled and not context.staff_member.is_section_limited
        return TermNotices(has_final_grades=can_import and not find_final_grades_import(panel))
    inheritance = load_inheritance(panel) if context.today <= context.course.start + INHERITANCE_NOTICE_PERIOD else None
    return TermNotices(inheritance if inheritance and not inheritance.is_undone else None)


def load_inheritance(panel: PanelSnapshot) -> next_term.Inheritance | None:
    return next_term.query_inheritance(panel.connection, panel.course_id)


def load_titles(panel: PanelSnapshot) -> dict[str, str]:
    return {key: config.name for key, config in load_assessment_configs(panel).items()}


def find_final_grades_import(panel: PanelSnapshot) -> ImportEntry | None:
    return final_grades.find_latest_import(panel.connection, panel.course_id)


def preview_final_grades(panel: PanelSnapshot) -> final_grades.FinalGradesPreview | None:
    course = get_course_by_id(panel.connection, panel.course_id)
    pulled_at = final_grades.find_final_pull_time(panel.connection, course)
    return final_grades.preview_final_grades(panel.connection, course, pulled_at) if pulled_at else None


def list_grades_to_review(panel: PanelSnapshot, preview: final_grades.FinalGradesPreview) -> list[GradeToReview]:
    """The students whose outcome does not simply follow from their total in the LMS."""
    rows = preview.rows.filter(pl.col("decision").is_in(("missing_work", "uncertain"))).head(MAX_REVIEWED_STUDENTS)
    values = {key: row for key, *row in rows.select("learner", "total", "decision", "grade").iter_rows()}
    students = panel.find_students(StudentFilter(keys=values), Student, "name")
    return [GradeToReview(student, *values[student.key]) for student in students]
