"""Persistence on homework problems: struggle, wheel-spinning and rapid guessing."""

import polars as pl

from forewarn.analytics.measures.engagement import compute_gap_seconds
from forewarn.analytics.status.scores import select_attempt_scores
from forewarn.records import UTC_DATETIME, Records

BREAK_THRESHOLD_SECONDS = 15 * 60
MIN_TIME_THRESHOLD_SECONDS = 15 * 60
MIN_ATTEMPT_THRESHOLD = 9
RAPID_GUESS_SECONDS = 15
REPEAT_COUNT_THRESHOLD = 5
MASTERY_CREDIT = 0.8  # many attempts that end at this credit or more are polishing, not wheel-spinning

PERSISTENCE_COLUMNS = ("struggled_share", "wheel_spinning_share", "rapid_guessing_share", "extra_attempts")

_KEY_COLUMNS = ("learner", "problem")
_SUBMIT_ACTIONS = ("SUBMIT", "SUBMITTED", "ANSWER", "ANSWERED")
_CREDIT_BY_VERDICT = {"correct": 1.0, "incorrect": 0.0, "wrong": 0.0, "compile error": 0.0}  # an event's `detail`
_STRUGGLE_FLAG_SCHEMA = pl.Schema(dict.fromkeys(("learner", "code", "problem", "title"), pl.String()))
_STRUGGLE_FLAG_SCHEMA.update(attempts=pl.UInt32(), time=UTC_DATETIME)


def compute_homework_efforts(records: Records) -> pl.DataFrame | None:
    """None for a course without homework: the queries have a high fixed cost, even on empty tables."""
    return compute_effort_features(build_homework_submissions(records)) if list_homework_problems(records) else None


def compute_persistence_measures(records: Records, efforts: pl.DataFrame | None = None) -> pl.DataFrame:
    """One row per learner with a submission: the share of problems with each flag, and mean excess log-attempts."""
    if (efforts := compute_homework_efforts(records) if efforts is None else efforts) is None:
        return pl.DataFrame(schema={"learner": pl.String} | dict.fromkeys(PERSISTENCE_COLUMNS, pl.Float64))
    log_attempts = pl.col("submissions").log()
    efforts = efforts.with_columns(extra_attempts=log_attempts - log_attempts.mean().over("problem"))
    shares = pl.mean("struggled", "wheel_spinning", "rapid_guessing").name.suffix("_share")
    return efforts.group_by("learner", maintain_order=True).agg(shares, pl.mean("extra_attempts"))


def detect_struggle_flags(records: Records, efforts: pl.DataFrame | None = None) -> pl.DataFrame:
    """One row per flag, newest first. `code` is "wheel_spinning" or "rapid_guessing"."""
    efforts = compute_homework_efforts(records) if efforts is None else efforts
    if efforts is None or not (efforts["wheel_spinning"].any() or efforts["rapid_guessing"].any()):
        return _STRUGGLE_FLAG_SCHEMA.to_frame()
    titles = records.assessments.select(problem="assessment", title="title")
    index = [*_KEY_COLUMNS, "submissions", "time"]
    flags = efforts.unpivot(["wheel_spinning", "rapid_guessing"], index=index, variable_name="code").filter("value")
    flags = flags.join(titles, "problem", "left").with_columns(pl.coalesce("title", "problem"), attempts="submissions")
    return flags.select(_STRUGGLE_FLAG_SCHEMA.names()).sort("time", "learner", "code", "problem", descending=True)


def list_homework_problems(records: Records) -> list[str]:
    """Items of kind "homework" or, if none, assessments that a learner submitted REPEAT_COUNT_THRESHOLD times."""
    kinds = records.events.select("item", "kind")
    items = kinds.filter(kind="homework")["item"].drop_nulls().unique()
    if items.is_empty():
        submissions = records.scores.drop_nulls("submitted")
        attempts = submissions.group_by("learner", item="assessment").agg(pl.col("submitted").n_unique())
        if len(attempts := attempts.filter(pl.col("submitted") >= REPEAT_COUNT_THRESHOLD)):
            items = attempts.join(kinds.filter(pl.col("kind").is_in(["quiz", "task"])), "item", "anti")["item"]
    return sorted({*items, *(alignment.problem for alignment in records.course.studies.homework)})


def build_homework_submissions(records: Records) -> pl.DataFrame:
    """Columns: learner, problem, time, credit (score / max, null until graded) and due. Omits excused work."""
    problems = list_homework_problems(records)
    events, scores = (records.events, records.scores) if problems else (records.events.clear(), records.scores.clear())
    scores = select_attempt_scores(scores.filter(pl.col("assessment").is_in(problems)))
    deadlines = records.assessments.select("assessment", "max", deadline="due")
    scores = scores.join(deadlines, "assessment", maintain_order="left").rename({"assessment": "problem"})
    due = pl.coalesce(pl.max("due").over(_KEY_COLUMNS), "deadline")
    scores = scores.with_columns(credit=pl.col("score") / pl.col("max"), due=due)
    attempts = _select_attempt_events(events.filter(pl.col("item").is_in(problems)))
    unlogged = scores.filter(pl.col("by_team").ne_missing(True)).select(*_KEY_COLUMNS, time="submitted").drop_nulls()
    unlogged = unlogged.join(attempts, _KEY_COLUMNS, "anti")
    # Deduplicate within a second: some emitters report a submission twice, or once per part.
    attempts = pl.concat([attempts, unlogged], how="diagonal").sort("time", maintain_order=True)
    attempts = attempts.filter(pl.struct(*_KEY_COLUMNS, pl.col("time").dt.truncate("1s")).is_first_distinct())
    return _add_credit(attempts.join(scores.filter("excused"), _KEY_COLUMNS, "anti", maintain_order="left"), scores)


def compute_effort_features(submissions: pl.DataFrame) -> pl.DataFrame:
    """One row per learner and problem, with the paper's features. Ignores submissions after the first full score."""
    rows = _add_thresholds(_add_gaps(submissions))
    gap, spent, is_rapid = pl.col("gap"), pl.col("spent"), pl.col("gap") < RAPID_GUESS_SECONDS
    exceeds_time = spent.cum_sum() - spent > pl.col("time_threshold")
    exceeds_threshold = exceeds_time | (pl.int_range(1, pl.len() + 1) > pl.col("attempt_threshold"))
    rows = rows.with_columns(
        took_break=exceeds_threshold.over(_KEY_COLUMNS) & (gap > BREAK_THRESHOLD_SECONDS) & ~pl.col("switched"),
        burst=is_rapid & is_rapid.shift(1) & is_rapid.shift(2),  # a group's last gap is null, which ends a burst
        short_gap=pl.when(gap <= BREAK_THRESHOLD_SECONDS).then(gap),
        in_time=(pl.col("credit") >= 1) & (pl.col("time") <= pl.col("due")).fill_null(True),
    )
    efforts = rows.group_by(_KEY_COLUMNS, maintain_order=True).agg(
        pl.col("time", "time_threshold", "attempt_threshold").last(),
        submissions=pl.len(),
        total_seconds=spent.sum(),
        solved=pl.col("in_time").any(),
        best=pl.col("credit").max(),
        graded=pl.col("credit").last().is_not_null(),
        took_break=pl.col("took_break").any(),
        interleaved=pl.col("switched").any(),
        rapid_guessing=pl.col("burst").any(),
        mean_gap=pl.col("short_gap").mean(),
        gap_spread=pl.col("short_gap").std(),
    )
    return _add_struggle_flags(efforts)


def _select_attempt_events(events: pl.DataFrame) -> pl.DataFrame:
    """An event with a verdict is an attempt, whatever its action. Returns learner, problem, time and verdict."""
    detail = pl.col("detail").str.strip_chars().str.to_lowercase()
    events = events.with_columns(verdict=detail.replace_strict(_CREDIT_BY_VERDICT, default=None))
    is_attempt = pl.col("action").str.to_uppercase().is_in(_SUBMIT_ACTIONS) | pl.col("verdict").is_not_null()
    return events.filter(is_attempt).select("learner", problem="item", time="time", verdict="verdict")


def _add_credit(attempts: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Matches each score to the attempt nearest in time, because two systems' timestamps may differ."""
    attempts = attempts.with_row_index()
    score_time = pl.coalesce("submitted", "graded", pl.lit(attempts["time"]).max())
    matched = scores.select(*_KEY_COLUMNS, "credit", time=score_time).drop_nulls("time").sort("time")
    matched = matched.join_asof(attempts, on="time", by=_KEY_COLUMNS, strategy="nearest", check_sortedness=False)
    credit = matched.group_by("index").agg(pl.col("credit").max())
    due_dates = scores.group_by(_KEY_COLUMNS).agg(pl.col("due").max())
    attempts = attempts.join(credit, "index", "left").join(due_dates, _KEY_COLUMNS, "left")
    return attempts.sort("index").with_columns(credit=pl.max_horizontal("credit", "verdict")).drop("index", "verdict")


def _add_gaps(submissions: pl.DataFrame) -> pl.DataFrame:
    is_correct = (pl.col("credit") >= 1).fill_null(False).cast(pl.Int32)
    rows = submissions.sort("time", maintain_order=True)
    rows = rows.with_columns(next_differs=pl.col("problem").shift(-1).over("learner") != pl.col("problem"))
    rows = rows.sort(_KEY_COLUMNS, maintain_order=True).filter(is_correct.cum_sum().over(_KEY_COLUMNS) == is_correct)
    gap = pl.col("gap")
    mean_gap = pl.when(gap <= BREAK_THRESHOLD_SECONDS).then(gap).mean().over(_KEY_COLUMNS)
    return rows.with_columns(gap=compute_gap_seconds(*_KEY_COLUMNS)).with_columns(
        spent=pl.when(gap > BREAK_THRESHOLD_SECONDS).then(mean_gap).otherwise(gap).fill_null(0),
        switched=gap.is_not_null() & pl.col("next_differs"),
    )


def _add_thresholds(rows: pl.DataFrame) -> pl.DataFrame:
    totals = rows.group_by(_KEY_COLUMNS).agg(pl.col("spent").sum(), pl.len())
    thresholds = totals.group_by("problem").agg(
        time_threshold=pl.col("spent").quantile(0.75, "linear").clip(MIN_TIME_THRESHOLD_SECONDS),
        attempt_threshold=pl.col("len").quantile(0.75, "linear").clip(MIN_ATTEMPT_THRESHOLD),
    )
    return rows.join(thresholds, "problem", maintain_order="left")


def _add_struggle_flags(efforts: pl.DataFrame) -> pl.DataFrame:
    efforts = efforts.with_columns(seconds_beyond=pl.col("total_seconds") - pl.col("time_threshold"))
    efforts = efforts.with_columns(attempts_beyond=pl.col("submissions") - pl.col("attempt_threshold"))
    beyond_time, beyond_attempts = pl.col("seconds_beyond") > 0, pl.col("attempts_beyond") > 0
    # Not wheel-spinning: a few slow attempts that earn at least half credit, or a last attempt that is ungraded.
    stuck = (beyond_attempts & (pl.col("best") < MASTERY_CREDIT)) | (beyond_time & (pl.col("best") < 0.5))
    efforts = efforts.with_columns(beyond_time=beyond_time, beyond_attempts=beyond_attempts)
    struggled = beyond_time | beyond_attempts
    return efforts.with_columns(struggled=struggled, wheel_spinning=pl.col("graded") & stuck).drop("best", "graded")
