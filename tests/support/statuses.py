"""Reads each learner's assessment statuses as the nightly job computes them."""

import math
from datetime import date

from forewarn.analytics.status.resolver import compute_roster_statuses
from forewarn.analytics.status.types import State
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.records import load_records

AUTUMN_TERM = {"start": "2026-09-01", "end": "2026-12-18", "timezone": "UTC"}
AS_OF = date(2026, 10, 20)


def load_status_matrix(database, day=AS_OF, key="stat101"):
    with database.begin_read() as connection:
        records = load_records(connection, get_course_by_key(connection, key))
    return compute_roster_statuses(records.filter_as_of(day), day)


def load_statuses(database, title, day=AS_OF, key="stat101"):
    """Map each learner to the percentage of graded work, or else to the state's name."""
    learners, matrix = load_status_matrix(database, day, key)
    column = matrix.assessments["title"].to_list().index(title)
    return {
        learner: round(matrix.percents[row, column], 2) if state == State.GRADED else State(state).name.lower()
        for row, (learner, state) in enumerate(zip(learners, matrix.states[:, column], strict=True))
    }


def list_learners_in_state(database, title, state):
    return sorted(learner for learner, value in load_statuses(database, title).items() if value == state)


def load_averages(database):
    learners, matrix = load_status_matrix(database)
    averages = zip(learners, matrix.compute_averages(), strict=True)
    return {learner: average for learner, average in averages if not math.isnan(average)}
