"""Parses the download of Moodle's log report. Ids are extracted from `description`, the only column that has them."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from forewarn.common import moodle_events
from forewarn.course import Course
from forewarn.files.datetimes import DateHints, DateOrder, parse_datetime_columns
from forewarn.files.logs import Datasets, require_events
from forewarn.files.moodle_log_ids import extract_ids, filter_course_rows
from forewarn.files.moodle_log_memberships import LogMemberships, extract_memberships
from forewarn.files.moodle_log_translation import translate_log
from forewarn.files.sheet import ROW_NUMBER, Sheet

MOODLE_LOG_COLUMNS = ("time", "user_full_name", "event_context", "event_name", "description")

# English event names in the log that differ from the event's class name.
_EVENT_CLASS_NAMES = {
    "a_submission_has_been_submitted": "assessable_submitted",
    "the_submission_has_been_graded": "submission_graded",
    "course_activity_completion_updated": "course_module_completion_updated",
    "quiz_attempt_time_limit_exceeded": "attempt_becameoverdue",
    "submitted_scorm_raw_score": "scoreraw_submitted",
    "mod_hvp:_attempt_submitted": "attempt_submitted",
}
# Moodle's xAPI statements omit these events, or report them as scores.
_NON_LEARNER_EVENT_PREFIXES = (
    "role_",
    "grade_deleted",
    "submission_graded",
    "attempt_reopened",
    "attempt_preview",
    "attempt_graded",
)
_ACTIONS_BY_SUFFIX = {"viewed": "VIEW", "started": "START", "post_created": "POST", "discussion_created": "POST"}
# Any other label, such as "page", is the module's name.
_MODULES_BY_LABEL = moodle_events.MODULE_BY_HEADING_PREFIX | {"file": "resource"}


class MoodleLog(NamedTuple):
    datasets: Datasets  # with Moodle user ids in `learner`
    users: pl.DataFrame  # the `user` id and `name` of each user who acted
    memberships: LogMemberships
    team_assessments: list[str]


def read_moodle_log(
    sheet: Sheet, course: Course, hints: DateHints, site_url: str, course_ids: Collection[str] = ()
) -> MoodleLog:
    """`course_ids` are the course's ids in Moodle, and may be empty if it is not linked to a Moodle course."""
    sheet, date_order = prepare_log_sheet(sheet)
    times = parse_datetime_columns(sheet, ["time"], course, replace(hints, order=hints.order or date_order))[0]
    rows = sort_oldest_first(sheet.rows.with_columns(times))
    rows = filter_course_rows(sheet, extract_ids(rows), course_ids)
    memberships = extract_memberships(rows)
    rows = _classify_events(rows, site_url)
    is_system = pl.col("is_system") | pl.col("action").is_null()
    rows = sheet.report.drop_rows(rows, is_system, "that are not a student's own activity", by="event_name")
    unattributed = rows.filter(pl.col("learner").is_null(), action="SUBMIT")
    reason = "with no user id, whose name the log does not tie to exactly one id"
    rows = sheet.report.drop_rows(rows, pl.col("learner").is_null(), reason, by="component")
    if count := rows["is_matched_by_name"].sum():
        sheet.report.notes.append(f"Rows with no user id, credited by the user's name: {count:,}.")
    # Staff who log in as someone appear as "Tia Teacher as Sam Student". A scheduled task's origin is cli.
    is_non_learner = pl.col("user_full_name").str.contains(r"\S as \S") | pl.col("origin").is_in(["cli", "restore"])
    reason = "that staff or Moodle made in a student's name (only their submissions count)"
    events = sheet.report.drop_rows(rows, is_non_learner, reason)
    scores = rows.filter(pl.col("action") == "SUBMIT").drop_nulls("item").with_columns(assessment="item")
    require_events(sheet, pl.concat(frame.select("time") for frame in (events, scores, memberships.enrolments)))
    submissions = memberships.add_team_submissions(scores.rename({"time": "submitted"}))
    # Any of the users who share a name may have submitted. `by_team` without `submitted` stands for unknown.
    unknown = unattributed.select(learner="namesakes", assessment="item", by_team=True).explode("learner").drop_nulls()
    datasets = {
        "events": events,
        "items": events.drop_nulls("item").unique("item", keep="last", maintain_order=True),
        "scores": pl.concat([submissions, unknown.unique(maintain_order=True)], how="diagonal"),
        "assessments": scores.unique("assessment", keep="last", maintain_order=True),
    }
    name = pl.col("user_full_name").str.replace(r"^.* as ", "").last()
    users = rows.group_by(user="learner", maintain_order=True).agg(name=name)
    team_rows = datasets["assessments"].filter(pl.col("module_id").is_in(memberships.list_team_module_ids()))
    return MoodleLog(datasets, users, memberships, team_rows["assessment"].to_list())


def prepare_log_sheet(sheet: Sheet) -> tuple[Sheet, DateOrder | None]:
    """Returns the columns that are read, in English, and the order of the dates if the log's language implies it."""
    columns = (*MOODLE_LOG_COLUMNS, "origin", "affected_user", "component")
    sheet = sheet.add_missing_columns(*columns)
    sheet.use_columns(*columns)
    sheet.require_values("time", "event_name")
    rows = sheet.rows.select(ROW_NUMBER, *columns)
    for column in columns[1:]:
        if rows[column].str.contains("\u00a0", literal=True).any():  # a replacement copies the column
            rows = rows.with_columns(pl.col(column).str.replace_all("\u00a0", " ", literal=True))
    return translate_log(replace(sheet, headings={name: sheet.headings[name] for name in columns}, rows=rows))


def sort_oldest_first(rows: pl.DataFrame) -> pl.DataFrame:
    """Moodle lists the newest first, but a spreadsheet may have sorted the rows. Equal times keep their order."""
    is_ascending = rows["time"].is_sorted() and rows["time"].n_unique() > 1
    return (rows if is_ascending else rows.reverse()).sort("time", maintain_order=True)


def _classify_events(rows: pl.DataFrame, site_url: str) -> pl.DataFrame:
    """Adds `action`, which is null unless the user initiated the event, `kind`, `item` and `title`."""
    context = pl.col("event_context").str.splitn(": ", 2).struct
    rows = rows.with_columns(label=context.field("field_0").str.to_lowercase(), title=context.field("field_1"))
    # A view's description has the module name, which also covers third-party modules.
    viewed_module = pl.col("description").str.extract(r"viewed the '(\w+)' activity").drop_nulls().first()
    labeled_module = pl.col("label").replace(_MODULES_BY_LABEL).str.replace_all(r"\W", "")
    # The context of a deleted activity is "Other", but a submission's description still names the module.
    described_module = pl.col("description").str.extract(r"for the (assign|quiz)(?:ment)? with course module id")
    deleted_module = pl.col("event_context").str.extract(r"^Deleted (\w+) \(id ")
    has_module_id = pl.col("module_id").is_not_null()
    # Some third-party modules never log their id, so the context is their only key.
    is_unnumbered_module = pl.col("label").is_in(list(_MODULES_BY_LABEL)) & pl.col("is_anonymous")
    module = pl.coalesce(viewed_module.over("module_id"), described_module, deleted_module, labeled_module)
    module = pl.when(has_module_id).then(module)
    rows = rows.with_columns(module=module.when(is_unnumbered_module).then(labeled_module).otherwise(pl.lit("")))
    pairs = rows.select("event_name", "module").drop_nulls().unique().rows()
    event_types = [(*pair, _map_event_to_action(*pair), moodle_events.get_module_event_kind(pair[1])) for pair in pairs]
    schema = dict.fromkeys(("event_name", "module", "action", "kind"), pl.String)
    lookup = pl.DataFrame(event_types, schema, orient="row")
    rows = rows.join(lookup, ["event_name", "module"], "left", maintain_order="left")
    url = pl.lit(f"{site_url}/mod/") + pl.col("module") + "/view.php?id=" + pl.col("module_id")
    item = pl.coalesce(url, pl.when(is_unnumbered_module).then("event_context"))
    return rows.with_columns(item=item).drop("description", "event_context", "label", "module")


def _map_event_to_action(name: str, module: str) -> str | None:
    """Returns None for an event that the student did not initiate."""
    snake_name = "_".join(name.lower().replace(".", "").split())
    event = _EVENT_CLASS_NAMES.get(snake_name) or snake_name.removeprefix("quiz_")
    if not moodle_events.is_student_initiated(event) or event.startswith(_NON_LEARNER_EVENT_PREFIXES):
        return None
    if moodle_events.is_submission_event(event, module):
        return "SUBMIT"
    return next((action for suffix, action in _ACTIONS_BY_SUFFIX.items() if event.endswith(suffix)), snake_name.upper())
