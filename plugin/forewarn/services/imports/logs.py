"""Reads an uploaded log, and matches its users to learners."""

from collections.abc import Callable

import polars as pl

from forewarn.common.moodle_events import ENROLMENT_ACTION
from forewarn.course import Course
from forewarn.db.courses import origins
from forewarn.db.courses.teams import build_unknown_submissions
from forewarn.files.datetimes import DateHints
from forewarn.files.logs import Datasets, read_bookroll, read_progsnap
from forewarn.files.moodle_log import MoodleLog, read_moodle_log
from forewarn.files.sheet import Sheet
from forewarn.integrations.course_urls import list_lms_courses
from forewarn.records import conform_to_schema
from forewarn.services.imports.difference import format_count
from forewarn.services.imports.preview import ImportPreview, UploadContext
from forewarn.services.imports.roster import MOODLE_USER_IDS_HINT


def preview_moodle_log(upload: UploadContext, site: str | None = None) -> ImportPreview:
    """Drops the users who are not on the roster, because the log includes teachers. `site` is its site's URL."""
    settings = upload.course.settings
    lms_courses = [course for course in list_lms_courses(settings, "moodle") if site in (None, course.site)]
    site_url, course_ids = next((course.site for course in lms_courses), ""), [course.id for course in lms_courses]
    log = read_moodle_log(upload.sheet, settings, upload.options.date_hints, site_url, course_ids)
    remedy = f"{MOODLE_USER_IDS_HINT}, since the log has only Moodle's user ids"
    people = upload.require_any_match(upload.match_learners(log.users), remedy)
    keys, datasets = _match_user_ids(upload, log, people), log.datasets
    unmatched_count = datasets["events"].filter(~pl.col("learner").is_in(list(keys))).height
    enrolments = log.memberships.enrolments.with_columns(action=pl.lit(ENROLMENT_ACTION))
    datasets["events"] = pl.concat([enrolments, datasets["events"]], how="diagonal")
    for name in ("events", "scores"):
        learner = pl.col("learner").replace_strict(keys, default=None, return_dtype=pl.String)
        datasets[name] = datasets[name].with_columns(learner).drop_nulls("learner")
    for name, key, referrer in (("items", "item", "events"), ("assessments", "assessment", "scores")):
        datasets[name] = datasets[name].join(datasets[referrer], key, "semi", maintain_order="left")
    # A learner whose groups are not in the log may belong to a team that submitted.
    ungrouped = set(upload.roster["learner"]) - {keys.get(user) for user in log.memberships.group_changes["learner"]}
    scores = conform_to_schema("scores", datasets["scores"])
    unknown = [
        build_unknown_submissions(key, ungrouped - set(scores.filter(assessment=key)["learner"]))
        for key in datasets["assessments"]["assessment"]
        if key in log.team_assessments
    ]
    datasets["scores"] = pl.concat([scores, *unknown])
    preview = _build_preview(upload, "Moodle log", origins.MOODLE_LOG_ORIGIN, people, datasets)
    if unmatched_count:
        preview.notes.append(f"Left out {format_count(unmatched_count, 'row')} of users who are not on the roster.")
    return preview


def _match_user_ids(upload: UploadContext, log: MoodleLog, people: pl.DataFrame) -> dict[str, str]:
    """Maps user id to learner key, for `people` and for the users who were only enrolled or added to a group."""
    affected_ids = pl.concat([log.memberships.enrolments["learner"], log.memberships.group_changes["learner"]])
    affected = upload.match_learners(affected_ids.unique().to_frame("user").join(people, "user", "anti"))
    return dict(pl.concat(rows.select("user", "learner") for rows in (affected, people)).drop_nulls().iter_rows())


def preview_bookroll_log(upload: UploadContext) -> ImportPreview:
    return _preview_keyed_log(upload, "BookRoll EventStream", origins.BOOKROLL_ORIGIN, read_bookroll)


def preview_progsnap_log(upload: UploadContext) -> ImportPreview:
    return _preview_keyed_log(upload, "ProgSnap2 main table", origins.PROGSNAP_ORIGIN, read_progsnap)


def _preview_keyed_log(
    upload: UploadContext, format_name: str, origin: str, read_log: Callable[[Sheet, Course, DateHints], Datasets]
) -> ImportPreview:
    """Keeps the rows of learners who are not on the roster yet, unlinked, as a course folder import does."""
    datasets = read_log(upload.sheet, upload.course.settings, upload.options.date_hints)
    people = upload.match_learners(datasets["events"].select(key=pl.col("learner").unique(maintain_order=True)))
    keys = dict(people.drop_nulls("learner").select("key", "learner").iter_rows())
    unlinked_count = datasets["events"].filter(~pl.col("learner").is_in(list(keys))).height
    for name in {"events", "scores"} & datasets.keys() if keys else ():
        datasets[name] = datasets[name].with_columns(pl.col("learner").replace(keys))
    preview = _build_preview(upload, format_name, origin, people, datasets)
    if unlinked_count:
        event_count = format_count(unlinked_count, "event")
        preview.notes.append(f"Waiting unlinked, for learners who are not on the roster: {event_count}.")
    return preview


def _build_preview(
    upload: UploadContext, format_name: str, origin: str, people: pl.DataFrame, datasets: Datasets
) -> ImportPreview:
    settings = upload.course.settings
    times = datasets["events"].filter(pl.col("action") != ENROLMENT_ACTION)["time"]
    datasets = {name: conform_to_schema(name, rows) for name, rows in datasets.items()}
    summary = format_count(len(times), "event")
    if "scores" in datasets:
        own_submissions = datasets["scores"].filter(pl.col("by_team").ne_missing(True))
        summary += f" and {format_count(own_submissions.height, 'submission')}"
    preview = ImportPreview(format_name, people, upload.build_step("log", origin, datasets), summary)
    if days := [settings.to_local_date(time) for time in times.sort().gather([0, -1] if len(times) else [])]:
        preview.summary += f", from {days[0]} to {days[1]}"
        if days[1] < settings.start or days[0] > settings.end:
            preview.notes.append("None of it lies within the course's dates: check those, and the file's.")
    return preview
