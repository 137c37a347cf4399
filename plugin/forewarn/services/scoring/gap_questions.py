"""The question that a data warning puts to the instructor, and the settings that each answer changes."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

import msgspec

from forewarn.analytics.types import Reason
from forewarn.course import Course
from forewarn.db.database import Database
from forewarn.db.scoring.run_history import Run
from forewarn.services.courses.settings import CourseChangeRequest, update_course

Answer = Literal["break", "ended", "dismiss"]

CALENDAR_CODES = ("feed_stopped", "class_silent", "class_away")
MIN_FEED_QUESTION_DAYS = 5  # a shorter gap is usually a late feed


class GapUndo(msgspec.Struct, frozen=True):
    """Identifies a saved answer, with what is needed to revert it."""

    answer: Answer
    key: str
    first_day: date
    last_day: date | None = None
    previous_end: date | None = None


@dataclass(frozen=True)
class GapQuestion:
    """`answers` is empty if the course's settings already answer it."""

    key: str  # Reason.gap_key
    first_day: date
    last_day: date
    answers: tuple[Answer, ...]

    @property
    def is_about_calendar(self) -> bool:
        return self.key in CALENDAR_CODES


def list_gap_notices(course: Course, run: Run | None) -> list[tuple[Reason, GapQuestion | None]]:
    """Each data warning of `run` with its question. A gap that begins after the course's end is omitted."""
    if not (run and run.warning):
        return []
    notices = [(warning, _find_gap_question(course, warning, run.day)) for warning in run.warning.flatten()]
    return [(warning, question) for warning, question in notices if not question or question.first_day <= course.end]


def _find_gap_question(course: Course, warning: Reason, run_day: date) -> GapQuestion | None:
    if "since" not in warning.values:
        return None
    if warning.code == "feed_stopped" and int(warning.values["days"]) < MIN_FEED_QUESTION_DAYS:
        return None
    first_day = date.fromisoformat(str(warning.values["since"]))
    answers: list[Answer] = []
    if (
        course.end >= first_day
        and course.is_teaching_day(first_day)
        and not course.is_gap_dismissed(warning.gap_key, first_day)
    ):
        # The first answer covers the days up to then. A break that continues is not counted either, and needs no other.
        if warning.code in CALENDAR_CODES and course.is_teaching_day(first_day - timedelta(days=1)):
            answers.append("break")
        if warning.values.get("may_have_ended") and first_day > course.start:
            answers.append("ended")
        if answers or warning.code not in CALENDAR_CODES:
            answers.append("dismiss")
    return GapQuestion(warning.gap_key, first_day, run_day - timedelta(days=1), tuple(answers))


def answer_gap_question(database: Database, course: Course, question: GapQuestion, answer: Answer) -> GapUndo:
    """The scheduler scores a running course again when its settings change."""
    changes: dict[Answer, dict[str, Any]] = {
        "break": {"breaks": [*course.breaks, (question.first_day, question.last_day)]},
        "ended": {"end": question.first_day - timedelta(days=1)},
        "dismiss": {"dismissed_gaps": [*course.dismissed_gaps, (question.key, question.first_day)]},
    }
    update_course(database, CourseChangeRequest(course.key, changes[answer]))
    return GapUndo(answer, question.key, question.first_day, question.last_day, course.end)


def build_undo_changes(course: Course, undo: GapUndo) -> dict[str, Any]:
    """The settings that revert the answer. Empty if `course` no longer holds that answer."""
    if undo.answer == "ended":
        is_saved = (undo.first_day - course.end).days == 1 and undo.previous_end and undo.previous_end > course.end
        return {"end": undo.previous_end} if is_saved else {}
    if undo.answer == "break":
        breaks = [period for period in course.breaks if period != (undo.first_day, undo.last_day)]
        return {"breaks": breaks} if len(breaks) < len(course.breaks) else {}
    gaps = [gap for gap in course.dismissed_gaps if gap != (undo.key, undo.first_day)]
    return {"dismissed_gaps": gaps} if len(gaps) < len(course.dismissed_gaps) else {}
