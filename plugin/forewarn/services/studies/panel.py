"""The write operations of the Insights pages."""

from msgspec.structs import replace

from forewarn.db.courses.catalog import get_course_by_id, save_course
from forewarn.db.database import Database
from forewarn.db.scoring.studies import queue_study
from forewarn.errors import ForewarnError
from forewarn.services.courses.validation import build_validated_course, lock_course_settings
from forewarn.study_settings import TaskSettings


class InvalidTaskSettingsError(ForewarnError):
    pass


def request_study(database: Database, course_id: int, name: str, subject: str) -> None:
    database.run_write(queue_study, course_id, name, subject)


def save_task_settings(database: Database, course_id: int, task: TaskSettings) -> None:
    with lock_course_settings(database) as connection:
        course = get_course_by_id(connection, course_id).settings
        other_tasks = [other for other in course.studies.tasks if other.item != task.item]
        try:
            updated = build_validated_course(course, studies=replace(course.studies, tasks=(*other_tasks, task)))
        except ForewarnError as error:
            raise InvalidTaskSettingsError(str(error)) from error
        save_course(connection, updated)
