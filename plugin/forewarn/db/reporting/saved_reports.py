"""Requests for site reports, and their results."""

from datetime import UTC, date, datetime

import msgspec
import sqlalchemy as sa

from forewarn.analytics.reporting.types import SiteReport
from forewarn.db.admin.job_queue import SITE_REPORT_JOB, enqueue_job
from forewarn.db.structs import convert_rows
from forewarn.db.tables.jobs import job_queue
from forewarn.db.tables.reporting import site_reports


class ReportScope(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Selects the courses that satisfy every field. An empty field does not filter."""

    term: str = ""  # the name of a calendar, or of a Canvas term
    category: str = ""
    keys: str = ""  # a shell-style pattern
    first_start: date | None = None
    last_start: date | None = None

    @property
    def label(self) -> str:
        names = ("term", "category", "course keys", "starting on or after", "starting on or before")
        parts = [f"{name} {value}" for name, value in zip(names, msgspec.structs.astuple(self), strict=True) if value]
        text = ", ".join(parts) or "whole site"
        return text[0].upper() + text[1:]


class SavedReport(msgspec.Struct, frozen=True):
    id: int
    requested_at: datetime
    scope: ReportScope
    is_ready: bool
    error: str | None


def request_report(connection: sa.Connection, scope: ReportScope) -> int:
    insert = sa.insert(site_reports).values(requested_at=datetime.now(UTC), scope=msgspec.to_builtins(scope))
    report_id: int = connection.execute(insert.returning(site_reports.c.id)).scalar_one()
    enqueue_job(connection, SITE_REPORT_JOB, report_id)
    return report_id


def list_saved_reports(connection: sa.Connection, report_id: int | None = None) -> list[SavedReport]:
    """The newest first, or only the one with `report_id`."""
    report = site_reports.c
    error = sa.select(job_queue.c.outcome).filter_by(kind=SITE_REPORT_JOB, subject_id=report.id).scalar_subquery()
    query = sa.select(*report["id", "requested_at", "scope"], report.body.is_not(None).label("is_ready"))
    query = query.add_columns(error.label("error")).order_by(report.id.desc())
    return convert_rows(SavedReport, connection.execute(query if report_id is None else query.filter_by(id=report_id)))


def save_report_body(connection: sa.Connection, report_id: int, report: SiteReport) -> None:
    connection.execute(sa.update(site_reports).filter_by(id=report_id).values(body=msgspec.to_builtins(report)))


def find_report_body(connection: sa.Connection, report_id: int) -> SiteReport | None:
    body = connection.scalar(sa.select(site_reports.c.body).filter_by(id=report_id))
    return msgspec.convert(body, SiteReport) if body else None


def delete_report(connection: sa.Connection, report_id: int) -> None:
    connection.execute(sa.delete(site_reports).filter_by(id=report_id))
    connection.execute(sa.delete(job_queue).filter_by(kind=SITE_REPORT_JOB, subject_id=report_id))
