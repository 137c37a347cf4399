"""Imports the course totals of the last gradebook pull as a finished course's outcomes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from forewarn.db.courses.catalog import StoredCourse, get_course_by_id, list_courses
from forewarn.db.courses.gradebooks import load_gradebook_pulls
from forewarn.db.courses.origins import FOLDER_ORIGIN, PULLED_GRADEBOOK_ORIGIN
from forewarn.db.courses.records import load_part, load_roster
from forewarn.db.database import Connection, Database
from forewarn.db.imports.entries import ImportEntry, ImportSource, list_imported_course_ids, list_imports
from forewarn.db.imports.steps import StepParameters
from forewarn.errors import ForewarnError
from forewarn.records import conform_to_schema
from forewarn.services.imports.final_grade_rules import decide_outcomes
from forewarn.services.imports.history import CourseHistory
from forewarn.services.imports.plan import ImportPlan, build_import_plan, save_import_plans
from forewarn.services.imports.step_merge import Step
from forewarn.services.imports.undo import commit_undo, preview_undo

IMPORT_KIND = "final grades"
_SOURCE_NAME = "LMS gradebook"


@dataclass(frozen=True)
class FinalGradesPreview:
    course: StoredCourse
    pulled_at: datetime
    rows: pl.DataFrame  # the result of `decide_outcomes`

    @property
    def counts(self) -> Counter[str]:
        """The number of learners with each decision."""
        return Counter(self.rows["decision"])

    @property
    def outcomes(self) -> pl.DataFrame:
        rows = self.rows.filter(pl.any_horizontal(pl.col("outcome", "grade").is_not_null()))
        return conform_to_schema("outcomes", rows)


def find_final_pull_time(connection: Connection, course: StoredCourse) -> datetime | None:
    """None unless the gradebook was pulled after the course ended: earlier totals are not final."""
    pull = load_gradebook_pulls(connection).get(course.id)
    return pull.pulled_at if pull and _is_after_end(course, pull.pulled_at) else None


def preview_final_grades(connection: Connection, course: StoredCourse, pulled_at: datetime) -> FinalGradesPreview:
    assessments, scores = (
        load_part(connection, course, part, PULLED_GRADEBOOK_ORIGIN) for part in ("assessments", "scores")
    )
    roster, outcomes = load_roster(connection, course), load_part(connection, course, "outcomes")
    return FinalGradesPreview(
        course, pulled_at, decide_outcomes(course.settings, roster, assessments, scores, outcomes)
    )


def list_offered_courses(database: Database) -> list[tuple[StoredCourse, datetime]]:
    """The finished courses whose final grades are not imported, each with the time of its pull. Latest end first."""
    with database.begin_read() as connection:
        pulls, imported_ids = load_gradebook_pulls(connection), list_imported_course_ids(connection, IMPORT_KIND)
        courses = [course for course in list_courses(connection) if course.id in pulls.keys() - imported_ids]
    courses.sort(key=lambda course: course.settings.end, reverse=True)
    times = [(course, pulls[course.id].pulled_at) for course in courses]
    return [(course, pulled_at) for course, pulled_at in times if pulled_at and _is_after_end(course, pulled_at)]


def preview_courses(database: Database, offers: Sequence[tuple[StoredCourse, datetime]]) -> list[FinalGradesPreview]:
    with database.begin_read() as connection:
        return [preview_final_grades(connection, *offer) for offer in offers]


def import_final_grades(database: Database, course_ids: Sequence[int], actor: str) -> int:
    """Records one import for each course that has new outcomes, all or none. Returns the number of outcomes."""
    plans, outcome_count = [], 0
    with database.begin_read() as connection:
        for course in (get_course_by_id(connection, course_id) for course_id in dict.fromkeys(course_ids)):
            if not (pulled_at := find_final_pull_time(connection, course)):
                raise ForewarnError(
                    f"The gradebook of {course.settings.key} has not been pulled since the course ended, "
                    "so nothing was imported: pull it first."
                )
            if (outcomes := preview_final_grades(connection, course, pulled_at).outcomes).height:
                plans.append(_build_plan(connection, course, outcomes))
                outcome_count += outcomes.height
    save_import_plans(database, [(plan, ImportSource(IMPORT_KIND, _SOURCE_NAME, actor)) for plan in plans])
    return outcome_count


def find_latest_import(connection: Connection, course_id: int) -> ImportEntry | None:
    """The latest import of final grades that has not been undone."""
    return next(iter(list_imports(connection, course_id, limit=1, active_kind=IMPORT_KIND)), None)


def undo_final_grades(database: Database, entry: ImportEntry, actor: str) -> None:
    commit_undo(database, preview_undo(database, entry.id), actor)


def _build_plan(connection: Connection, course: StoredCourse, outcomes: pl.DataFrame) -> ImportPlan:
    step = Step(StepParameters("outcomes", FOLDER_ORIGIN, datetime.now(UTC)), {"outcomes": outcomes})
    return build_import_plan(CourseHistory(connection, course), course.settings, step)


def _is_after_end(course: StoredCourse, time: datetime | None) -> bool:
    return time is not None and course.settings.is_finished(course.settings.to_local_date(time))
