"""Loads a course's records for the nightly job. Imports no model code, so that worker processes start quickly."""

import pickle
from compression import zstd
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

import polars as pl

from forewarn.analytics.features.cache import CODE_REVISION, FeatureCache
from forewarn.analytics.features.table import FEATURES_VERSION, CourseFeatures
from forewarn.analytics.measures.reading import has_reading_actions
from forewarn.analytics.risk.labels import build_labelled_rows, build_training_rows
from forewarn.analytics.risk.snapshot import FeatureSnapshot, build_feature_snapshot, build_scoring_features
from forewarn.analytics.summaries import build_summaries
from forewarn.db.courses import caches
from forewarn.db.courses.catalog import StoredCourse, get_course_by_id, load_staff_keys
from forewarn.db.courses.defaults import apply_site_defaults
from forewarn.db.courses.records import build_records, compute_records_revision
from forewarn.db.database import Database
from forewarn.db.frames import decode_frame, encode_frame
from forewarn.db.scoring import models
from forewarn.db.scoring.source_activity import load_source_activity
from forewarn.db.statements.cache import load_cached_statement_rows
from forewarn.records import Records, exclude_learners
from forewarn.services.studies.offerings import CourseOfferings
lazy from forewarn.services.studies.reading_outlook import build_reading_outlook  # imports scikit-learn

# Final grades arrive after a course's end. Activity after this period does not invalidate its cached training rows.
FINAL_GRADE_PERIOD = timedelta(days=120)


@dataclass(frozen=True)
class ScoringInput:
    read_at: datetime
    snapshot: FeatureSnapshot
    summaries: tuple[bytes, dict[str, bytes]]


class CompressedInput:
    """A `ScoringInput` in a sixth of its memory, since a run holds those of all courses while it trains."""

    def __init__(self, scoring_input: ScoringInput) -> None:
        self._body = zstd.compress(pickle.dumps(scoring_input), level=1)

    def decompress(self) -> ScoringInput:
        scoring_input: ScoringInput = pickle.loads(zstd.decompress(self._body))
        return scoring_input


def load_scoring_input(database: Database, course: StoredCourse, day: date) -> CompressedInput:
    return _load_features_and_input(database, course, day)[1]


def load_rows_and_scoring_input(
    database: Database, course: StoredCourse, day: date
) -> tuple[pl.DataFrame, CompressedInput]:
    """Loads and aggregates the records once for both training and scoring, since that takes longer than either."""
    features, scoring_input = _load_features_and_input(database, course, day)
    stored = database.run_read(caches.find_cache, course.id, "features")
    is_current = stored and stored.revision == CODE_REVISION
    cache = FeatureCache(features, decode_frame(stored.parquet) if stored and is_current else None)
    rows = build_labelled_rows(features, day, cache.compute_features)
    if (table := cache.build_updated_table()) is not None:
        database.run_write(caches.save_cache, course.id, "features", caches.Cache(CODE_REVISION, encode_frame(table)))
    return rows, scoring_input


def load_training_rows(
    database: Database, course: StoredCourse, day: date, now: datetime | None = None
) -> pl.DataFrame:
    """A finished course's rows are cached until its data changes.

    `now` is set for a live run, in which `day` may not have begun yet in every course's time zone.
    """
    settings = course.settings
    day = min(day, settings.to_local_date(now)) if now else day
    until = settings.get_day_start(min(day, settings.end + FINAL_GRADE_PERIOD))
    with database.begin_read() as connection:
        course, revision = apply_site_defaults(connection, course), None
        if settings.is_finished(day):
            revision = f"{FEATURES_VERSION}:{compute_records_revision(connection, course, until)}"
        if revision and (cached_parquet := models.find_cached_training_rows(connection, course.id, revision)):
            return decode_frame(cached_parquet)
    records, source_activity = _load_student_records(database, course, until)
    rows = build_training_rows(records, day, source_activity)
    if revision:
        with database.begin_write() as connection:
            models.cache_training_rows(connection, course.id, revision, encode_frame(rows))
    return rows


def _load_features_and_input(
    database: Database, course: StoredCourse, day: date
) -> tuple[CourseFeatures, CompressedInput]:
    read_at = datetime.now(UTC)
    with database.begin_read() as connection:
        # The course's settings may have changed since the run began.
        course = apply_site_defaults(connection, get_course_by_id(connection, course.id))
    records, source_activity = _load_student_records(database, course, course.settings.get_day_start(day))
    features = build_scoring_features(records, day, source_activity)
    snapshot, reading = build_feature_snapshot(records, day, features), None
    if has_reading_actions(features.records):
        reading = build_reading_outlook(CourseOfferings(database, course, day, features.records), features)
    snapshot = replace(snapshot, reading_signals=reading.signals) if reading else snapshot
    summaries = build_summaries(records, day, features, reading)
    return features, CompressedInput(ScoringInput(read_at, snapshot, summaries))


def _load_student_records(database: Database, course: StoredCourse, until: datetime) -> tuple[Records, pl.DataFrame]:
    """The records and their source activity. Drops the events of staff, which would count as unmatched accounts."""
    rows = load_cached_statement_rows(database, course.id)
    with database.begin_read() as connection:
        records = build_records(connection, course, rows, until)
        events = exclude_learners(records.events, load_staff_keys(connection, course.id))
        return replace(records, events=events), load_source_activity(connection, course, until, rows)
