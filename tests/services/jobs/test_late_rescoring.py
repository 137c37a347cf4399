"""Late data about earlier days makes a course due for scoring, after a debounce and with a backoff."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from forewarn.db.changes import rescoring
from forewarn.db.changes.log import ChangeKind, PendingChange
from forewarn.db.tables.courses import courses
from forewarn.errors import ForewarnError
from forewarn.services.courses.links import link_actor, unlink_actor
from forewarn.services.jobs import changes
from tests.support.courses import LMS_URL
from tests.support.current import LiveCourseDriver, build_view
from tests.support.lms import sqlite_only
from tests.support.panel import CourseDriver, get_relative_date, get_relative_noon
from tests.support.statements import build_voiding_statement

START = datetime(2027, 2, 1, 9, tzinfo=UTC)


@pytest.fixture
def live(app, receiver, monkeypatch):
    monkeypatch.setattr(changes, "GRACE_PERIOD", timedelta(0))
    monkeypatch.setattr(rescoring, "DEBOUNCE_DELAY", timedelta(0))
    driver = LiveCourseDriver(app, receiver)
    driver.save_nightly_run()
    CourseDriver(app, "other")
    return driver


def list_marked_courses(live, action):
    """Return the keys of the courses that `action` makes due for scoring."""
    query = sa.select(courses.c.key, courses.c.changed_at)
    before = live.database.run_read(lambda connection: set(connection.execute(query)))
    action()
    live.process_changes()
    return [key for key, _ in live.database.run_read(lambda connection: set(connection.execute(query))) - before]


def test_only_earlier_days_rescore_and_a_trickle_backs_off(live):
    def list_marked_by(*statements):
        return list_marked_courses(live, lambda: live.post_statements(*statements))

    late_view = build_view("ana", get_relative_noon(-2))
    assert list_marked_by(build_view("ana", get_relative_noon(0))) == []
    assert list_marked_by(late_view) == ["stat101"]
    assert list_marked_by(build_view("ben", get_relative_noon(-1))) == []
    assert list_marked_by(build_voiding_statement(late_view)) == ["stat101"]
    assert list_marked_by(*(build_view("ana", get_relative_noon(-day)) for day in range(1, 31))) == ["stat101"]
    assert list_marked_courses(live, lambda: None) == []


@sqlite_only
def test_run_after_late_data_cancels_the_rescoring(live, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(rescoring, "DEBOUNCE_DELAY", timedelta(days=1))
        live.process_changes(build_view("ana", get_relative_noon(-2)))
    assert list_marked_courses(live, live.save_nightly_run) == []


def test_relinked_actor_rescores_only_courses_with_their_statements(live):
    live.process_changes(build_view("alias", get_relative_noon(0)))
    assert list_marked_courses(live, lambda: link_actor(live.database, "stat101", LMS_URL, "alias", "ana")) == [
        "stat101"
    ]
    assert "Active today" in live.open_staff_session().get_student_page("ana").text
    assert list_marked_courses(live, lambda: unlink_actor(live.database, LMS_URL, "alias")) == ["stat101"]
    assert "Active today" not in live.open_staff_session().get_student_page("ana").text


def simulate_rescorings(arrival_seconds, day_count=1):
    """Return the seconds at which late statements, spread over `day_count` days, are rescored."""
    pending, requests, arrivals = {}, [], set(arrival_seconds)
    for second in range(0, 5 * 3600, 10):
        now, day = START + timedelta(seconds=second), get_relative_date(-(second // 10 % day_count))
        if second in arrivals:
            since = pending[day].pending_since if day in pending else now
            pending[day] = PendingChange(1, ChangeKind.ACTIVITY, day, 1, now, since)
        requested_at = START + timedelta(seconds=requests[-1]) if requests else now
        if pending and now >= rescoring.compute_due_time(list(pending.values()), len(requests), requested_at):
            pending = {}
            requests.append(second)
    return requests


def test_backfill_is_rescored_once_it_pauses():
    assert simulate_rescorings(range(0, 410, 10), day_count=40) == [460]
    assert simulate_rescorings(range(0, 1510, 10), day_count=40) == [600, 1210, 1560]


@pytest.mark.parametrize("interval_seconds", [10, 90, 300])
def test_trickle_settles_at_two_rescorings_an_hour(interval_seconds):
    requests = simulate_rescorings(range(0, 4 * 3600, interval_seconds))
    assert requests[0] <= 600
    assert 3 <= sum(2 * 3600 <= second < 4 * 3600 for second in requests) <= 4
    assert requests[-1] >= 4 * 3600 - interval_seconds


@sqlite_only
def test_backlog_is_drained_and_a_failing_course_does_not_stop_it(live, monkeypatch):
    refreshed_ids, refresh_facts = [], changes._refresh_facts

    def refresh_or_fail(database, course_id, *arguments):
        refreshed_ids.append(course_id)
        if course_id != live.id:
            raise ValueError("simulated failure")
        refresh_facts(database, course_id, *arguments)

    monkeypatch.setattr(changes, "MAX_BULK_COURSES", 1)
    monkeypatch.setattr(changes, "_refresh_facts", refresh_or_fail)
    with pytest.raises(ForewarnError, match="could not be updated: 1"):
        live.process_changes()
    live.process_changes()
    assert refreshed_ids == [live.id + 1, live.id]
