"""The [studies] table of course.toml. docs/studies.md documents each setting."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

MAX_TASK_PATHS, MAX_PATH_ACTIONS = 50, 1000

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=500)]
NameList = Annotated[tuple[Name, ...], msgspec.Meta(min_length=1, max_length=MAX_PATH_ACTIONS)]
Percent = Annotated[float, msgspec.Meta(gt=0, le=100)]

DEFAULT_GRADE_BANDS = (40.0, 50.0, 60.0, 70.0, 80.0, 90.0, 100.0)


class _BaseSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class ReadingTest(_BaseSettings, frozen=True):
    assessment: Name
    materials: tuple[Name, ...] = ()  # empty means all reading
    mark: Percent = 50  # scores below this are labelled low
    start: datetime | None = None  # when the test opens; in the course's time zone unless it has an offset


class TaskSettings(_BaseSettings, frozen=True):
    item: Name
    merge: tuple[NameList, ...] = ()  # each group of actions is renamed to its first member
    remove: tuple[Name, ...] = ()
    paths: Annotated[tuple[NameList, ...], msgspec.Meta(max_length=MAX_TASK_PATHS)] = ()


class Alignment(_BaseSettings, frozen=True):
    problem: Name
    questions: NameList  # later assessments of the same skill


class StudySettings(_BaseSettings, frozen=True):
    reading: tuple[ReadingTest, ...] = ()
    tasks: tuple[TaskSettings, ...] = ()
    homework: tuple[Alignment, ...] = ()
    # The lower bound of each band.
    bands: Annotated[tuple[Percent, ...], msgspec.Meta(min_length=1, max_length=30)] = DEFAULT_GRADE_BANDS
    band_tasks: tuple[Name, ...] = ()  # empty means every weighted assessment
    band_rows: Literal["students", "teams"] = "students"

    def __post_init__(self) -> None:
        if list(self.bands) != sorted(set(self.bands)):
            raise ValueError("`bands` must be strictly increasing")

    def get_reading_test(self, assessment: str) -> ReadingTest:
        return next((test for test in self.reading if test.assessment == assessment), ReadingTest(assessment))

    def get_task_settings(self, item: str) -> TaskSettings:
        return next((task for task in self.tasks if task.item == item), TaskSettings(item))
