"""One course's data as Polars tables, independent of its source."""

from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta

import polars as pl

from forewarn.course import Course
from forewarn.pulled_events import deduplicate_pulled_events, parse_unobserved_intervals

UTC_DATETIME = pl.Datetime("us", "UTC")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
OUTCOMES = ("pass", "fail", "withdrawn")
# "pending": the work is in hand or scored, but no score is released. "undated": the learner has no due date.
# "unverified": the LMS cannot tell whether the work is outstanding, as with work on paper.
LMS_STATUSES = ("missing", "late", "on_time", "pending", "undated", "unverified")
STANDING_LMS_STATUSES = ("undated", "unverified")  # these hold from before any submission

# The LMS derives these from all of a learner's scores, so they are known only from the latest of those scores.
WEIGHTING_COLUMNS = ("learner_weight", "total_adjustment")
_HAS_WEIGHTING = pl.any_horizontal(pl.col(WEIGHTING_COLUMNS).is_not_null())
WEIGHTING_TIME = pl.when(_HAS_WEIGHTING).then(pl.max_horizontal("submitted", "graded")).max().over("learner")

_TEXT, _FLOAT, _INT, _BOOL, _TIME = pl.String(), pl.Float64(), pl.Int32(), pl.Boolean(), UTC_DATETIME

# The datasets and columns of the course folder: see docs/course-folder.md.
SCHEMAS = {
    "roster": pl.Schema(
        {"learner": _TEXT, "name": _TEXT, "email": _TEXT, "section": _TEXT, "joined": _TIME, "left": _TIME}
    ),
    "events": pl.Schema(
        {
            "learner": _TEXT,
            "time": _TIME,
            "action": _TEXT,
            "item": _TEXT,
            "kind": _TEXT,
            "page": _INT,
            "attempt": _TEXT,
            "detail": _TEXT,
            "count": _INT,
        }
    ),
    "items": pl.Schema({"item": _TEXT, "title": _TEXT, "pages": _INT}),
    "assessments": pl.Schema(
        {"assessment": _TEXT, "title": _TEXT, "due": _TIME, "weight": _FLOAT, "max": _FLOAT, "optional": _BOOL}
    ),
    "scores": pl.Schema(
        {
            "learner": _TEXT,
            "assessment": _TEXT,
            "submitted": _TIME,
            "score": _FLOAT,
            "graded": _TIME,
            "excused": _BOOL,
            "due": _TIME,
            "is_assigned": _BOOL,
            "lms_status": _TEXT,
            "by_team": _BOOL,
            "learner_weight": _FLOAT,
            "total_adjustment": _FLOAT,  # percentage points from the weighted mean to the LMS's course total
        }
    ),
    "outcomes": pl.Schema({"learner": _TEXT, "outcome": _TEXT, "grade": _FLOAT}),
}

_EMPTY_FRAMES = {dataset: schema.to_frame() for dataset, schema in SCHEMAS.items()}

GAP_SCHEMA = pl.Schema({"learner": _TEXT, "start": _TIME, "end": _TIME})
UNOBSERVED_SCHEMA = pl.Schema({"learner": _TEXT, "polled": _TIME, "start": _TIME, "end": _TIME})

# `make_records` replaces nulls in these columns with these values.
COLUMN_DEFAULTS: dict[str, dict[str, str | float | bool]] = {
    "events": {"kind": "other", "count": 1},
    "assessments": {"weight": 1.0, "max": 100.0, "optional": False},
    "scores": {"excused": False},
}


@dataclass(frozen=True)
class Records:
    """`events` is sorted by time. Every assessment in `scores` is in `assessments`.

    In `scores`, `submitted` is null where staff graded, excused or extended work that has no submission.
    """

    course: Course
    roster: pl.DataFrame
    events: pl.DataFrame
    items: pl.DataFrame
    assessments: pl.DataFrame
    scores: pl.DataFrame
    outcomes: pl.DataFrame
    # Periods in which a learner's submissions did not arrive. The nightly job sets them; they are not stored.
    gaps: pl.DataFrame = field(default_factory=GAP_SCHEMA.to_frame)
    # Periods in which the polls of the LMS could not observe a learner. Each is known from its `polled` time.
    unobserved: pl.DataFrame = field(default_factory=UNOBSERVED_SCHEMA.to_frame)
    as_of: date | None = None  # set by `filter_as_of`

    def filter_as_of(self, day: date) -> Records:
        """The data known at the start of `day`, for the learners who had joined by then."""
        if day == self.as_of:
            return self
        midnight = self.course.get_day_start(day)
        roster = self.roster.filter(~_is_at_or_after("joined", midnight))
        roster = roster.with_columns(left=pl.when(pl.col("left") < midnight).then("left"))
        on_roster = pl.col("learner").is_in(roster["learner"].implode())
        return replace(
            self,
            roster=roster,
            events=filter_learners(self.events.head(self.events["time"].search_sorted(midnight, "left")), roster),
            as_of=day,
            scores=filter_scores_before(self.scores.filter(on_roster), midnight),
            outcomes=self.outcomes.filter(on_roster) if self.course.is_finished(day) else self.outcomes.clear(),
        )

    def filter_enrolled(self, day: date) -> pl.DataFrame:
        """The roster rows of the learners who joined before `day` and had not left before it."""
        midnight = self.course.get_day_start(day)
        return self.roster.filter(~_is_at_or_after("joined", midnight), (pl.col("left") >= midnight).fill_null(True))


def conform_to_schema(dataset: str, rows: pl.DataFrame | None = None) -> pl.DataFrame:
    """Selects and casts the columns of `SCHEMAS[dataset]`. Missing columns are null."""
    schema = SCHEMAS[dataset]
    if rows is None:
        return _EMPTY_FRAMES[dataset].clone()
    # Series operations, since a query has a much higher fixed cost.
    columns = rows.to_dict()
    if missing := [name for name in schema if name not in columns]:
        columns |= _EMPTY_FRAMES[dataset][missing].clear(rows.height).to_dict()
    return pl.DataFrame([_cast_column(columns[name], dtype) for name, dtype in schema.items()])


def exclude_learners(rows: pl.DataFrame, keys: set[str]) -> pl.DataFrame:
    return rows.filter(~pl.col("learner").is_in(keys)) if keys and "learner" in rows.columns else rows


def filter_learners(rows: pl.DataFrame, roster: pl.DataFrame) -> pl.DataFrame:
    """The rows whose `learner` is in `roster`. Copies nothing if that is all of them."""
    is_listed = rows["learner"].is_in(roster["learner"].implode())
    return rows if is_listed.all(ignore_nulls=False) else rows.filter(is_listed)


def make_records(course: Course, **datasets: pl.DataFrame) -> Records:
    """Builds Records from any subset of the SCHEMAS datasets, applying adjustments and COLUMN_DEFAULTS."""
    tables = {dataset: conform_to_schema(dataset, datasets.get(dataset)) for dataset in SCHEMAS}
    events = deduplicate_pulled_events(tables["events"], tables["scores"], course.timezone)
    unlisted = tables["scores"].select("assessment").unique().join(tables["assessments"], "assessment", "anti")
    assessments = pl.concat([tables["assessments"], conform_to_schema("assessments", unlisted.sort("assessment"))])
    tables["assessments"] = apply_adjustments(course, assessments)
    if uncounted := [adjustment.assessment for adjustment in course.adjustments if not adjustment.counted]:
        for dataset in ("assessments", "scores"):
            tables[dataset] = tables[dataset].filter(~pl.col("assessment").is_in(uncounted))
    unobserved = parse_unobserved_intervals(tables["events"])
    tables["events"] = events if events["time"].is_sorted() else events.sort("time", maintain_order=True)
    for name, defaults in COLUMN_DEFAULTS.items():
        tables[name] = tables[name].with_columns(pl.col(column).fill_null(value) for column, value in defaults.items())
    return Records(course, **tables, unobserved=unobserved, as_of=None)


def apply_adjustments(course: Course, assessments: pl.DataFrame) -> pl.DataFrame:
    """Overrides `assessments` with `course.adjustments`, and appends those that exist only as adjustments."""
    if not course.adjustments:
        return assessments
    schema = SCHEMAS["assessments"]
    overrides = {name: [getattr(adjustment, name) for adjustment in course.adjustments] for name in schema}
    rows = pl.concat([assessments, pl.DataFrame(overrides, schema)])
    return rows.group_by("assessment", maintain_order=True).agg(pl.all().drop_nulls().last())


def filter_scores_before(scores: pl.DataFrame, cutoff: datetime) -> pl.DataFrame:
    """A later row that has `is_assigned` keeps the LMS's terms: otherwise their absence would reveal a submission."""
    is_known = ~_is_at_or_after(pl.coalesce("submitted", "graded"), cutoff)
    is_graded, is_pulled = is_known & ~_is_at_or_after("graded", cutoff), pl.col("is_assigned").is_not_null()
    has_verdict = is_graded | (is_pulled & (is_known | pl.col("lms_status").is_in(STANDING_LMS_STATUSES)))
    if any(scores[name].count() for name in WEIGHTING_COLUMNS):
        is_weighted = ~_is_at_or_after(WEIGHTING_TIME, cutoff)
        scores = scores.with_columns(pl.when(is_weighted).then(pl.col(WEIGHTING_COLUMNS)))
    return scores.filter(is_known | is_pulled).with_columns(
        pl.when(is_known).then(pl.col("submitted", "by_team")),
        pl.when(is_graded).then(pl.col("score", "graded")),
        pl.when(has_verdict).then("lms_status"),
        excused=is_known & pl.col("excused"),
    )


def _cast_column(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    return column if column.dtype == dtype else column.cast(dtype)


def _is_at_or_after(time: str | pl.Expr, cutoff: datetime) -> pl.Expr:
    """False where `time` is null. Compares integers, because a literal with a time zone is slow to build."""
    column = pl.col(time) if isinstance(time, str) else time
    return (column.dt.epoch("us") >= (cutoff - _EPOCH) // timedelta(microseconds=1)).fill_null(False)
