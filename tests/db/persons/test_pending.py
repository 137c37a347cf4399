"""An import of many courses regroups persons in short transactions after its commit."""

import pytest

from forewarn.db.courses import datasets
from forewarn.db.persons import pending
from tests.db.persons.test_persons import ANA, Site
from tests.support.console import extract_main_text
from tests.support.courses import write_course
from tests.support.lms import sqlite_only

COURSE_COUNT = 5


@pytest.fixture
def site(forewarn, database, tmp_path, monkeypatch):
    monkeypatch.setattr(pending, "MAX_COURSES_PER_TRANSACTION", 2)
    site = Site(forewarn, database, tmp_path)
    site.import_roster("lms", "6,Ana Silva,ana@uni.example")
    forewarn("student", "exclude", "6")
    return site


def import_many_courses(site):
    roster = f"learner,name,email\n{ANA}"
    keys = [f"c{index}" for index in range(COURSE_COUNT)]
    site.forewarn(
        "import", "course", *(write_course(site.directory / key, {"key": key}, roster=roster) for key in keys)
    )


def test_each_transaction_refreshes_a_bounded_number_of_courses(site, monkeypatch):
    refresh, course_counts = pending.refresh_course_persons, []

    def record_refresh(connection, course_ids):
        course_counts.append(len(course_ids))
        refresh(connection, course_ids)

    monkeypatch.setattr(pending, "refresh_course_persons", record_refresh)
    import_many_courses(site)
    assert course_counts == [2, 2, 1]
    assert (site.list_joins(), site.list_restricted_keys()) == (["6 ana"], ["6", "ana"])


@sqlite_only
@pytest.mark.parametrize("route", ["command", "console"])
def test_the_next_request_completes_a_killed_imports_refresh(site, console, monkeypatch, route):
    monkeypatch.setattr(datasets, "refresh_pending_persons", lambda _database: None)
    import_many_courses(site)
    assert site.list_joins() == []
    if route == "command":
        site.forewarn("course", "list")
    else:
        assert "c4" in extract_main_text(console.submit_form("/admin/students", "Find", text="6"))
    assert (site.list_joins(), site.list_restricted_keys()) == (["6 ana"], ["6", "ana"])
