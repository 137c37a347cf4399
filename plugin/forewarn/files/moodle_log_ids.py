"""Finds the user, module and course of each row of Moodle's log report. Only `description` has ids, and not always."""

from collections.abc import Collection

import polars as pl

from forewarn.errors import ForewarnError
from forewarn.files.report import format_names
from forewarn.files.sheet import Sheet

USER_ID_PATTERN = r"(?i)^(?:the )?user with (?:the )?id '?(-?[0-9]+)"
_AFFECTED_USER_ID_PATTERN = r"' (?:enrolled|added) the user with id '([0-9]+)"
MODULE_ID_PATTERN = r"(?i)course module id '?([0-9]+)"
# The last match, because a restore names the old course before the new one.
COURSE_ID_PATTERN = r"(?is)^.*\bcourse with (?:the )?id '?([0-9]+)"
_MIN_COURSE_VOTE_SHARE = 2 / 3


def extract_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `learner` and `module_id`. A row without one gets the only id that the log has for its name or context.

    Also adds `is_system` (Moodle acted), `is_anonymous` (the description has no user id), `is_matched_by_name`,
    and `namesakes`: the candidate ids of a row that has no `learner`.
    """
    description, user_id = pl.col("description"), pl.col("user_id")
    rows = rows.with_columns(
        user_id=description.str.extract(USER_ID_PATTERN), module_id=description.str.extract(MODULE_ID_PATTERN)
    )
    # Enrolments reveal a namesake who has no activity with an id.
    affected = rows.select(user_full_name="affected_user", user_id=description.str.extract(_AFFECTED_USER_ID_PATTERN))
    users = pl.concat([rows.select(affected.columns), affected]).drop_nulls().unique()
    users = users.filter(user_id.str.contains("^[1-9]"), pl.col("user_full_name") != "-")
    candidates = users.group_by("user_full_name").agg(user_id.sort().alias("ids"))
    is_unique = pl.col("ids").list.len() == 1
    ids_by_name = candidates.select(
        "user_full_name",
        named_id=pl.when(is_unique).then(pl.col("ids").list.first()),
        namesakes=pl.when(~is_unique).then("ids"),
    )
    rows = rows.join(ids_by_name, "user_full_name", "left", maintain_order="left")
    known_modules = pl.col("module_id").drop_nulls()
    context_module = pl.when(known_modules.n_unique() == 1).then(known_modules.first()).over("event_context")
    return rows.with_columns(
        learner=pl.coalesce(user_id, "named_id"),
        module_id=pl.coalesce("module_id", pl.when(user_id.is_null()).then(context_module)),
        is_system=~user_id.str.contains("^[1-9]").fill_null(True),
        is_anonymous=user_id.is_null(),
        is_matched_by_name=user_id.is_null() & pl.col("named_id").is_not_null(),
    ).drop("user_id", "named_id")


def filter_course_rows(sheet: Sheet, rows: pl.DataFrame, course_ids: Collection[str]) -> pl.DataFrame:
    """Drops the rows of other courses. `rows` is the result of `extract_ids`, oldest first."""
    course_id = pl.col("course_id")
    rows = rows.with_columns(course_id=pl.col("description").str.extract(COURSE_ID_PATTERN))
    found_ids = sorted(rows["course_id"].drop_nulls().unique())
    if not course_ids and len(found_ids) > 1:
        raise ForewarnError(
            f"{sheet.file} is the log of several courses ({format_names(found_ids)}): "
            "download one course's log, or add this course's Moodle address to its activities. "
            "`forewarn import site-log` takes a whole site's log."
        )
    if not course_ids or {*found_ids} <= {*course_ids}:
        return rows
    if {*found_ids}.isdisjoint(course_ids):
        raise ForewarnError(
            f"{sheet.file} is the log of Moodle course {format_names(found_ids)}, not {format_names(course_ids)}: "
            f"download this course's log. Rows of another course: {rows.height:,}."
        )
    rows = _infer_course_ids(rows)
    if inferred_count := rows.filter(course_id.is_in(list(course_ids)))["is_inferred"].sum():
        sheet.report.notes.append(
            f"The log mixes courses. Rows counted because users reached their activity from this course: "
            f"{inferred_count:,}. The course's own log needs no such inference."
        )
    rows = sheet.report.drop_rows(rows, course_id.is_null(), "whose course the log does not show", by="event_context")
    rows = rows.with_columns(course_name="course " + course_id + ":")
    return sheet.report.drop_rows(rows, ~course_id.is_in(list(course_ids)), "of other courses", by="course_name")


def _infer_course_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """An activity's rows name no course. It belongs to the course that most of its users were in just before."""
    course_id = pl.col("course_id")
    rows = rows.with_columns(
        scope=pl.coalesce("module_id", "event_context"), visited=course_id.forward_fill().over("user_full_name")
    )
    votes = rows.drop_nulls(["scope", "visited"]).group_by("scope", "visited").len()
    winners = votes.filter(pl.col("len") >= _MIN_COURSE_VOTE_SHARE * pl.col("len").sum().over("scope"))
    rows = rows.drop("visited").join(winners.drop("len"), "scope", "left", maintain_order="left")
    return rows.with_columns(course_id=pl.coalesce(course_id, "visited"), is_inferred=course_id.is_null())
