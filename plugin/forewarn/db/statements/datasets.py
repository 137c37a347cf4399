"""A course's statements as events, scores and outcomes."""

from collections.abc import Iterable

import polars as pl
import sqlalchemy as sa

from forewarn.common.statement_kind import (
    CLEARABLE_ZERO_DETAIL,
    ESSAY_ANSWER_DETAIL,
    PENDING_GRADE_DETAIL,
    TEAM_SUBMISSION_DETAIL,
    StatementKind,
)
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.frames import read_frame
from forewarn.db.statements.course_statements import build_place_ids_query
from forewarn.db.statements.identities import match_identities
from forewarn.db.tables.statements import places
from forewarn.records import conform_to_schema

_EVENT_COLUMNS = ["meaning", "learner", "time", "action", "item", "kind", "page", "attempt", "detail"]


def resolve_statement_rows(
    connection: sa.Connection, course: StoredCourse, roster: pl.DataFrame, rows: pl.DataFrame
) -> pl.DataFrame:
    """Adds `learner`, `item`, `title` and `kind` to rows of `read_statement_rows`. Drops actors not in `roster`."""
    query = sa.select(places.c.id.label("place_id"), places.c.item, places.c.title, places.c.kind)
    place_rows = read_frame(connection, query.where(places.c.id.in_(build_place_ids_query(course.settings))))
    # Faster than a join, which would copy every column of `rows`.
    ids, indices = place_rows["place_id"], pl.int_range(len(place_rows), eager=True)
    index = pl.col("place_id").replace_strict(ids, indices, default=None)
    keys = match_learners(connection, course, roster, rows["identity_id"].unique())
    learner = pl.col("identity_id").replace_strict(keys, default=None, return_dtype=pl.String)
    rows = rows.with_columns(learner=learner, place_index=index).drop_nulls(["learner", "place_index"])
    return rows.hstack(place_rows["item", "title", "kind"][rows["place_index"]])


def match_learners(
    connection: sa.Connection, course: StoredCourse, roster: pl.DataFrame, identity_ids: Iterable[int]
) -> dict[int, str]:
    """Maps identity ids to learner keys. Omits the actors who are not in `roster`."""
    emails = dict(zip(roster["learner"].to_list(), roster["email"].to_list(), strict=True))
    return match_identities(connection, identity_ids, course.realm, course.settings.account_homes, emails)


def extract_events(rows: pl.DataFrame) -> pl.DataFrame:
    return conform_to_schema("events", _filter_event_rows(rows[_EVENT_COLUMNS]))


def extract_items(rows: pl.DataFrame) -> pl.DataFrame:
    event_rows = _filter_event_rows(rows["meaning", "detail", "place_index", "item", "title"])
    # A place has one item and one title, so only its first and last rows matter.
    is_outermost = pl.col("place_index").is_first_distinct() | pl.col("place_index").is_last_distinct()
    by_item = event_rows.filter(is_outermost).drop_nulls("item").group_by("item", maintain_order=True)
    return conform_to_schema("items", by_item.agg(pl.col("title").drop_nulls().last()))


def filter_result_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """The few rows that `extract_assessments`, `extract_scores` and `extract_outcomes` depend on."""
    is_result = pl.col("meaning") >= int(StatementKind.SUBMISSION)
    return rows.filter(is_result | pl.col("score").is_not_null() | (pl.col("detail") == ESSAY_ANSWER_DETAIL))


def extract_assessments(rows: pl.DataFrame) -> pl.DataFrame:
    by_assessment = _filter_assessment_rows(rows).group_by("assessment", maintain_order=True)
    assessments = by_assessment.agg(pl.col("title").drop_nulls().last(), max=pl.col("score_max").drop_nulls().last())
    return conform_to_schema("assessments", assessments)


def extract_scores(rows: pl.DataFrame, assessments: pl.DataFrame) -> pl.DataFrame:
    """Returns a row for each submission, and another for each change to its grade.

    A row with `graded` but no `score` withdraws the earlier grade.
    """
    is_grade, submission_key = _build_kind_filter(StatementKind.GRADE), ("learner", "assessment")
    # A score stays null if neither the statement (`score_max`) nor the assessment (`max`) has a maximum.
    rescaled = pl.col("score") / pl.col("score_max") * pl.col("max")
    has_same_max = pl.coalesce("score_max", "max") == pl.col("max")
    is_by_team = pl.col("detail").eq_missing(TEAM_SUBMISSION_DETAIL)
    scores = (
        _filter_assessment_rows(_clear_provisional_scores(rows))
        .join(assessments.select("assessment", "max"), "assessment", "left", maintain_order="left")
        .sort("time", is_grade, maintain_order=True)  # Moodle's timestamps are whole seconds, so they can tie
        .with_columns(
            submitted=pl.when(~is_grade).then("time").forward_fill().over(submission_key),
            graded=pl.when(is_grade).then("time"),
            score=pl.when(has_same_max).then("score").otherwise(rescaled),
            lms_status=pl.when(pl.col("detail") == PENDING_GRADE_DETAIL).then(pl.lit("pending")),
            by_team=pl.when(~is_grade).then(is_by_team).forward_fill().over(submission_key),
        )
        .with_columns(
            by_team=pl.when("by_team").then(True),
        )
    )
    next_is_grade = is_grade.shift(-1, fill_value=False).over(submission_key)
    has_later_grade = is_grade.cum_sum(reverse=True).over(submission_key) > is_grade.cast(pl.UInt32)
    is_redundant = pl.col("score").is_null() & (next_is_grade | (pl.col("lms_status").is_not_null() & has_later_grade))
    return conform_to_schema("scores", scores.filter(~is_redundant))


def extract_outcomes(rows: pl.DataFrame) -> pl.DataFrame:
    by_learner = rows.filter(_build_kind_filter(StatementKind.OUTCOME)).group_by("learner", maintain_order=True)
    outcome = pl.col("action").replace_strict({"PASS": "pass", "FAIL": "fail"}, default=None)
    grade = pl.col("score") / pl.col("score_max") * 100
    outcomes = by_learner.agg(outcome=outcome.drop_nulls().last(), grade=grade.drop_nulls().last())
    return conform_to_schema("outcomes", outcomes)


def _clear_provisional_scores(rows: pl.DataFrame) -> pl.DataFrame:
    """Nulls the scores that earlier statements show to be partial, or indistinguishable from a cleared grade."""
    detail, key = pl.col("detail"), ("learner", "item")
    has_essay = detail.eq_missing(ESSAY_ANSWER_DETAIL)
    if not rows.select((has_essay | detail.eq_missing(CLEARABLE_ZERO_DETAIL)).any()).item():
        return rows
    first_essay_time = pl.col("time").filter(has_essay).min().over(key)
    first_score_time = pl.col("time").filter(pl.col("score") > 0).min().over(key)
    is_partial = _build_kind_filter(StatementKind.SUBMISSION) & (first_essay_time <= pl.col("time"))
    may_be_cleared = (detail == CLEARABLE_ZERO_DETAIL) & (first_score_time < pl.col("time"))
    return rows.with_columns(score=pl.when(is_partial | may_be_cleared).then(None).otherwise("score"))


def _filter_event_rows(rows: pl.DataFrame) -> pl.DataFrame:
    is_own = pl.col("detail").ne_missing(TEAM_SUBMISSION_DETAIL)
    return rows.filter(_build_kind_filter(StatementKind.ACTIVITY, StatementKind.SUBMISSION), is_own)


def _filter_assessment_rows(rows: pl.DataFrame) -> pl.DataFrame:
    is_result = _build_kind_filter(StatementKind.SUBMISSION, StatementKind.GRADE)
    return rows.filter(is_result).drop_nulls("item").rename({"item": "assessment"})


def _build_kind_filter(*kinds: StatementKind) -> pl.Expr:
    return pl.col("meaning").is_in([int(kind) for kind in kinds])
