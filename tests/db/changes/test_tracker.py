"""Which days of which courses a statement, a void or a setting changes."""

from datetime import date

import pytest
import sqlalchemy as sa

from forewarn.db.bulk_delete import delete_statements
from forewarn.db.changes import statements as tracker
from forewarn.db.changes.log import ALL_DAYS, list_changed_days, load_statement_revisions
from forewarn.db.courses.catalog import list_courses
from forewarn.db.tables.statements import statements as table
from forewarn.services.statements.reprocess import reprocess_statements
from tests.support.courses import LMS_URL
from tests.support.statements import build_statement, build_voiding_statement


class ChangeReader:
    def __init__(self, database):
        self.database, self.revisions = database, {}
        self.read_changed_days()

    def read_changed_days(self):
        """Return the days that have changed since the last call, by course key."""
        tracker.track_changes(self.database)
        with self.database.begin_read() as connection:
            revisions = {c.settings.key: load_statement_revisions(connection, c.id) for c in list_courses(connection)}
        days = {key: list_changed_days(self.revisions.get(key, {}), later) for key, later in revisions.items()}
        self.revisions = revisions
        return {key: changed_days for key, changed_days in days.items() if changed_days}


@pytest.fixture
def reader(lms, app):
    lms.add_course({"key": "other", "activities": [f"{LMS_URL}/course/view.php?id=3"]})
    return ChangeReader(app.extensions["forewarn"].database)


def test_new_statements_change_only_their_local_days(lms, reader, monkeypatch):
    monkeypatch.setattr(tracker, "TRACKING_BATCH_SIZE", 2)
    lms.add_course({"timezone": "Asia/Kathmandu"})
    assert reader.read_changed_days() == {"stat101": [ALL_DAYS]}
    times = ("2026-02-03T18:14:59Z", "2026-02-09T18:15:00Z", "2026-02-03T10:00:00Z")
    statements = [build_statement(timestamp=time) for time in times]
    lms.post_statements(*statements, build_statement(context=None, timestamp="2026-03-01T10:00:00Z"))
    assert reader.read_changed_days() == {"stat101": [date(2026, 2, 3), date(2026, 2, 10)]}
    lms.post_statements(*statements)
    lms.add_course({"timezone": "Asia/Kathmandu", "pass_mark": 55})
    assert reader.read_changed_days() == {}


def test_void_changes_the_day_of_its_target_only_if_the_target_was_stored(lms, reader):
    first, second = (build_statement(timestamp=f"2026-02-0{day}T10:00:00Z") for day in (3, 4))
    lms.post_statements(first)
    reader.read_changed_days()
    lms.post_statements(build_voiding_statement(first), build_voiding_statement(second))
    assert reader.read_changed_days() == {"stat101": [date(2026, 2, 3)]}
    lms.post_statements(second)
    assert reader.read_changed_days() == {}


def test_linked_activity_routes_later_statements_to_both_courses(lms, reader):
    lms.add_course({"key": "other"})
    assert reader.read_changed_days() == {"other": [ALL_DAYS]}
    lms.post_statements(build_statement(timestamp="2026-02-03T10:00:00Z"))
    assert reader.read_changed_days() == {"other": [date(2026, 2, 3)], "stat101": [date(2026, 2, 3)]}


def test_reread_and_deletion_change_only_the_days_that_they_alter(lms, reader, app):
    lms.post_statements(*(build_statement(timestamp=f"2026-02-0{day}T10:00:00Z") for day in (3, 4, 5)))
    reader.read_changed_days()
    with reader.database.begin_write() as connection:
        row_ids = connection.scalars(sa.select(table.c.id).order_by(table.c.time)).all()
        connection.execute(sa.update(table).filter_by(id=row_ids[0]).values(action="OLD_MAPPING"))
    reprocess_statements(app.extensions["forewarn"].settings, reader.database)
    assert reader.read_changed_days() == {"stat101": [date(2026, 2, 3)]}
    reader.database.run_write(delete_statements, row_ids[2:])
    assert reader.read_changed_days() == {"stat101": [date(2026, 2, 5)]}
