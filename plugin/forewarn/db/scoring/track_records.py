"""Track records, and the requests for them."""

from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.analytics.risk.backtest_result import TrackRecord
from forewarn.db.admin.job_queue import IS_PENDING, TRACK_RECORD_JOB, enqueue_job
from forewarn.db.dialects import upsert_row
from forewarn.db.tables.jobs import job_queue
from forewarn.db.tables.models import track_records


class StoredTrackRecord(NamedTuple):
    record: TrackRecord | None = None
    is_requested: bool = False
    error: str | None = None


def load_track_record(connection: sa.Connection, course_id: int) -> StoredTrackRecord:
    pending_job = sa.select(job_queue).filter_by(kind=TRACK_RECORD_JOB, subject_id=course_id).where(IS_PENDING)
    query = sa.select(track_records, pending_job.exists().label("is_requested")).filter_by(course_id=course_id)
    if row := connection.execute(query).first():
        return StoredTrackRecord(msgspec.convert(row.body, TrackRecord | None), row.is_requested, row.error)
    return StoredTrackRecord()


def request_track_record(connection: sa.Connection, course_id: int) -> None:
    upsert_row(connection, track_records, course_id=course_id, error=None)
    enqueue_job(connection, TRACK_RECORD_JOB, course_id)


def save_track_record(connection: sa.Connection, course_id: int, record: TrackRecord | None, error: str | None) -> None:
    upsert_row(connection, track_records, course_id=course_id, body=msgspec.to_builtins(record), error=error)
