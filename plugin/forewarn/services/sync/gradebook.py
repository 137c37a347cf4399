"""Saves the gradebooks that were pulled for one course. A gradebook that is rejected changes nothing."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from forewarn.db.courses import merge
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.courses.origins import PULLED_GRADEBOOK_ORIGIN
from forewarn.db.courses.records import load_part
from forewarn.db.database import Database
from forewarn.errors import ForewarnError
from forewarn.integrations.gradebook_types import Gradebook, GradebookAssessment, GradebookEntry, GradebookUser
from forewarn.records import SCHEMAS, WEIGHTING_COLUMNS, conform_to_schema
from forewarn.services.imports.difference import format_count
from forewarn.services.imports.learner_matching import LearnerMatcher, reject_duplicate_matches
from forewarn.services.sync.enrolments import apply_enrolments

_IS_STUDENT = pl.col("enrolment_status").fill_null("active") == "active"


class PullResult(NamedTuple):
    summary: str  # ends with `warning`
    warning: str | None


def save_gradebooks(database: Database, course: StoredCourse, books: list[Gradebook]) -> PullResult:
    """`books` has one entry for each LMS course that `course` combines."""
    with database.begin_read() as connection:
        # Includes staff keys, since the LMS may now list one of them as a student.
        matcher = LearnerMatcher(connection, course, load_part(connection, course, "roster"))
        previous = {
            part: load_part(connection, course, part, PULLED_GRADEBOOK_ORIGIN) for part in ("assessments", "scores")
        }
    matches = [_match_users(matcher, book) for book in books]
    people = pl.concat(matches).filter(_IS_STUDENT)
    scores = pl.concat(_build_scores_frame(book, rows, people) for book, rows in zip(books, matches, strict=True))
    # No LMS course's total describes a student who is in several.
    has_one_total = pl.col("learner").is_in(people.filter(pl.col("learner").is_unique())["learner"].implode())
    scores = scores.with_columns(pl.when(has_one_total).then("total_adjustment"))
    assessments = _build_frame([row for book in books for row in book.assessments], GradebookAssessment, "assessments")
    assessments = merge.coalesce_copies([conform_to_schema("assessments", assessments)])
    if not people["learner"].count():
        raise ForewarnError(
            f"None of the {format_count(people.height, 'student')} in the gradebook is on the roster, "
            "so nothing was changed: sync or import the roster first."
        )
    if assessments.is_empty() and previous["scores"].height:
        raise ForewarnError("The gradebook came back empty, so nothing was removed: check the token's permissions.")
    is_partial = any(book.warnings for book in books)
    all_scores = _merge_previous_scores(scores, assessments, people, previous, is_partial)
    if is_partial:
        previous_assessments = previous["assessments"].join(assessments, "assessment", "semi")
        assessments = merge.coalesce_copies([assessments, previous_assessments])
    # Every student has a row for every column, so only rows with content show that a column is in use.
    has_content = pl.any_horizontal(
        pl.col("submitted", "score", "due").is_not_null(), "excused", ~pl.col("is_assigned")
    )
    assessments = merge.filter_used_assessments(assessments, all_scores.filter(has_content))
    parts = {
        "assessments": assessments,
        "scores": all_scores.join(assessments, "assessment", "semi", maintain_order="left"),
    }
    save_course_updates(database, [CourseUpdate(course.settings, parts, PULLED_GRADEBOOK_ORIGIN, keep_settings=True)])
    apply_enrolments(database, course, pl.concat(matches))
    counts = f"{format_count(scores['score'].count(), 'mark')} in {format_count(assessments.height, 'assessment')}"
    summary = f"{counts}; {people['learner'].count():,} of {people.height:,} students matched."
    warnings = dict.fromkeys(warning for book in books for warning in book.warnings)
    return PullResult(" ".join([summary, *warnings]), " ".join(warnings) or None)


def _match_users(matcher: LearnerMatcher, book: Gradebook) -> pl.DataFrame:
    schema = {name: SCHEMAS["roster"].get(name, pl.String()) for name in GradebookUser._fields}
    users = matcher.match(pl.DataFrame(book.users, schema, orient="row"))
    # A suspended duplicate account must not unmatch the student's current one.
    return reject_duplicate_matches(users.filter(_IS_STUDENT | ~_IS_STUDENT.any().over("learner")))


def _build_frame(
    rows: list[GradebookAssessment] | list[GradebookEntry],
    row_type: type[GradebookAssessment | GradebookEntry],
    part: str,
) -> pl.DataFrame:
    schema = {name: SCHEMAS[part].get(name, pl.String()) for name in row_type._fields}
    return pl.DataFrame([tuple(row) for row in rows], schema, orient="row")


def _build_scores_frame(book: Gradebook, users: pl.DataFrame, students: pl.DataFrame) -> pl.DataFrame:
    """`users` are this book's, and `students` are those of all the course's books."""
    matched_users = users.filter(_IS_STUDENT).select("user", "learner").drop_nulls()
    entries = _build_frame(book.entries, GradebookEntry, "scores").join(matched_users, "user")
    facts = pl.col("submitted", "score", "due", "is_assigned", "lms_status")
    has_data = pl.any_horizontal(facts.is_not_null()) | pl.col("excused")
    other_students = students.select("learner").drop_nulls().unique().join(matched_users, "learner", "anti")
    keys = _build_frame(book.assessments, GradebookAssessment, "assessments").select("assessment", is_assigned=False)
    parts = (entries.filter(has_data), other_students.join(keys, how="cross"))
    return pl.concat(conform_to_schema("scores", rows) for rows in parts)


def _merge_previous_scores(
    scores: pl.DataFrame,
    assessments: pl.DataFrame,
    people: pl.DataFrame,
    previous: Mapping[str, pl.DataFrame],
    is_partial: bool,
) -> pl.DataFrame:
    """Adds what the LMS no longer returns: the scores of students who left, and superseded submissions."""
    key_columns = merge.SUBMISSION_KEY_COLUMNS
    old_scores = merge.rescale_scores(previous["scores"], previous["assessments"], assessments)
    old_scores = old_scores.join(assessments, "assessment", "semi")
    has_left = ~pl.col("learner").is_in(people["learner"].drop_nulls().implode())
    if is_partial:  # a token that lost permission to read dates must not make submissions look missing
        verified = scores.filter(pl.col("lms_status") != "unverified", pl.col("lms_status") != "pending")
        unverified = old_scores.filter(~has_left).join(verified, key_columns, "anti")
        dates = unverified.group_by(key_columns).agg(pl.col("submitted", "due", "by_team", "is_assigned").max())
        dates = conform_to_schema("scores", dates.filter(pl.any_horizontal(pl.exclude(key_columns).is_not_null())))
        scores = pl.concat([scores, dates]).group_by(key_columns).agg(pl.all().drop_nulls().first())
        scores = scores.with_columns(pl.col("excused").fill_null(False))
    latest = old_scores.join(scores.select(*key_columns, latest="submitted"), key_columns)
    superseded = latest.filter(pl.col("submitted") < pl.col("latest")).with_columns(
        excused=False, due=None, lms_status=None, **dict.fromkeys(WEIGHTING_COLUMNS)
    )
    # A score without a `graded` time gets the time of the first pull that returned it.
    score_key = [*key_columns, "score"]
    scores = scores.join(old_scores.group_by(score_key).agg(first_seen=pl.col("graded").min()), score_key, "left")
    graded_at = pl.when(pl.col("score").is_not_null()).then(pl.coalesce("graded", "first_seen", datetime.now(UTC)))
    parts = (old_scores.filter(has_left), superseded, scores.with_columns(graded=graded_at))
    return pl.concat(conform_to_schema("scores", rows) for rows in parts).sort(*key_columns, "submitted")
