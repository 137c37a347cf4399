"""The sync together with sessions, polling, import undo and privacy requests."""

import csv
import io
from dataclasses import replace

import pytest
from click.testing import CliRunner

from forewarn.cli.main import main
from forewarn.db.courses.records import load_records
from forewarn.db.imports.entries import list_imports
from tests.services.sync.test_discovery import DiscoveryDriver
from tests.support.lms import run_lms, sqlite_only
from tests.support.lms_campus import ASSISTANT, DAY, NOW, TEACHER, build_student
from tests.support.site_logs import SiteLogBuilder

pytestmark = [sqlite_only, pytest.mark.usefixtures("cached_keys")]


@pytest.fixture
def driver(app, settings, forewarn):
    with run_lms(app, "moodle") as site:
        driver = DiscoveryDriver(site, settings, app.extensions["forewarn"].database, forewarn)
        driver.course.accesses = {str(key): [NOW - 2 * DAY] for key in range(12, 18)}
        yield driver


def export_risks(driver):
    text = driver.forewarn("export", "risks", "--course", driver.key).stdout
    return {row["learner"]: row for row in csv.DictReader(io.StringIO(text))}


def load_course_records(driver):
    return driver.database.run_read(load_records, driver.load_course())


@pytest.mark.parametrize("route", ["discovery", "before the first discovery", "gradebook pull"])
def test_a_non_editing_teacher_who_becomes_a_student_loses_the_session(driver, route):
    def sync_course():
        if route == "gradebook pull":
            driver.forewarn("platform", "sync", "--course", driver.key)
            driver.forewarn("gradebook", "pull", "--course", driver.key)
        else:
            driver.select_and_sync()

    colleague = replace(ASSISTANT, id="900003", email="colleague@example.invalid")
    driver.course.people.append(colleague)
    urls = [driver.site.launch("2", person).url for person in (ASSISTANT, colleague, TEACHER)]
    if route != "before the first discovery":
        sync_course()
    assert [driver.site.http.get(url).status_code for url in urls] == [200, 200, 200]
    driver.update_person(ASSISTANT.id, role="student")
    sync_course()
    assert [driver.site.http.get(url).status_code for url in urls] == [403, 200, 200]


def test_a_student_who_joins_after_the_first_sync_is_neither_missing_nor_silent(driver):
    driver.select()
    driver.forewarn("lms", "sync")
    driver.course.people.append(build_student(30))
    driver.forewarn("lms", "sync")
    driver.forewarn("run", "--course", driver.key, "--as-of", (NOW + DAY).date())
    risks = export_risks(driver)
    assert "never been active" in risks["10"]["reasons"]
    assert risks["30"]["level"] not in ("high", "medium"), risks["30"]
    assert "never been active" not in risks["30"]["reasons"]


@pytest.mark.parametrize("is_synced_before_undo", [False, True])
def test_undoing_a_wrong_roster_retains_what_the_sync_stored(driver, tmp_path, is_synced_before_undo):
    driver.select()
    driver.forewarn("lms", "sync")
    driver.course.people.append(build_student(30))
    driver.sync()
    expected_roster, expected = driver.load_roster(), load_course_records(driver)
    (path := tmp_path / "roster.csv").write_text("learner,name\n16,Student 16\n17,Student 17\nstranger,A Stranger\n")
    driver.forewarn("import", "roster", path, "--course", driver.key)
    if is_synced_before_undo:
        driver.sync()
    (entry,) = driver.database.run_read(list_imports, driver.load_course().id, limit=9)
    driver.forewarn("import", "undo", entry.id)
    records = load_course_records(driver)
    assert driver.load_roster() == expected_roster
    assert records.scores.equals(expected.scores)
    assert records.events.equals(expected.events)


def test_an_erased_student_returns_through_no_sync_poll_or_site_log(driver, tmp_path):
    driver.select()
    driver.forewarn("lms", "sync")
    driver.forewarn("student", "erase", "13", "--yes")
    driver.forewarn("lms", "sync")
    log = SiteLogBuilder()
    log.time = NOW - 3 * DAY
    log.visit_quiz((12, 13, 14), 2, 202)
    (path := tmp_path / "site.csv").write_text(log.format_csv())
    driver.forewarn("import", "site-log", path, "--dates", "day-first")
    with driver.database.begin_read() as connection:
        keys = connection.exec_driver_sql("SELECT key FROM learners WHERE realm != 'erased'").scalars().all()
    assert ("12" in keys, "13" in keys) == (True, False)


def test_connect_names_the_command_that_tests_the_token(driver):
    arguments = ["lms", "connect", driver.lms.url + "/"]
    assert f"`forewarn lms check {driver.lms.url}`" in CliRunner().invoke(main, arguments, input="wrong-token").stderr


def test_a_roster_file_without_join_dates_retains_those_of_the_sync(driver, tmp_path):
    driver.select_and_sync()
    driver.course.people.append(build_student(30))
    driver.sync()
    roster = driver.load_roster()
    (path := tmp_path / "roster.csv").write_text("\n".join(["learner,section", *(f"{key},Evening" for key in roster)]))
    driver.forewarn("import", "roster", path, "--course", driver.key)
    assert driver.load_roster()["30"]["joined"] == roster["30"]["joined"] >= NOW
