from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from forewarn.db import bulk_delete
from forewarn.db.privacy import retention
from forewarn.db.tables.base import metadata
from forewarn.services.privacy.retention import RETENTION_CATEGORIES, run_due_purges
from tests.support.console import extract_main_text
from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.panel import CourseDriver, build_roster, get_relative_date, get_relative_noon
from tests.support.privacy import SUBJECT_KEY, build_view_statement
from tests.support.statements import build_account, build_activity

OLD_COURSE = f"{LMS_URL}/course/view.php?id=1"


def count_table_rows(database):
    with database.begin_read() as connection:
        count = sa.select(sa.func.count())
        return {name: connection.scalar(count.select_from(table)) for name, table in metadata.tables.items()}


def backdate_rows(database, table, column, days):
    with database.begin_write() as connection:
        connection.execute(sa.update(metadata.tables[table]).values({column: datetime.now(UTC) - timedelta(days)}))


@pytest.fixture
def campus(campus, app):
    """Extend `campus` with a course that ended 350 days ago and a student enrolled only in it."""
    campus.past_course_driver = CourseDriver(
        app, "stat100", start=get_relative_date(-435), end=get_relative_date(-350), activities=(OLD_COURSE,)
    )
    campus.past_course_driver.update_datasets(roster=build_roster({"old": "Olga Old", "ben": "Ben Okafor"}))
    campus.past_course_driver.save_nightly_run(-380, old="high")
    campus.past_course_driver.open_staff_session().get_student_page("old").submit_form("Save", {"note": "Met"})
    old_timestamp = {"timestamp": get_relative_noon(-400).isoformat()}
    old_course_context = {"contextActivities": {"parent": [build_activity(OLD_COURSE)]}}
    campus.lms.post_statements(
        build_view_statement(build_account("old"), context=old_course_context, **old_timestamp),
        build_view_statement(build_account("ben"), **old_timestamp),
    )
    app.extensions["audit"].flush()
    return campus


def test_nothing_is_purged_by_default_or_in_the_first_day(campus, forewarn, settings):
    backdate_rows(campus.database, "audit_log", "at", 5000)
    before = count_table_rows(campus.database)
    assert "everything is kept" in forewarn("retention", "purge", "--yes").stdout
    forewarn("retention", "set", "predictions", "30")
    run_due_purges(settings, campus.database)
    assert count_table_rows(campus.database) == before | {"retention_periods": 1, "audit_log": before["audit_log"] + 1}
    backdate_rows(campus.database, "retention_periods", "due_at", 0)
    run_due_purges(settings, campus.database)
    after = count_table_rows(campus.database)
    assert (after["runs"], after["predictions"], after["learner_evidence"]) == (1, 6, 6)
    assert all(after[name] == before[name] for name in ("enrolments", "events", "statements", "case_entries"))


def test_expired_data_is_purged_and_the_running_course_is_intact(campus, forewarn, monkeypatch):
    for module in (bulk_delete, retention):
        monkeypatch.setattr(module, "SCAN_BATCH_SIZE", 3)
        monkeypatch.setattr(module, "DELETE_BATCH_SIZE", 2)
    for category in RETENTION_CATEGORIES:
        forewarn("retention", "set", category, 360)
    before = campus.lms.export_datasets()
    forewarn("retention", "purge", "--yes")
    assert "Olga" in campus.lms.dump_database()
    assert campus.lms.get_statement_counts() == (12, 3)  # only the statement that no course needs is purged

    backdate_rows(campus.database, "audit_log", "at", 341)
    backdate_rows(campus.database, "set_aside", "received_at", 341)
    for category in RETENTION_CATEGORIES:
        forewarn("retention", "set", category, 340)
    forewarn("retention", "purge", "--yes")
    database_dump = campus.lms.dump_database()
    assert not [fragment for fragment in ("Olga", "'old'", "'Met'") if fragment in database_dump]
    assert (
        campus.lms.get_statement_counts()
        == (11, 0)
        == tuple(count_table_rows(campus.database)[name] for name in ("statements", "set_aside"))
    )
    recent = [row for row in before["events"] if row["time"] > str(get_relative_date(-100))]
    assert campus.lms.export_datasets() == before | {"events": recent}
    assert len(campus.staff.get("students").names) == 6
    assert "course-records past 340 days" in forewarn("audit", "--action", "erased").stdout

    campus.lms.post_statements(
        build_view_statement(build_account("old"), target=COURSE_IRI)
    )  # the statement writer had cached the purged account
    assert "old" in forewarn("course", "unmatched", "stat101").stdout
    forewarn("run", "--course", "stat101")
    assert SUBJECT_KEY in forewarn("export", "risks", "--course", "stat101").stdout


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_retention_periods_are_validated(forewarn, console):
    for category, days, message in [
        ("audit-log", "183", "184 to 36,500"),
        ("predictions", "0", "30 to"),
        ("predictions", "1.5", "whole number"),
        ("grades", "90", "no kind of data"),
        ("statements", "90", "give course-records a period"),
    ]:
        assert message in forewarn("retention", "set", category, days, fails=True).output
    assert console.submit_form("/admin/retention", "Save", **{"predictions": "90", "audit-log": "7"}).status_code == 422
    assert " 90 " not in forewarn("retention", "list").stdout
    assert "Saved" in extract_main_text(console.submit_form("/admin/retention", "Save", predictions="90"))
    assert " 90 " in forewarn("retention", "list").stdout
    forewarn("retention", "set", "predictions", "keep")
    assert " 90 " not in forewarn("retention", "list").stdout
