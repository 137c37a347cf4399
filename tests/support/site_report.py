"""A finished course with stored runs, and helpers that record contacts and parse the site report."""

import csv
import io
from datetime import UTC, date, datetime, time, timedelta

import msgspec
import polars as pl

from forewarn.analytics.summaries.types import ClassSummary
from forewarn.analytics.types import Forecast, Prediction
from forewarn.course import Course
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.learners import find_learner_ids
from forewarn.db.outreach.cases import add_case_entry
from forewarn.db.scoring.runs import save_run

START, DAY_COUNT = date(2020, 2, 3), 56


def get_course_time(day, start=START):
    """`day` is a fractional number of days since `start`."""
    return datetime.combine(start, time(), UTC) + timedelta(days=float(day))


def create_course(database, key, learners, active_days, failed=(), day_count=DAY_COUNT, start=START):
    """`active_days(learner)` gives the days on which that learner acts, at 08:00."""
    events = [(key, get_course_time(day + 1 / 3, start), "VIEW") for key in learners for day in active_days(key)]
    parts = {
        "roster": pl.DataFrame({"learner": learners, "email": [f"{key}@uni.example" for key in learners]}),
        "events": pl.DataFrame(events, ["learner", "time", "action"], orient="row"),
        "outcomes": pl.DataFrame(
            {"learner": learners, "outcome": ["fail" if k in failed else "pass" for k in learners]}
        ),
    }
    course = Course(key=key, start=start, end=start + timedelta(day_count - 1))
    save_course_updates(database, [CourseUpdate(course, parts)])
    return database.run_read(get_course_by_key, key)


def save_listing(database, course, day, learners, listed):
    """Stores a run in which the `listed` learners have both risks at 0.7, and the others at 0.1."""

    def build_prediction(learner):
        risk, level = (0.7, "high") if learner in listed else (0.1, "low")
        risks = dict.fromkeys(("performance_risk", "engagement_risk", "engagement_score", "need"), risk)
        levels = dict.fromkeys(("performance_level", "engagement_level", "level"), level)
        return Prediction(learner=learner, reasons=(), inputs=(), **risks, **levels)

    began_at = get_course_time(day, course.settings.start)
    bases = {"performance_basis": "prior", "engagement_basis": "prior", "warning": None, "data_until": None}
    forecast = Forecast(
        day=began_at.date(), input_names=(), predictions=tuple(map(build_prediction, learners)), **bases
    )
    summary = ClassSummary(course.settings.start, len(learners), (), ())
    save_run(database, course, forecast, {}, (msgspec.msgpack.encode(summary), {}), began_at)


def record_contacts(database, course, days_by_learner, kind="contacted", by_advisor=False):
    """Returns the ids of the entries."""
    values = {"course_id": None if by_advisor else course.id, "author": "ida", "author_name": "Ida", "kind": kind}
    with database.begin_write() as connection:
        ids = find_learner_ids(connection, course.realm, list(days_by_learner))
        times = {ids[key]: get_course_time(day, course.settings.start) for key, day in days_by_learner.items()}
        return [
            add_case_entry(connection, learner_id=id_, once=f"{kind} {at}", at=at, subject="", text="", **values)
            for id_, at in times.items()
        ]


def parse_report_csv(text):
    """Maps "section/subject/group/measure", without its empty parts, to a value or to (value, low, high)."""

    def parse_cell(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    _header, *rows = csv.reader(io.StringIO(text))
    return {
        "/".join(filter(None, row[:4])): tuple(map(parse_cell, row[4:])) if row[5] else parse_cell(row[4])
        for row in rows
    }
