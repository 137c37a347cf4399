"""Recognises the earlier course that an LMS course continues."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from forewarn.course import Course
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Connection
from forewarn.db.outreach.memberships import load_instructor_keys
from forewarn.integrations.course_urls import list_lms_courses
from forewarn.services.courses.copy import compute_assessment_overlap

MIN_START_INTERVAL = timedelta(weeks=6)  # a course that starts sooner after another is a parallel class
MIN_ASSESSMENT_OVERLAP = 0.6

_TERM_PATTERN = re.compile(
    r"\b(?:(?:semest(?:er|re)|term|trimester|cuatrimestre|copy|copia|cópia|copie|kopie) ?\d\b|(?:semest(?:er|re)|term"
    r"|spring|summer|fall|autumn|winter|primavera|verano|otoño|invierno|printemps|été|automne|hiver|wise|sose"
    r"|(?:winter|sommer)semester)\b)|[前後]期|[春秋]学期|年度"
)


class PreviousTerm(NamedTuple):
    course: StoredCourse
    is_guess: bool  # the LMS did not report the copy


def recognise_previous_term(
    connection: Connection, course: StoredCourse, copied_from: Collection[str], others: Iterable[StoredCourse]
) -> PreviousTerm | None:
    """Requires two of three signs: the LMS reports a copy, the titles agree, and the assessments agree.

    One is not enough, because staff also copy unrelated courses for their layout. The courses must share an
    instructor: a series shows its earlier terms' results, and in Canvas a teacher can forge `copied_from`.
    """
    settings, title = course.settings, normalize_title(course.settings)
    urls, candidates = {row.url for row in list_lms_courses(settings)}, []
    for other in others:
        earlier = other.settings
        if not is_earlier_term(other, course):
            continue
        is_reset = not urls.isdisjoint(earlier.activities)
        is_copy = is_reset or any(url in copied_from for url in earlier.activities)
        has_same_title = bool(title) and title == normalize_title(earlier)
        if not (is_copy or has_same_title) or settings.series not in ("", settings.key, earlier.series or earlier.key):
            continue
        if load_instructor_keys(connection, course.id).isdisjoint(load_instructor_keys(connection, other.id)):
            continue
        has_two_signs = is_copy and has_same_title
        if has_two_signs or compute_assessment_overlap(connection, other, course) >= MIN_ASSESSMENT_OVERLAP:
            candidates.append(PreviousTerm(other, is_guess=not is_copy))
    return _select_latest_term(candidates)


def is_earlier_term(other: StoredCourse, course: StoredCourse) -> bool:
    return other.realm == course.realm and course.settings.start - other.settings.start >= MIN_START_INTERVAL


def _select_latest_term(candidates: list[PreviousTerm]) -> PreviousTerm | None:
    """None if parallel classes of the latest term are equally likely."""
    last_start = max((row.course.settings.start for row in candidates), default=None)
    latest = [row for row in candidates if last_start and last_start - row.course.settings.start < MIN_START_INTERVAL]
    best = [row for row in latest if not row.is_guess] or latest
    return best[0] if len(best) == 1 else None


def normalize_title(course: Course) -> str:
    """Removes term names, and only the course's own years, since "MATH 2010" is a course number."""
    return _remove_term_names(course.title, course.start.year)


@cache
def _remove_term_names(title: str, start_year: int) -> str:
    years = "|".join(str(year) for year in range(start_year - 1, start_year + 2))
    text = unicodedata.normalize("NFKC", title).casefold()
    text = re.sub(rf"(?<!\d)(?:{years})(?:[-/\u2013](?:{years}|\d\d?))?(?!\d)", " ", text)
    return " ".join(re.findall(r"[\w+#]+", _TERM_PATTERN.sub(" ", text)))
