"""Keyset paging over enrolments. The key is (course id, learner id), which no run changes."""

from datetime import UTC, date, datetime
from typing import NamedTuple

from forewarn.db.api.enrolments import EnrolmentFilter, EnrolmentRow, find_enrolments
from forewarn.db.api.published_runs import PublishedRun, load_published_runs
from forewarn.db.api.scopes import ReadScope, list_scope_courses
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Connection

# In courses. A few whole courses fill a page, but a caseload has only a few students in each.
FIRST_BATCH_SIZE, MAX_BATCH_SIZE, BATCH_GROWTH_FACTOR = 6, 500, 4


class Enrolment[R: EnrolmentRow](NamedTuple):
    course: StoredCourse
    published: PublishedRun
    today: date
    student: R


def parse_cursor(cursor: str) -> tuple[int, int]:
    course_id, learner_id = map(int, cursor.split("-"))
    return course_id, learner_id


def load_enrolment_page[R: EnrolmentRow](
    connection: Connection, scope: ReadScope, criteria: EnrolmentFilter, row_type: type[R], limit: int
) -> tuple[list[Enrolment[R]], str | None]:
    """Returns the rows and the next cursor. Omits a course that is not running and has no run."""
    now, rows = datetime.now(UTC), list[Enrolment[R]]()
    min_id, batch_size = criteria.after[0], FIRST_BATCH_SIZE if scope.learner_ids is None else MAX_BATCH_SIZE
    while len(rows) <= limit and (batch := list_scope_courses(connection, scope, min_id, batch_size)):
        published_runs = load_published_runs(connection, batch, now)
        days = {course.id: course.settings.to_local_date(now) for course in batch}
        courses = {
            course.id: (course, published_runs[course.id])
            for course in batch
            if published_runs[course.id].run or course.settings.is_running(days[course.id])
        }
        students = find_enrolments(connection, courses.values(), criteria, row_type, limit + 1 - len(rows), now)
        rows += [Enrolment(*courses[row.course_id], days[row.course_id], row) for row in students]
        min_id, batch_size = batch[-1].id + 1, min(batch_size * BATCH_GROWTH_FACTOR, MAX_BATCH_SIZE)
    if len(rows) <= limit:
        return rows, None
    last_row = rows[limit - 1]
    return rows[:limit], f"{last_row.course.id}-{last_row.student.id}"
