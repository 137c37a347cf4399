"""The latest risks of one course or of all courses, as CSV."""

from collections.abc import Generator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from gettext import NullTranslations
from typing import TextIO

import msgspec

from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.analytics.types import Reason
from forewarn.common.csv_writer import write_csv
from forewarn.db.api.published_runs import is_run_stale
from forewarn.db.courses.catalog import get_course_by_key
from forewarn.db.database import Connection, Database
from forewarn.db.scoring.risk_export import ExportedRun, iter_prediction_rows, list_latest_runs
from forewarn.errors import ForewarnError

CSV_HEADER = ("learner", "performance_risk", "engagement_risk", "engagement_score", "level", "basis", "reasons")
ALL_COURSES_CSV_HEADER = (*CSV_HEADER, "course", "student_number")

_ENGLISH = NullTranslations()
_REASONS_DECODER = msgspec.json.Decoder(list[Reason])


def write_risks_csv(database: Database, key: str | None, output: TextIO) -> dict[str, str]:
    """Streams course `key`, or all courses if it is None, from one snapshot. Returns data warnings by course key."""
    header = ALL_COURSES_CSV_HEADER if key is None else CSV_HEADER
    with database.begin_read() as connection:
        runs = list_latest_runs(connection, None if key is None else get_course_by_key(connection, key).id)
        if key is not None and not runs:
            raise ForewarnError(f"{key} has not been scored yet: run `forewarn run --course {key}` first.")
        with closing(_iter_csv_rows(connection, runs, len(header))) as rows:
            write_csv(output, header, rows)
    return {run.course.key: "; ".join(warnings) for run in runs if (warnings := _list_warnings(run))}


def _list_warnings(run: ExportedRun) -> list[str]:
    warnings = [format_reason(run.warning, _ENGLISH)] if run.warning else []
    if is_run_stale(run.course, run.day, run.began_at, datetime.now(UTC)):
        warnings.append(f"The latest run is for {run.day}, so a low level may be out of date")
    return warnings


def _iter_csv_rows(
    connection: Connection, runs: Sequence[ExportedRun], column_count: int
) -> Generator[Sequence[object]]:
    for run in runs:
        for learner, *scores, level, reasons_json, student_number in iter_prediction_rows(connection, run.id):
            reasons = " | ".join(format_reason(reason, _ENGLISH) for reason in _REASONS_DECODER.decode(reasons_json))
            rounded_scores = (round(score, 6) for score in scores)
            row = (learner, *rounded_scores, level, run.performance_basis, reasons, run.course.key, student_number)
            yield row[:column_count]
