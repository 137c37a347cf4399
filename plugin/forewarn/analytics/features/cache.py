"""Reuses the features of a course's earlier days, from which each night builds its training rows."""

import hashlib
from dataclasses import fields
from datetime import date
from functools import cached_property
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np
import polars as pl

from forewarn.analytics.features.names import FEATURE_NAMES
from forewarn.analytics.features.table import FEATURES_VERSION, CourseFeatures
from forewarn.records import filter_scores_before

CODE_REVISION = f"{FEATURES_VERSION} {version('forewarn')} {pl.__version__}"  # polars may change its row hashes
CACHED_COLUMNS = ("question", "is_finished", "target_missed", *FEATURE_NAMES)


class FeatureCache:
    """Each day's rows are keyed by a digest of everything that `compute_features` reads for that day.

    Later data can change an earlier day, as when a gap is detected, so a log of the changed days would not be enough.
    """

    def __init__(self, features: CourseFeatures, stored: pl.DataFrame | None = None) -> None:
        """`stored` is an earlier result of `build_updated_table`."""
        self._features = features
        tables = [] if stored is None else stored.partition_by("digest")
        self._stored: dict[str, pl.DataFrame] = {table["digest"][0]: table for table in tables}
        self._used: dict[str, pl.DataFrame] = {}

    def compute_features(self, day: date) -> pl.DataFrame:
        """The columns `learner` and CACHED_COLUMNS of `CourseFeatures.compute_features`, for a day with students."""
        features, digest = self._features, self._compute_digest(day)
        if (table := self._stored.get(digest)) is None:
            table = features.compute_features(day).select(*CACHED_COLUMNS, digest=pl.lit(digest))
        self._used[digest] = table
        return table[CACHED_COLUMNS].hstack([features.learners[features.build_cohort(day).roster_indices]])

    def build_updated_table(self) -> pl.DataFrame | None:
        """The rows of the days that were used, without learner keys. None if no day had to be computed."""
        return None if self._used.keys() <= self._stored.keys() else pl.concat(self._used.values())

    @cached_property
    def _event_hashes(self) -> np.ndarray:
        return self._features.records.events.hash_rows().to_numpy()

    def _compute_digest(self, day: date) -> str:
        features, records = self._features, self._features.records
        cohort = features.build_cohort(day)
        statuses = features.assessments.compute_statuses(cohort, day)
        midnight = records.course.get_day_start(day)
        values = [
            (records.course, day, features.learners[cohort.roster_indices].to_list()),
            self._event_hashes[: records.events["time"].search_sorted(midnight, "left")],
            features.learners[features.list_joined_rows(features.calendar.get_day_index(day))].to_list(),
            filter_scores_before(records.scores, midnight),
            records.items["item", "pages"].drop_nulls(),
            *(getattr(inputs, field.name) for inputs in (cohort, statuses) for field in fields(inputs)),
        ]
        return hashlib.sha256(msgspec.msgpack.encode(values, enc_hook=_encode_array)).hexdigest()[:32]


def _encode_array(value: Any) -> tuple[tuple[int, ...], bytes]:
    array = value.hash_rows().to_numpy() if isinstance(value, pl.DataFrame) else value
    return array.shape, array.tobytes()
