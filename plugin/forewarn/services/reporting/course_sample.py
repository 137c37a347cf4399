"""Reduces one course to the few rows per student that a site report needs. Runs in a worker process."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

import polars as pl

from forewarn.analytics.reporting import fairness, history, matching, reach
from forewarn.analytics.reporting.types import UnopenedCourse
from forewarn.analytics.risk.labels import compute_outcome_labels
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.courses.records import build_records
from forewarn.db.database import Connection, Database
from forewarn.db.privacy.retention import load_purge_cutoffs
from forewarn.db.reporting import course_events
from forewarn.db.scoring.source_activity import load_source_activity
from forewarn.db.statements.rows import read_rows_before

UNOPENED_DAYS = 14  # for a running course

# Each is followed by the number of courses to which it applies.
UNSCORED_NOTE = "Courses left out because they were never scored, or retention has deleted their predictions or roster"
PURGED_CONTACTS_NOTE = "Courses left out of Reach and What followed because retention has deleted their contacts"
PURGED_ADVISING_NOTE = "Courses in which retention may have deleted advisors' contacts"
PURGED_VIEWS_NOTE = "Courses whose lists may have been opened before the audit log now begins"
REPLAYED_NOTE = "Courses with lists that were computed after their date, so that staff could not see them in time"
TARGET_NOTE = "Courses left out of Fairness because their risk is about one assessment, not the final outcome"


@dataclass
class CourseSample:
    is_scored: bool = False
    notes: list[str] = field(default_factory=list)
    reach_rows: pl.DataFrame = field(default_factory=reach.REACH_SCHEMA.to_frame)
    matches: pl.DataFrame = field(default_factory=matching.MATCH_SCHEMA.to_frame)
    checkpoints: pl.DataFrame = field(default_factory=fairness.CHECKPOINT_SCHEMA.to_frame)
    unopened: UnopenedCourse | None = None


def load_course_sample(database: Database, course: StoredCourse, now: datetime) -> CourseSample:
    with database.begin_read() as connection:
        runs = course_events.list_term_runs(connection, course)
        students = course_events.load_scored_students(connection, course, [run.id for run in runs])
        if students.is_empty():
            return CourseSample(notes=[UNSCORED_NOTE])
        return _CourseReader(connection, course, runs, students, course.settings.to_local_date(now)).read_sample()


class _CourseReader:
    def __init__(
        self,
        connection: Connection,
        course: StoredCourse,
        runs: list[course_events.StoredRun],
        students: pl.DataFrame,
        today: date,
    ) -> None:
        self.connection, self.course, self.settings = connection, course, course.settings
        self.students, self.today = students, today
        self.run_ids = {(run.day - self.settings.start).days: run.id for run in runs}  # by day of the course
        self.cutoffs = load_purge_cutoffs(connection)
        is_replayed = any(self.settings.to_local_date(run.began_at) > run.day for run in runs)
        self.sample = CourseSample(is_scored=True, notes=[REPLAYED_NOTE] * is_replayed)

    def read_sample(self) -> CourseSample:
        cutoff = self.cutoffs.get("follow-ups")
        has_contact_history = not (cutoff and self.settings.is_finished(self.settings.to_local_date(cutoff)))
        listings = self._load_predictions(list(self.run_ids), only_listed=True)
        contacts = course_events.load_contacts(self.connection, self.course).join(self.students, "person_id")
        contacts = contacts.select("learner", "is_advisor", time=history.build_course_time("at", self.settings))
        if has_contact_history:
            self.sample.notes += [PURGED_ADVISING_NOTE] * self._is_purged_since("follow-ups", self.settings.start)
            self.sample.reach_rows = reach.build_reach_rows(self.students["learner"], listings, contacts)
            self._check_list_views(listings)
        else:
            self.sample.notes.append(PURGED_CONTACTS_NOTE)
        failed = self._match_contacts(listings, contacts if has_contact_history else contacts.clear())
        if self.settings.target:
            self.sample.notes.append(TARGET_NOTE)
        else:
            self.sample.checkpoints = self._load_checkpoint(failed)
        return self.sample

    def _load_predictions(self, days: list[int], *, only_listed: bool) -> pl.DataFrame:
        """Omits a prediction for a student who, as is known by now, had already left."""
        days_by_id = {self.run_ids[day]: day for day in days}
        rows = course_events.load_predictions(self.connection, list(days_by_id), only_listed=only_listed)
        rows = rows.with_columns(day=pl.col("run_id").replace_strict(days_by_id, return_dtype=pl.Int64))
        is_enrolled = (history.build_course_time("left", self.settings) >= pl.col("day")).fill_null(True)
        return rows.join(self.students, "learner_id").filter(is_enrolled)

    def _match_contacts(self, listings: pl.DataFrame, contacts: pl.DataFrame) -> pl.DataFrame:
        """Returns learner and failed, since they come from the same records, which are slow to load."""
        failed = pl.DataFrame(schema={"learner": pl.String, "failed": pl.Boolean})
        is_finished = self.settings.is_finished(self.today)
        if contacts.is_empty() and not is_finished:
            return failed
        until = self.settings.get_day_start(self.today)
        rows = read_rows_before(self.connection, self.settings, until)
        records = build_records(self.connection, self.course, rows, until)
        failed = compute_outcome_labels(records) if is_finished else failed
        if len(contacts) and self.today > self.settings.start:
            first_contacts = contacts.group_by("learner").agg(first_contact=pl.col("time").min())
            students = self.students.join(first_contacts, "learner", "left").join(failed, "learner", "left")
            source_activity = load_source_activity(self.connection, self.course, until, rows)
            activity = history.build_activity_history(records, source_activity, students["learner"], self.today)
            arrays = history.build_course_history(self.settings, students, list(self.run_ids), listings, activity)
            self.sample.matches = matching.match_contacts(arrays)
        return failed

    def _load_checkpoint(self, failed: pl.DataFrame) -> pl.DataFrame:
        rows = self._load_predictions([fairness.select_checkpoint_day(self.settings, self.run_ids)], only_listed=False)
        rows = rows.join(failed, "learner", "left").with_columns(
            course_id=self.course.id, listed=pl.col("level").is_in(list(history.LEVEL_RANKS)), risk="performance_risk"
        )
        return rows.select(fairness.CHECKPOINT_SCHEMA.names()).cast(fairness.CHECKPOINT_SCHEMA)

    def _check_list_views(self, listings: pl.DataFrame) -> None:
        if listings.is_empty():
            return
        first_day = self.settings.start + timedelta(days=listings.select(pl.col("day").min()).item())
        last_opened = course_events.find_last_list_view(self.connection, self.course, first_day)
        if last_opened and (self.settings.is_finished(self.today) or (self.today - last_opened).days < UNOPENED_DAYS):
            return
        if not last_opened and self._is_purged_since("audit-log", first_day):
            self.sample.notes.append(PURGED_VIEWS_NOTE)
        else:
            listed_count = listings["learner"].n_unique()
            self.sample.unopened = UnopenedCourse(self.settings.key, self.settings.name, listed_count, last_opened)

    def _is_purged_since(self, kind: str, day: date) -> bool:
        return kind in self.cutoffs and self.cutoffs[kind] > self.settings.get_day_start(day)
