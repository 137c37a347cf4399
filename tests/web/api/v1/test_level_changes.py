"""The change cursor through HTTP."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from forewarn.db.api import published_runs
from forewarn.db.privacy.retention import purge_predictions
from forewarn.db.tables.api import level_change_ranges, level_changes, logged_runs
from tests.support.api import ApiClient, get_error
from tests.support.lms import sqlite_only
from tests.support.panel import STUDENT_NAMES, CourseDriver, build_roster, get_relative_noon


@pytest.fixture
def api(app, forewarn):
    return ApiClient(app, forewarn, "--site", "--rate-limit", 10_000)


def test_each_change_is_delivered_once_across_rescoring_and_replays(api, room):
    assert api.poll_changes() == []
    room.save_nightly_run(on=-1, ana="medium")
    assert sorted(api.poll_changes()) == [(key, None, "medium" if key == "ana" else "low") for key in STUDENT_NAMES]
    room.save_nightly_run(ana="high")
    room.save_nightly_run(ana="high")
    room.save_nightly_run(ana="medium")
    assert api.poll_changes() == [("ana", "medium", "high"), ("ana", "high", "medium")]
    for day_offset in (-1, -7, 3):  # the panel shows none of these
        room.save_nightly_run(on=day_offset, ben="high")
    assert api.poll_changes() == []
    room.update_datasets(roster=build_roster({key: key for key in ("ben", "chi", "dev", "eve", "fay")}))
    room.save_nightly_run()
    assert api.poll_changes() == [("ana", "medium", None), ("fay", None, "low")]


@sqlite_only
def test_a_run_that_becomes_stale_is_a_change_without_any_job(api, room, monkeypatch):
    room.save_nightly_run(on=-1, ana="high")
    api.poll_changes()
    monkeypatch.setattr(published_runs, "MAX_RUN_AGE", timedelta(0))
    assert sorted(api.poll_changes()) == [(key, "low", "unknown") for key in ("ben", "chi", "dev", "eve")]
    assert api.poll_changes() == []
    room.save_nightly_run(ana="high")
    assert sorted(api.poll_changes()) == [(key, "unknown", "low") for key in ("ben", "chi", "dev", "eve")]


@sqlite_only
def test_a_level_that_changed_before_an_exclusion_is_delivered_after_it_ends(api, room, forewarn):
    room.save_nightly_run()
    api.poll_changes()
    room.save_nightly_run(ana="high")
    forewarn("student", "exclude", "ana")
    assert api.poll_changes() == []
    forewarn("student", "include", "ana")
    assert api.poll_changes() == [("ana", None, "high")]


def test_a_cursor_from_lost_history_is_refused_and_the_log_is_rebuilt(api, room):
    """Empty tables are the state after an upgrade, or after restoring a backup from before the log."""
    room.save_nightly_run(ana="high")
    first_changes = api.poll_changes()
    with room.database.begin_write() as connection:
        for table in (level_changes, level_change_ranges, logged_runs):
            connection.execute(sa.delete(table))
    lost_cursor, api.change_cursor = api.change_cursor, "0"
    assert api.poll_changes() == first_changes
    status, message = get_error(api.get("level-changes", cursor=lost_cursor))
    assert status == 409
    assert "read again without a cursor" in message


@sqlite_only
def test_retention_deletes_changes_and_leaves_cursors_valid(api, room):
    room.save_nightly_run(ana="high")
    assert len(api.poll_changes(limit=2)) == 2
    purge_predictions(room.database, get_relative_noon(60))
    assert api.poll_changes() == api.list_items("level-changes") == []


def test_a_reader_misses_nothing_while_courses_are_scored_concurrently(app, api):
    courses, is_done = [CourseDriver(app, f"course{index}") for index in range(3)], threading.Event()

    def score_repeatedly(course):
        generator = random.Random(course.key)
        for _ in range(6):
            course.save_nightly_run(**{key: generator.choice(["low", "high"]) for key in STUDENT_NAMES})

    def read_changes():
        items, cursor = [], "0"
        while True:
            was_done, page = is_done.is_set(), api.get_page("level-changes", cursor=cursor, limit=7)
            items, cursor = items + page["items"], page["next_cursor"]
            if was_done and not page["has_more"]:
                return items

    with ThreadPoolExecutor(4) as executor:
        reader = executor.submit(read_changes)
        try:
            list(executor.map(score_repeatedly, courses))
        finally:
            is_done.set()
    assert reader.result() == api.list_items("level-changes")
    levels = {}
    for change in reader.result():
        key = change["course"], change["learner"]
        assert change["level"] != change["previous_level"] == levels.get(key)
        levels[key] = change["level"]
    assert levels == {(item["course"], item["learner"]): item["level"] for item in api.list_items("risks")}
