"""Parses BookRoll's EventStream and ProgSnap2's main table into datasets that keep the file's learner ids."""

from dataclasses import replace

import polars as pl

from forewarn.analytics.reading_actions import normalize_reading_action, parse_marker_type
from forewarn.course import Course
from forewarn.errors import ForewarnError
from forewarn.files.datetimes import DateHints, parse_datetime_columns
from forewarn.files.keys import normalize_keys, parse_key_column
from forewarn.files.numbers import parse_number_column
from forewarn.files.sheet import ROW_NUMBER, Sheet, get_occurrence

Datasets = dict[str, pl.DataFrame]

BOOKROLL_COLUMNS = ("userid", "contentsid", "operationname", "eventtime")
PROGSNAP_COLUMNS = ("subjectid", "eventtype")

# Events that the tool or an instructor initiates.
_NON_LEARNER_ACTION_PATTERN = r"^(COMPILE_(ERROR|WARNING)|(RUN|DEBUG)_TEST|INTERVENTION|SESSION_END|FEEDBACK_GRADE)$"
_CORRECT_SCORES = dict.fromkeys(("true", "yes", "1", "1.0"), 1.0) | dict.fromkeys(("false", "no", "0", "0.0"), 0.0)


def read_bookroll(sheet: Sheet, course: Course, hints: DateHints) -> Datasets:
    sheet = _normalize_column_names(sheet).add_missing_columns("pageno", "marker")
    sheet.use_columns(*BOOKROLL_COLUMNS, "pageno", "marker")
    sheet = replace(sheet, rows=sheet.rows.with_columns(parse_key_column(sheet, "userid")))
    sheet = sheet.drop_rows(pl.col("userid").is_null(), "with no userid")
    sheet.require_values("operationname", "eventtime")
    sheet = replace(sheet, rows=sheet.rows.with_columns(_clean_keywords("operationname", "marker")))
    operations, markers = (sheet.rows[name].drop_nulls().unique() for name in ("operationname", "marker"))
    events = sheet.rows.select(
        ROW_NUMBER,
        learner="userid",
        time=parse_datetime_columns(sheet, ["eventtime"], course, hints)[0],
        action=pl.col("operationname").replace(operations, [normalize_reading_action(name) for name in operations]),
        item=_parse_item_keys(sheet.rows["contentsid"]),
        kind=pl.lit("reading"),
        page=parse_number_column(sheet, "pageno", as_integer=True),
        detail=pl.col("marker").replace(markers, [parse_marker_type(name) for name in markers]),
    )
    events = sheet.report.drop_rows(events, pl.col("action") == "REGISTER_CONTENTS", "that register a book")
    require_events(sheet, events)
    return {"events": events}


def require_events(sheet: Sheet, events: pl.DataFrame) -> None:
    """Rejects a log that yields nothing, which would otherwise replace the earlier logs with no events."""
    if events.is_empty():
        causes = " ".join(sheet.report.notes) or "It has only a header."
        raise ForewarnError(f"{sheet.file} has no activity of this course's students: check the file. {causes}")


def _clean_keywords(*columns: str) -> pl.Expr:
    """Removes full-width letters and a final period, which would make a known event type an unknown one."""
    return pl.col(*columns).str.normalize("NFKC").str.replace(r"(\w)\.$", "$1")


def _parse_item_keys(cells: pl.Series) -> pl.Series:
    texts = cells.drop_nulls().unique()
    return cells.replace(texts, normalize_keys(texts))


def read_progsnap(sheet: Sheet, course: Course, hints: DateHints) -> Datasets:
    optional_columns = ("problemid", "assignmentid", "score", "order", "attempt", "eventinitiator", "executionid")
    sheet = _normalize_column_names(sheet).add_missing_columns(*optional_columns)
    sheet.use_columns(*PROGSNAP_COLUMNS, *optional_columns)
    sheet = replace(sheet, rows=sheet.rows.with_columns(parse_key_column(sheet, "subjectid")))
    sheet = sheet.drop_rows(pl.col("subjectid").fill_null("UNKNOWN") == "UNKNOWN", "with no SubjectID")
    sheet.require_values("eventtype")
    rows = sheet.rows.select(
        ROW_NUMBER,
        "executionid",
        "eventtype",
        attempt=parse_number_column(sheet, "attempt", as_integer=True),
        learner="subjectid",
        time=_parse_progsnap_times(sheet, course, hints),
        order=parse_number_column(sheet, "order"),
        action=_clean_keywords("eventtype").str.to_uppercase().str.replace_all(r"[.\s-]", "_"),
        item=_parse_item_keys(sheet.rows["problemid"].fill_null(sheet.rows["assignmentid"])),
        kind=pl.lit("homework"),
        score=parse_number_column(sheet, "score").fill_null(_parse_correct_column(sheet)),
        is_non_learner=pl.col("eventinitiator").str.contains("(?i)^(tool|instructor|teammember)").fill_null(False),
    )
    sheet.reject_invalid_rows("score", ~rows["score"].is_between(0, 1), "is not between 0 and 1, as ProgSnap2 requires")
    rows = _infer_submissions(rows).sort("order", ROW_NUMBER)
    is_submission = pl.col("action") == "SUBMIT"
    is_non_learner = pl.col("action").str.contains(_NON_LEARNER_ACTION_PATTERN) | pl.col("is_non_learner")
    events = sheet.report.drop_rows(rows, is_non_learner, "that are not a student's own activity", by="eventtype")
    require_events(sheet, rows.filter(~is_non_learner | is_submission))
    if count := rows.filter(is_submission, pl.col("item").is_null()).height:
        sheet.report.notes.append(f"Submissions with no ProblemID or AssignmentID count as activity only: {count:,}.")
    scores = rows.filter(is_submission).drop_nulls("item").rename({"item": "assessment", "time": "submitted"})
    assessments = scores.select(pl.col("assessment").unique(maintain_order=True)).with_columns(max=1.0)
    return {"events": events, "scores": scores, "assessments": assessments}


def _normalize_column_names(sheet: Sheet) -> Sheet:
    """Removes underscores, so that "Subject ID" and "subject_id" both match "SubjectID"."""
    return sheet.rename_columns({name: name.replace("_", "") for name in sheet.headings if get_occurrence(name) == 1})


def _parse_correct_column(sheet: Sheet) -> pl.Series:
    """Some datasets have `Correct` where the specification has `Score`."""
    sheet = sheet.add_missing_columns("correct")
    sheet.use_columns("correct")
    texts = sheet.rows["correct"].str.to_lowercase()
    scores = texts.replace_strict(_CORRECT_SCORES, default=None, return_dtype=pl.Float64)
    is_invalid = scores.is_null() & ~texts.is_in(["na", "n/a"]) & sheet.rows["score"].is_null()
    sheet.reject_invalid_rows("correct", is_invalid, "is neither true nor false")
    return scores


def _parse_progsnap_times(sheet: Sheet, course: Course, hints: DateHints) -> pl.Series:
    """Prefers the server timestamp, which is more reliable, to the client timestamp. Each has a time zone column."""
    clocks = ("server", "client")
    column = next((f"{clock}timestamp" for clock in clocks if f"{clock}timestamp" in sheet.headings), "servertimestamp")
    clock_columns = [f"{clock}{field}" for clock in clocks for field in ("timestamp", "timezone")]
    sheet = sheet.add_missing_columns(*clock_columns)
    sheet.use_columns(*clock_columns)

    def append_zone(clock: str) -> pl.Expr:
        time, zone = pl.col(f"{clock}timestamp"), pl.col(f"{clock}timezone")
        zone = zone.str.replace(r"^0+$", "Z").str.replace(r"^([+-]?)([0-9]{3})$", "${1}0${2}")  # 0500 saved as 500
        zone = pl.when(zone.str.contains("^[0-9]")).then("+" + zone).otherwise(zone)
        has_zone = time.str.contains(r"(?i):[0-9.]+\s*(Z|UTC|[+-][0-9:]+)$")
        return pl.when(has_zone | zone.is_null()).then(time).otherwise(time + zone)

    sheet = replace(sheet, rows=sheet.rows.with_columns(pl.coalesce(map(append_zone, clocks)).alias(column)))
    sheet.require_values(column)
    return parse_datetime_columns(sheet, [column], course, hints)[0]


def _infer_submissions(rows: pl.DataFrame) -> pl.DataFrame:
    """Treats scored runs as submissions if there is no Submit event. Otherwise fills missing scores from tests."""
    action, score = pl.col("action"), pl.col("score")
    if not (rows["action"] == "SUBMIT").any():
        is_scored_run = (action == "RUN_PROGRAM") & score.is_not_null()
        return rows.with_columns(action=pl.when(is_scored_run).then(pl.lit("SUBMIT")).otherwise(action))
    test_mean = score.filter(action == "RUN_TEST").mean().over("learner", "executionid")
    return rows.with_columns(score=pl.coalesce(score, pl.when(pl.col("executionid").is_not_null()).then(test_mean)))
