"""A gradebook's current score and verdict override other origins, also after an export and a reimport."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from forewarn.analytics.status.resolver import compute_roster_statuses
from forewarn.analytics.status.types import State
from forewarn.course import Course
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.origins import PROGSNAP_ORIGIN, PULLED_GRADEBOOK_ORIGIN, UPLOADED_GRADEBOOK_ORIGIN
from forewarn.db.courses.records import load_records
from forewarn.records import SCHEMAS

COURSE = Course(key="c", start=date(2025, 3, 1), end=date(2025, 6, 1))
PULLED, UPLOADED = PULLED_GRADEBOOK_ORIGIN, UPLOADED_GRADEBOOK_ORIGIN


def get_noon(day):
    return datetime(2025, 3, day, 12, tzinfo=UTC)


def build_row(submitted=None, score=None, graded=None, **values):
    times = {"submitted": submitted and get_noon(submitted), "graded": graded and get_noon(graded)}
    return {"learner": "ana", "assessment": "q", "score": score, **times, **values}


def save_scores(database, origin, rows):
    save_course_updates(database, [CourseUpdate(COURSE, {"scores": pl.DataFrame(rows, SCHEMAS["scores"])}, origin)])


def load_results(database, key, days):
    """The percentage on each of `days` or, if there is none, the state's name."""
    with database.begin_read() as connection:
        records = load_records(connection, get_course_by_key(connection, key))
    dates = [date(2025, 3, day) for day in days]
    statuses = [compute_roster_statuses(records.filter_as_of(day), day)[1] for day in dates]
    cells = [(status.percents.item(), State(status.states.item()).name.lower()) for status in statuses]
    return {day: state if np.isnan(percent) else percent for day, (percent, state) in zip(days, cells, strict=True)}


ATTEMPTS = [build_row(3, 80), build_row(5, 90)]
CASES = {
    "regrade reverted": (
        [build_row(3, 90, 4), build_row(3, 30, 6)],
        {PULLED: [build_row(3, 90, 8)]},
        {5: 90, 7: 30, 9: 90},
    ),
    "best attempt": ([build_row(3, 90), build_row(5, 30)], {PULLED: [build_row(5, 90, 5)]}, {4: 90, 9: 90}),
    "last attempt": ([build_row(3, 90), build_row(5, 30)], {PULLED: [build_row(5, 30, 5)]}, {4: 90, 9: 30}),
    "pulled override": (ATTEMPTS, {PULLED: [build_row(5, 5, 8)]}, {4: 80, 8: 90, 9: 5}),
    "uploaded override": (ATTEMPTS, {UPLOADED: [build_row(None, 5, 8)]}, {4: 80, 8: 90, 9: 5}),
    "upload dated by the due date": (ATTEMPTS, {UPLOADED: [build_row(None, 5, 4)]}, {4: 80, 9: 5}),
    "attempt after the download": (ATTEMPTS, {UPLOADED: [build_row(None, 50, 2)]}, {3: 50, 9: 90}),
    "resubmission in the pull": ([], {PULLED: [build_row(3, 80, 4), build_row(5, 30, 6)]}, {5: 80, 9: 30}),
    "pending": (
        [build_row(3, 0)],
        {PULLED: [build_row(3, is_assigned=True, lms_status="pending")]},
        {3: "open", 9: "ungraded"},
    ),
    "cleared in a pull": ([build_row(3, 0)], {PULLED: [build_row(3, is_assigned=True)]}, {3: "open", 9: "ungraded"}),
    "cleared in an upload": ([build_row(3, 0)], {UPLOADED: [build_row(graded=8)]}, {8: 0, 9: "ungraded"}),
    "hidden score in an upload": (
        [],
        {PULLED: [build_row(3, is_assigned=True, lms_status="pending")], UPLOADED: [build_row(None, 70, 8)]},
        {9: "ungraded"},
    ),
    "pull after an upload": ([], {UPLOADED: [build_row(None, 70, 4)], PULLED: [build_row(3, 40, 6)]}, {9: 40}),
    "released": (
        [build_row(3, 70, 4), build_row(3, None, 5, lms_status="pending")],
        {PULLED: [build_row(3, 70, 7, is_assigned=True, lms_status="on_time")]},
        {6: "ungraded", 9: 70},
    ),
    "not assigned": ([], {PULLED: [build_row(is_assigned=False)]}, {9: "not_assigned"}),
    "missing": ([], {PULLED: [build_row(is_assigned=True, lms_status="missing")]}, {3: "open", 9: "missing"}),
    "extension": (
        [build_row(due=get_noon(12))],
        {PULLED: [build_row(None, 0, 5, is_assigned=True, lms_status="missing")]},
        {9: "open", 13: 0},
    ),
}


@pytest.mark.parametrize(("other_rows", "gradebooks", "expected"), CASES.values(), ids=CASES)
def test_current_score_on_each_day(database, forewarn, tmp_path, other_rows, gradebooks, expected):
    roster, assessments = pl.DataFrame({"learner": ["ana"]}), pl.DataFrame({"assessment": "q", "due": [get_noon(4)]})
    save_course_updates(database, [CourseUpdate(COURSE, {"roster": roster, "assessments": assessments})])
    for origin, rows in ({PROGSNAP_ORIGIN: other_rows} | gradebooks).items():
        save_scores(database, origin, rows)
    assert load_results(database, "c", expected) == expected

    directory = tmp_path / "exported"
    forewarn("export", "course", "c", directory)
    forewarn("import", "course", directory)
    assert load_results(database, "c", expected) == expected

    settings_path = directory / "course.toml"
    settings_path.write_text(settings_path.read_text().replace('key = "c"', 'key = "copy"'))
    forewarn("import", "course", directory)
    assert load_results(database, "copy", expected) == expected
