"""Merges a dataset's copies from different origins, so that each event and each score counts once."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

import polars as pl

from forewarn.analytics.status.scores import SCORE_TIME, select_current_scores
from forewarn.common.moodle_events import MODULE_BY_HEADING_PREFIX
from forewarn.records import UTC_DATETIME, WEIGHTING_COLUMNS, conform_to_schema

SUBMISSION_KEY_COLUMNS = ("learner", "assessment")

# Key prefix for a gradebook column that is identified only by its heading.
COLUMN_KEY_PREFIX = "column:"

# Rows from different origins with equal keys are duplicates. Files often truncate times to seconds.
_DEDUPLICATION_KEYS = {
    "events": pl.struct("learner", pl.col("time").dt.truncate("1s"), "action", "item", "page"),
    "scores": pl.struct(
        *SUBMISSION_KEY_COLUMNS,
        pl.col("submitted").dt.truncate("1s"),
        pl.col("score").round(6),
        pl.col("excused").fill_null(False),
        "due",
    ),
}
_VERDICT_COLUMNS = ("is_assigned", "lms_status", *WEIGHTING_COLUMNS)
_HAS_VERDICT = pl.any_horizontal(pl.col(_VERDICT_COLUMNS).is_not_null())
_MAX_CLOCK_SKEW = timedelta(minutes=1)
_ROUNDING_TOLERANCE = 0.051  # a gradebook may show one decimal


def coalesce_copies(copies: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Returns a row per key (the first column). Each cell is the first non-null value in `copies`."""
    rows = pl.concat(copies)
    return rows.group_by(rows.columns[0], maintain_order=True).agg(pl.all().drop_nulls().first())


def merge_rows(part: str, existing: pl.DataFrame, incoming: pl.DataFrame) -> pl.DataFrame:
    """Multiset union: equal rows within one frame are separate records, and count once across the two."""
    if existing.is_empty() or incoming.is_empty():
        return pl.concat([existing, incoming])
    key = _DEDUPLICATION_KEYS[part]
    occurrence = pl.struct(key.alias("row"), repeat=pl.int_range(pl.len()).over(key))
    existing, incoming = existing.with_columns(occurrence=occurrence), incoming.with_columns(occurrence=occurrence)
    if part == "scores":  # of two copies of a row, keep the one that has the LMS's verdict
        existing = existing.join(incoming.filter(_HAS_VERDICT), "occurrence", "anti", maintain_order="left")
    new = incoming.join(existing, "occurrence", "anti", maintain_order="left")
    if part == "scores":
        existing, new = _drop_stale_submissions(existing, new), _drop_stale_submissions(new, existing)
    return pl.concat([existing, new]).drop("occurrence")


def _drop_stale_submissions(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Drops the ungraded submissions in `rows` that have a score in `others`."""
    submission = [pl.col(SUBMISSION_KEY_COLUMNS), pl.col("submitted").dt.truncate("1s").alias("second")]
    graded = others.drop_nulls("score").select(*submission, is_ungraded=True)
    is_ungraded = pl.all_horizontal(pl.col("score", "due").is_null()) & pl.col("excused").ne_missing(True)
    rows = rows.with_columns(*submission, is_ungraded=is_ungraded & ~_HAS_VERDICT)
    return rows.join(graded, graded.columns, "anti", maintain_order="left").drop("second", "is_ungraded")


def drop_duplicate_log_rows(part: str, existing: pl.DataFrame, log: pl.DataFrame) -> pl.DataFrame:
    """Matches by minute: Moodle's log and statements name one action differently, and older logs have no seconds."""
    time_column, keys = ("time", ["learner"]) if part == "events" else ("submitted", list(SUBMISSION_KEY_COLUMNS))
    minute = pl.col(time_column).dt.truncate("1m").alias("minute")
    minutes = existing.select(*keys, minute).unique()
    return log.with_columns(minute).join(minutes, minutes.columns, "anti", maintain_order="left").drop("minute")


def merge_gradebook_scores(
    existing: pl.DataFrame, gradebook: pl.DataFrame, saved_at: datetime, read_at: pl.Expr | None = None
) -> pl.DataFrame:
    """Merges `gradebook`, a snapshot of the LMS's state. Its verdicts and current scores override `existing`.

    Rows of `existing` from after `saved_at` still count. So do different scores from after `read_at`, which is
    evaluated on `gradebook` and is for a snapshot that was taken before it was saved.
    """
    current = gradebook.sort("submitted", "graded", maintain_order=True)
    current = current.unique(SUBMISSION_KEY_COLUMNS, keep="last", maintain_order=True)
    cutoff = pl.max_horizontal(pl.lit(saved_at, UTC_DATETIME), "submitted", "graded") + _MAX_CLOCK_SKEW
    score_cutoff = cutoff if read_at is None else read_at + _MAX_CLOCK_SKEW
    cutoffs = current.select(*SUBMISSION_KEY_COLUMNS, cutoff=cutoff, score_cutoff=score_cutoff, current_score="score")
    rows = existing.join(cutoffs, SUBMISSION_KEY_COLUMNS, "left", maintain_order="left")
    is_new_score = pl.col("score").is_not_null() & _scores_differ("score", "current_score")
    is_later = (pl.col("cutoff") < SCORE_TIME) | (is_new_score & (pl.col("score_cutoff") < SCORE_TIME))
    is_later = is_later.fill_null(False)
    earlier, later = (rows.filter(mask).select(existing.columns) for mask in (~is_later, is_later))
    earlier = _apply_verdicts(_add_new_values(_remove_verdicts(earlier, current), gradebook), current)
    return pl.concat([earlier, _build_overall_grades(earlier, current), later])


def _scores_differ(first: str, second: str) -> pl.Expr:
    differs = (pl.col(first) - pl.col(second)).abs() >= _ROUNDING_TOLERANCE
    return differs.fill_null(pl.col(first).is_null() != pl.col(second).is_null())


def build_upload_time(assessments: pl.DataFrame, saved_at: datetime) -> pl.Expr:
    """When an uploaded row was read from the LMS: `graded`, unless the import only copied that from a due date."""
    is_due_date = pl.col("graded").is_in(assessments["due"].drop_nulls().implode())
    return pl.when(~is_due_date).then("graded").otherwise(pl.lit(saved_at, UTC_DATETIME))


def drop_overruled_uploads(uploaded: pl.DataFrame, pulled: pl.DataFrame, *, is_stale: bool) -> pl.DataFrame:
    """Where `pulled` has a score or a verdict, an uploaded row counts only if it is a newer score or excusal."""
    is_authoritative = pl.lit(not is_stale) & (pl.col("score").is_not_null() | pl.col("excused").fill_null(False))
    stated = pulled.filter(pl.col("score").is_not_null() | _HAS_VERDICT)
    others = uploaded.filter(~is_authoritative).join(stated, SUBMISSION_KEY_COLUMNS, "anti", maintain_order="left")
    return pl.concat([uploaded.filter(is_authoritative), others])


def _remove_verdicts(scores: pl.DataFrame, current: pl.DataFrame) -> pl.DataFrame:
    """Nulls the verdicts that `current` replaces, such as those in an exported and reimported course folder."""
    replaced = current.filter(_HAS_VERDICT).select(*SUBMISSION_KEY_COLUMNS, is_replaced=True)
    rows = scores.join(replaced, SUBMISSION_KEY_COLUMNS, "left", maintain_order="left")
    is_kept = pl.col("is_replaced").is_null()
    has_data = pl.any_horizontal(pl.col("submitted", "score", "graded", "due").is_not_null(), "excused")
    rows = rows.filter(is_kept | has_data)
    return rows.with_columns(pl.when(is_kept).then(pl.col(_VERDICT_COLUMNS))).drop("is_replaced")


def _apply_verdicts(scores: pl.DataFrame, current: pl.DataFrame) -> pl.DataFrame:
    """Puts each verdict on the latest row of its learner and assessment, so that it applies from that row's time."""
    verdicts = current.filter(_HAS_VERDICT)
    if verdicts.is_empty():
        return scores
    latest = scores.with_row_index().sort("submitted", "graded", maintain_order=True)
    latest = latest.unique(SUBMISSION_KEY_COLUMNS, keep="last").select(*SUBMISSION_KEY_COLUMNS, "index")
    updates = verdicts.join(latest, SUBMISSION_KEY_COLUMNS).select("index", *_VERDICT_COLUMNS)
    additions = verdicts.join(latest, SUBMISSION_KEY_COLUMNS, "anti", maintain_order="left")
    additions = conform_to_schema("scores", additions.select(*SUBMISSION_KEY_COLUMNS, "graded", *_VERDICT_COLUMNS))
    return pl.concat([scores.with_row_index().update(updates, on="index").drop("index"), additions])


def _build_overall_grades(scores: pl.DataFrame, current: pl.DataFrame) -> pl.DataFrame:
    """Builds a row without `submitted`, which replaces all earlier scores, where `scores` disagrees with `current`.

    A gradebook that lists a learner's work without a score thereby clears the score.
    """
    is_stated = pl.any_horizontal(pl.col("score", "graded").is_not_null(), _HAS_VERDICT)
    current = current.filter(is_stated, pl.col("excused").ne_missing(True))
    known = select_current_scores(scores).select(*SUBMISSION_KEY_COLUMNS, known_score="score")
    rows = current.join(known, SUBMISSION_KEY_COLUMNS, maintain_order="left")
    rows = rows.filter(_scores_differ("score", "known_score"))
    times = scores.group_by(SUBMISSION_KEY_COLUMNS).agg(last_time=pl.max_horizontal("submitted", "graded").max())
    rows = rows.join(times, SUBMISSION_KEY_COLUMNS, maintain_order="left")
    rows = rows.select(*SUBMISSION_KEY_COLUMNS, "score", graded=pl.max_horizontal("graded", "last_time"))
    return conform_to_schema("scores", rows)


def _add_new_values(existing: pl.DataFrame, gradebook: pl.DataFrame) -> pl.DataFrame:
    """Adds the submissions, scores, excusals and due dates in `gradebook` that `existing` does not already have.

    A new score belongs to the latest submission, so its `graded` time is no earlier than that submission.
    """
    summary = existing.group_by(SUBMISSION_KEY_COLUMNS).agg(
        last_submitted=pl.col("submitted").max(),
        last_by_team=pl.col("by_team").sort_by("submitted").last(),
        known_score=pl.col("score").drop_nulls(),
        was_excused=pl.col("excused").any(),
        known_due=pl.col("due").max(),
    )
    rows = gradebook.with_row_index().join(summary, SUBMISSION_KEY_COLUMNS, "left", maintain_order="left")
    submitted, score, last = pl.col("submitted"), pl.col("score"), pl.col("last_submitted")
    is_duplicate = (pl.col("known_score") - score).abs() < _ROUNDING_TOLERANCE
    duplicates = rows.explode("known_score", empty_as_null=True).filter(is_duplicate)
    rows = rows.with_columns(
        submitted=pl.when((submitted > last + _MAX_CLOCK_SKEW).fill_null(True)).then(submitted),
        score=pl.when(~pl.col("index").is_in(duplicates["index"].implode())).then(score),
        excused=pl.when(pl.col("excused") & pl.col("was_excused").ne_missing(True)).then(True),
        due=pl.when(pl.col("due").ne_missing(pl.col("known_due"))).then("due"),
    ).with_columns(
        by_team=pl.when(submitted.is_not_null()).then("by_team").otherwise("last_by_team"),
        submitted=pl.coalesce(submitted, pl.when(score.is_not_null()).then(last)),
        graded=pl.when(score.is_not_null() | pl.col("excused")).then(pl.max_horizontal("graded", submitted, last)),
    )
    changes = rows.filter(pl.any_horizontal(pl.col("submitted", "score", "excused", "due").is_not_null()))
    return merge_rows("scores", existing, conform_to_schema("scores", changes.drop(_VERDICT_COLUMNS)))


def rescale_scores(scores: pl.DataFrame, origin_assessments: pl.DataFrame, assessments: pl.DataFrame) -> pl.DataFrame:
    """Converts scores from the maxima in `origin_assessments` to those in `assessments`."""
    maxima = origin_assessments.join(assessments, "assessment").filter(pl.col("max") != pl.col("max_right"))
    factors = dict(maxima.select("assessment", pl.col("max_right") / pl.col("max")).iter_rows())
    factor = pl.col("assessment").replace_strict(factors, default=1.0, return_dtype=pl.Float64)
    return scores.with_columns(pl.col("score") * factor)


def filter_used_assessments(assessments: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Drops assessments with no due date and no scores, such as feedback-only or unused gradebook columns."""
    return assessments.filter(pl.col("due").is_not_null() | pl.col("assessment").is_in(scores["assessment"].implode()))


def match_assessment_keys(incoming: pl.DataFrame, existing: pl.DataFrame) -> dict[str, str]:
    """Maps keys of `incoming` to keys of `existing`, for one-to-one title matches only."""
    matches = {key: keys[0] for key, keys in find_title_matches(incoming, existing).items() if len(keys) == 1}
    match_counts = Counter(matches.values())
    return {key: match for key, match in matches.items() if match_counts[match] == 1}


def find_title_matches(incoming: pl.DataFrame, existing: pl.DataFrame) -> dict[str, list[str]]:
    """Maps each key of `incoming` that `existing` lacks to the existing keys with the same normalized name."""
    incoming_keys = set(incoming["assessment"])
    candidates = existing.filter(~pl.col("assessment").str.starts_with(COLUMN_KEY_PREFIX))
    by_name: dict[str, list[str]] = {}
    for key, title in candidates.select("assessment", "title").iter_rows():
        for name in {_normalize_name(key), _normalize_name(title or key)} if key not in incoming_keys else ():
            by_name.setdefault(name, []).append(key)
    unknown = incoming.join(candidates, "assessment", "anti").select("assessment", "title")
    return {key: _find_matching_keys(key, title or key, by_name) for key, title in unknown.iter_rows()}


def _find_matching_keys(key: str, title: str, by_name: dict[str, list[str]]) -> list[str]:
    matches = by_name.get(_normalize_name(title), [])
    if not key.startswith(COLUMN_KEY_PREFIX):
        return [other for other in matches if not ("://" in key and "://" in other)]  # distinct URLs never match
    heading = key.removeprefix(COLUMN_KEY_PREFIX)
    prefix, _, rest = heading.partition(": ")
    if prefix in MODULE_BY_HEADING_PREFIX:
        module_path = f"/mod/{MODULE_BY_HEADING_PREFIX[prefix]}/"
        return by_name.get(heading) or [other for other in matches if "/mod/" not in other or module_path in other]
    return by_name.get(heading) or matches or [other for other in by_name.get(rest, []) if "/mod/" in other]


def build_column_key(heading: str) -> str:
    return COLUMN_KEY_PREFIX + _normalize_name(heading)


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().split())
