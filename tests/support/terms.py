"""Imports simulated courses and exports their risks through the CLI."""

import csv
import io
from datetime import UTC, datetime, timedelta

import polars as pl
from msgspec.structs import replace

from forewarn.files.folder import write_course_folder
from forewarn.records import SCHEMAS, UTC_DATETIME, make_records


def shift_course_start(records, start, **settings):
    """Return `records` with every date shifted so that the course begins on `start`."""
    shift = start - records.course.start
    course = replace(records.course, start=start, end=records.course.end + shift, **settings)
    return make_records(
        course, **{dataset: getattr(records, dataset).with_columns(pl.col(UTC_DATETIME) + shift) for dataset in SCHEMAS}
    )


def backdate_course(records, days_ago, **settings):
    return shift_course_start(records, datetime.now(UTC).date() - timedelta(days=days_ago), **settings)


def import_records(forewarn, directory, *courses):
    for records in courses:
        write_course_folder(records, directory / records.course.key)
    forewarn("import", "course", *(directory / records.course.key for records in courses))


def export_risk_rows(forewarn, key="stat101"):
    return {
        row["learner"]: row for row in csv.DictReader(io.StringIO(forewarn("export", "risks", "--course", key).stdout))
    }
