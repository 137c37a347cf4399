import hashlib
import shutil
import uuid
from contextlib import closing

import polars as pl
import pytest
import sqlalchemy as sa

from forewarn.course import Course
from forewarn.db.courses.catalog import get_course_by_key, save_course
from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.database import Database
from forewarn.db.persons.records import find_learners
from forewarn.db.privacy import erasures
from forewarn.db.privacy.restrictions import list_restricted_learners
from forewarn.db.privacy.tombstones import hash_learner_key
from forewarn.db.tables.courses import learners
from forewarn.db.tables.outreach import cases
from forewarn.services.privacy.ledger_file import LEDGER_FILENAME
from forewarn.services.privacy.ledger_sync import run_periodic_privacy_tasks
from forewarn.settings import load_settings
from tests.support.courses import LMS_URL, write_course
from tests.support.lms import sqlite_only
from tests.support.panel import get_relative_date
from tests.support.paths import REPOSITORY_ROOT
from tests.support.privacy import SUBJECT_EMAIL, SUBJECT_KEY, build_view_statement
from tests.support.serve import run_forewarn_server
from tests.support.statements import build_account

ROSTER = "learner,email\nana,ana@uni.example\nben,ben@uni.example\ncho,cho@uni.example\n"


class Site:
    """An installation whose data directory and database can be replaced."""

    def __init__(self, forewarn, request, monkeypatch, directory):
        self.forewarn, self.request, self.monkeypatch, self.directory = forewarn, request, monkeypatch, directory
        self.backup_file = directory / "backup.zip"
        self.import_roster(ROSTER)

    @property
    def home(self):
        return load_settings().home

    def import_roster(self, roster, key="stat101"):
        self.forewarn("import", "course", write_course(self.directory / uuid.uuid4().hex, {"key": key}, roster=roster))

    def switch_home(self, *copied_files):
        new_home = self.directory / uuid.uuid4().hex
        new_home.mkdir(0o700)
        for name in copied_files:
            shutil.copy(self.home / name, new_home)
        self.monkeypatch.setenv("FOREWARN_HOME", str(new_home))

    def switch_machine(self, *copied_files):
        """Switch to a new data directory and an empty database."""
        if load_settings().database_url:
            server, name = self.request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
            server.execute(f"CREATE DATABASE {name}")
            self.monkeypatch.setenv("FOREWARN_DATABASE_URL", server.get_database_url(name))
        self.switch_home(*copied_files)

    def restore(self):
        self.switch_machine("vault.key", LEDGER_FILENAME)
        return self.forewarn("restore", self.backup_file).stderr

    def get_restrictions(self, key):
        output = " ".join(self.forewarn("student", "show", key).stdout.split())
        return {text for text in ("Analysis left out", "Contact none") if text in output}

    def is_erased(self, key):
        return "was erased" in self.forewarn("student", "show", key, fails=True).stderr


@pytest.fixture
def site(forewarn, request, monkeypatch, tmp_path):
    return Site(forewarn, request, monkeypatch, tmp_path)


def test_a_restore_applies_the_requests_made_after_the_backup(site, forewarn):
    forewarn("student", "no-contact", "cho")
    forewarn("backup", site.backup_file)
    site.import_roster(ROSTER + "dev,dev@uni.example\neve,eve@uni.example\n")
    for arguments in (["erase", "ana", "--yes"], ["exclude", "ben"], ["allow-contact", "cho"], ["no-contact", "dev"]):
        forewarn("student", *arguments)
    forewarn("student", "erase", "eve", "--yes")
    assert "applied from the privacy ledger: 5." in site.restore()
    assert site.is_erased("ana")
    assert [site.get_restrictions(key) for key in ("ben", "cho")] == [{"Analysis left out"}, set()]
    site.import_roster(ROSTER + "dev,dev@uni.example\neve,eve@uni.example\n")  # the backup has neither
    assert site.get_restrictions("dev") == {"Contact none"}
    assert site.is_erased("eve")
    assert "privacy ledger" not in forewarn("course", "list").stderr


@sqlite_only
def test_a_replaced_database_file_is_erased_again_at_the_next_start(campus, forewarn, settings, tmp_path):
    campus.populate_subject_tables()
    with campus.database.engine.connect() as connection:
        connection.exec_driver_sql("VACUUM INTO ?", (str(tmp_path / "old.sqlite3"),))
    forewarn("student", "erase", SUBJECT_KEY, "--yes")
    campus.database.close()
    shutil.copy(tmp_path / "old.sqlite3", settings.home / "forewarn.sqlite3")
    assert "learners" in campus.find_subject_tables()
    forewarn("course", "list")
    assert campus.find_subject_tables() == set()
    assert campus.lms.get_statement_counts() == (4, 1)


def test_a_readmitted_student_is_accepted_but_their_erased_data_stays_deleted(site, forewarn):
    forewarn("student", "exclude", "ana")
    forewarn("backup", site.backup_file)
    forewarn("student", "erase", "ana", "--yes")
    forewarn("student", "readmit", "ana")
    site.restore()
    assert "Nobody has that" in forewarn("student", "show", "ana", fails=True).stderr
    site.import_roster(ROSTER)
    assert site.get_restrictions("ana") == set()


@sqlite_only
def test_a_database_that_only_the_ledger_filled_can_be_restored_into(site, forewarn):
    forewarn("backup", site.backup_file)
    forewarn("student", "erase", "ana", "--yes")
    site.switch_machine("vault.key", LEDGER_FILENAME)
    forewarn("status")
    forewarn("restore", site.backup_file)
    assert site.is_erased("ana")


@sqlite_only
def test_a_restore_without_the_ledger_warns_and_the_ledger_applies_later(site, forewarn):
    forewarn("backup", site.backup_file)
    forewarn("student", "erase", "ana", "--yes")
    old_home = site.home
    site.switch_machine()
    assert "is back" in forewarn("restore", site.backup_file).stderr
    shutil.copy(old_home / LEDGER_FILENAME, site.home)
    assert "vault.key is missing" in forewarn("course", "list", fails=True).stderr
    shutil.copy(old_home / "vault.key", site.home)
    assert site.is_erased("ana")


@sqlite_only
def test_a_crash_between_the_ledger_and_the_commit_loses_no_request(site, forewarn, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(erasures, "start_erasure", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            forewarn("student", "erase", "ana", "--yes")
    assert site.is_erased("ana")


@sqlite_only
def test_an_incomplete_last_line_is_ignored_and_a_damaged_line_is_reported(site, forewarn):
    forewarn("student", "exclude", "ana")
    path = site.home / LEDGER_FILENAME
    path.write_bytes(path.read_bytes() + b'{"id":"12')
    forewarn("student", "exclude", "ben")
    assert len(path.read_text().splitlines()) == 2
    path.write_text(path.read_text().replace("exclude", "include", 1))
    assert "Line 1 of" in forewarn("course", "list", fails=True).stderr
    path.write_text(path.read_text().splitlines()[1])
    assert site.get_restrictions("ana") == {"Analysis left out"}
    assert path.read_text().count('"exclude"') == len(path.read_text().splitlines()) == 2


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
def test_servers_that_share_a_database_each_get_the_whole_ledger(site, forewarn, settings, database):
    forewarn("student", "exclude", "ben")
    site.switch_home("vault.key")
    forewarn("student", "erase", "ana", "--yes")
    run_periodic_privacy_tasks(settings, database)
    assert (settings.home / LEDGER_FILENAME).read_text() == (site.home / LEDGER_FILENAME).read_text()
    site.switch_home()
    assert "vault.key is missing" in forewarn("serve", fails=True).stderr


@sqlite_only
def test_neither_the_database_nor_the_ledger_has_a_hash_that_can_be_guessed(site, forewarn):
    forewarn("student", "erase", "ana", "--yes")
    unkeyed_hash = hashlib.sha256(b"learner\0\0ana").digest()[:16]
    assert unkeyed_hash == hash_learner_key("", "ana")
    database = Database(load_settings())
    with database.begin_read() as connection:
        digests = connection.scalars(sa.text("SELECT digest FROM erased_names")).all()
    database.close()
    assert digests
    assert unkeyed_hash not in digests
    assert "uni.example" not in (site.home / LEDGER_FILENAME).read_text()


@sqlite_only
def test_a_lost_key_stops_intake_until_the_ledger_is_reset(campus, forewarn, settings, tmp_path):
    forewarn("student", "no-contact", "ben")
    forewarn("student", "erase", SUBJECT_EMAIL, "--yes")
    assert "nothing was reset" in forewarn("student", "reset-ledger", "--yes", fails=True).stderr
    (settings.home / "vault.key").write_text("A" * 43 + "=")
    assert "is not the key" in forewarn("status", fails=True).stderr
    assert "FAULT  Privacy ledger" in forewarn("doctor", fails=True).stdout
    statement = build_view_statement(build_account(SUBJECT_KEY))
    assert campus.lms.send_xapi_request(json=[statement]).status_code == 503
    forewarn("backup", tmp_path / "backup.zip")
    assert "no longer recognised: 1." in forewarn("student", "reset-ledger", "--yes").stderr
    assert "reset the privacy ledger" in forewarn("audit").stdout
    assert (settings.home / LEDGER_FILENAME).read_text().count("no-contact") == 1


@pytest.mark.parametrize("who", ["ana", "a-2", "ana@uni.example"])
def test_erasure_covers_the_keys_that_a_roster_replaced(site, forewarn, who):
    site.import_roster("learner,email\nben,ben@uni.example\n")
    site.import_roster(ROSTER.replace("ana,", "a-1,"))
    site.import_roster(ROSTER.replace("ana,ana", "a-2,Ana"))
    forewarn("student", "erase", who, "--yes")
    assert all(map(site.is_erased, ("ana", "a-1", "a-2")))
    assert site.get_restrictions("ben") == set()


@sqlite_only
def test_classmates_who_shared_an_address_stay_two_people(site, forewarn):
    site.import_roster(ROSTER + "twin,ana@uni.example\n")
    site.import_roster(ROSTER)
    forewarn("student", "erase", "ana", "--yes")
    assert site.get_restrictions("twin") == set()


def test_restrictions_follow_a_student_to_a_new_key_until_they_are_lifted(site, forewarn):
    forewarn("student", "exclude", "ana")
    forewarn("student", "no-contact", "ana")
    site.import_roster(ROSTER.replace("ana@", "ana.new@"))
    site.import_roster(ROSTER.replace("ana,ana@", "a-1,ana.new@"))
    assert site.get_restrictions("a-1") == {"Analysis left out", "Contact none"}
    assert site.get_restrictions("ben") == set()
    forewarn("student", "include", "a-1")
    site.import_roster("learner,email\na-2,ana.new@uni.example\n", "stat102")
    assert site.get_restrictions("a-2") == site.get_restrictions("ana") == {"Contact none"}


@sqlite_only
def test_a_restriction_does_not_pass_to_a_classmate_with_the_same_address(site, forewarn):
    forewarn("student", "exclude", "ana")
    site.import_roster(ROSTER + "twin,ana@uni.example\n")
    assert site.get_restrictions("twin") == set()


def test_the_no_contact_mark_of_a_course_follows_a_new_key(site, database):
    with database.begin_write() as connection:
        course_id, (learner,) = get_course_by_key(connection, "stat101").id, find_learners(connection, key="ana")
        connection.execute(sa.insert(cases).values(course_id=course_id, learner_id=learner.id, no_contact=True))
    site.import_roster(ROSTER.replace("ana,", "a-1,").replace("ben,", "b-1,"))
    with database.begin_read() as connection:
        marked_keys = connection.scalars(sa.select(learners.c.key).join(cases).where(cases.c.no_contact))
        assert set(marked_keys) == {"ana", "a-1"}


@sqlite_only
def test_a_restriction_follows_an_account_that_an_admin_links(campus, forewarn):
    other_course = Course(key="other", start=get_relative_date(-5), end=get_relative_date(5))
    campus.database.run_write(save_course, other_course, "https://other.example")
    save_course_updates(campus.database, [CourseUpdate(other_course, {"roster": pl.DataFrame({"learner": ["b9"]})})])
    forewarn("student", "no-contact", "ben")
    forewarn("course", "link-actor", "other", LMS_URL, "ben", "b9")
    assert "b9" in [row.key for row in campus.database.run_read(list_restricted_learners)]


@sqlite_only
def test_undoing_a_roster_does_not_recreate_the_earlier_key_of_an_erased_student(site, forewarn):
    site.import_roster(ROSTER.replace("ana,", "a-1,"))
    forewarn("student", "erase", "a-1", "--yes")
    forewarn("import", "undo", "2")
    forewarn("export", "course", "stat101", site.directory / "export")
    roster = (site.directory / "export" / "roster.csv").read_text()
    assert ("ana" in roster, "ben" in roster) == (False, True)


@sqlite_only
def test_requests_made_after_an_upgrade_apply_to_a_backup_of_release_0_1_0(site, forewarn):
    release_directory = REPOSITORY_ROOT / "tests" / "release" / "fixtures" / "0.1.0"
    site.switch_machine()
    shutil.unpack_archive(release_directory / "data-directory.tar.xz", site.home, filter="data")
    for arguments in (["include", "15"], ["erase", "6", "--yes"]):
        forewarn("student", *arguments)
    site.backup_file = release_directory / "backup.zip"
    assert "applied from the privacy ledger: 2." in site.restore()
    assert all(map(site.is_erased, ("6", "17")))
    assert [site.get_restrictions(key) for key in ("14", "15")] == [{"Contact none"}, set()]


@sqlite_only
def test_the_server_applies_the_ledger_before_it_accepts_requests(site, forewarn, tmp_path):
    forewarn("backup", site.backup_file)
    forewarn("student", "erase", "ana", "--yes")
    old_home = site.home
    site.switch_machine("vault.key")
    forewarn("restore", site.backup_file)
    shutil.copy(old_home / LEDGER_FILENAME, site.home)
    with run_forewarn_server(tmp_path, FOREWARN_WEB_WORKERS="1"), closing(Database(load_settings())) as database:
        assert [learner.key for learner in database.run_read(find_learners)] == ["ben", "cho"]
