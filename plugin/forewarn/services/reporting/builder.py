"""Computes a site report, at once for the command line or as a job for the console."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial

import polars as pl

from forewarn.analytics.reporting.comparison import compare_contact_outcomes
from forewarn.analytics.reporting.fairness import compute_fairness
from forewarn.analytics.reporting.reach import summarize_reach
from forewarn.analytics.reporting.types import SiteReport
from forewarn.db.database import Database
from forewarn.db.reporting import saved_reports
from forewarn.db.reporting.demographics import load_person_groups
from forewarn.db.reporting.saved_reports import ReportScope
from forewarn.errors import ForewarnError
from forewarn.services.jobs.pool import WorkerPool
from forewarn.services.reporting.course_sample import load_course_sample
from forewarn.services.reporting.scope import select_courses
from forewarn.services.transactions import with_read_transaction, with_write_transaction
from forewarn.settings import Settings

list_saved_reports = with_read_transaction(saved_reports.list_saved_reports)
find_report_body = with_read_transaction(saved_reports.find_report_body)
delete_report = with_write_transaction(saved_reports.delete_report)


def build_site_report(settings: Settings, database: Database, scope: ReportScope) -> SiteReport:
    now, courses = datetime.now(UTC), database.run_read(select_courses, scope)
    with WorkerPool(settings, database, len(courses)) as workers:
        samples = [sample for _, sample in workers.map(partial(load_course_sample, now=now), courses)]
    for course, message in workers.failures.items():
        raise ForewarnError(f"No report was made, because the course {course.settings.key} failed. {message}")
    groups, note_counts = database.run_read(load_person_groups), Counter(n for sample in samples for n in sample.notes)
    unopened_courses = [sample.unopened for sample in samples if sample.unopened]
    return SiteReport(
        scope=scope.label,
        created_at=now,
        course_count=sum(sample.is_scored for sample in samples),
        notes=[f"{note}: {count:,}." for note, count in sorted(note_counts.items())],
        reach=summarize_reach(pl.concat(sample.reach_rows for sample in samples)),
        unopened_courses=sorted(unopened_courses, key=lambda course: -course.listed_count),
        contact_outcomes=compare_contact_outcomes([sample.matches for sample in samples]),
        has_groups=not groups.is_empty(),
        fairness=compute_fairness(pl.concat(sample.checkpoints for sample in samples), groups) if len(groups) else None,
    )


def request_site_report(database: Database, scope: ReportScope) -> int:
    """Returns the id of the queued report."""
    database.run_read(select_courses, scope)
    return database.run_write(saved_reports.request_report, scope)


def run_site_report_job(settings: Settings, database: Database, report_id: int) -> None:
    for saved in list_saved_reports(database, report_id):
        report = build_site_report(settings, database, saved.scope)
        database.run_write(saved_reports.save_report_body, report_id, report)
