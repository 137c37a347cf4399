import json
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import pytest
import sqlalchemy as sa

from forewarn.db.courses.datasets import CourseUpdate, save_course_updates
from forewarn.db.privacy import erasures
from forewarn.db.privacy.personal_tables import PERSONAL_TABLES
from forewarn.db.scoring.models import find_active_model, list_model_versions
from forewarn.db.scoring.studies import save_findings
from forewarn.db.tables.base import metadata
from forewarn.errors import ForewarnError
from forewarn.services.privacy import erasure
from forewarn.services.privacy.erasure import process_pending_erasures
from forewarn.services.privacy.ledger_sync import run_periodic_privacy_tasks
from forewarn.services.scoring.job import score_due_courses
from forewarn.services.statements.index_maintenance import maintain_statement_indexes
from forewarn.services.sync.roster import sync_due_rosters
from tests.support.classes import simulate_class
from tests.support.console import extract_main_text
from tests.support.courses import write_course
from tests.support.lms import STUDENT, TEACHER, load_roster_rows, run_lms
from tests.support.privacy import (
    SUBJECT_DATA_PATTERN,
    SUBJECT_EMAIL,
    SUBJECT_KEY,
    SUBJECT_NAME,
    build_peer_statements,
    build_subject_datasets,
    build_subject_statements,
    build_view_statement,
    parse_data_inventory,
)
from tests.support.serve import run_forewarn_server
from tests.support.servers import wait_until
from tests.support.statements import build_account
from tests.support.terms import backdate_course, export_risk_rows, import_records

sqlite_only = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


@sqlite_only
def test_the_inventory_accounts_for_every_table(database):
    inventory = parse_data_inventory()
    assert set().union(*inventory.values()) == set(sa.inspect(database.engine).get_table_names()) - {"alembic_version"}
    learner_table_names = {name for name, table in metadata.tables.items() if "learner_id" in table.c}
    assert learner_table_names <= inventory["About students"]
    anonymized_names = {"identities", "learner_identifiers", "restrictions", "audit_log"}
    assert learner_table_names == {table.name for table, _ in PERSONAL_TABLES} | anonymized_names


def test_erasure_removes_all_subject_data_and_preserves_other_learners(campus, forewarn):
    campus.populate_subject_tables()
    before = campus.lms.export_datasets()
    with campus.database.begin_write() as connection:
        connection.execute(sa.insert(metadata.tables["restrictions"]).values(learner_id=campus.id))
    assert campus.find_subject_tables() == parse_data_inventory()["About students"]
    assert campus.lms.get_statement_counts() == (11, 3)

    assert "Erased." in forewarn("student", "erase", SUBJECT_EMAIL.lower(), "--yes").stdout

    assert campus.find_subject_tables() == set()
    assert campus.lms.get_statement_counts() == (4, 1)
    after = campus.lms.export_datasets()
    for dataset_name in ("roster", "events", "scores", "outcomes"):
        expected_rows = [row for row in before[dataset_name] if row["learner"] != SUBJECT_KEY]
        assert [row for row in after[dataset_name] if row.get("item") != ""] == [
            row for row in expected_rows if SUBJECT_KEY not in row.get("item", "")
        ]
        assert len(after[dataset_name]) == len(expected_rows)
    assert len(campus.staff.get("students").names) == 5
    assert "Class" in campus.staff.get("class").text
    log = forewarn("audit", "--csv").stdout
    assert "note (student erased)" in log
    assert "erased,erasure 1" in log
    forewarn("source", "reread")
    forewarn("source", "retry")
    assert campus.find_subject_tables() == set()


@sqlite_only
def test_erasure_leaves_no_subject_data_in_the_sqlite_files(campus, forewarn, settings):
    campus.populate_subject_tables()

    def find_subject_data_in_files():
        files = settings.home.glob("forewarn.sqlite3*")
        return {
            match.lower()
            for file in files
            for match in SUBJECT_DATA_PATTERN.findall(file.read_bytes().decode("latin-1"))
        }

    assert {SUBJECT_KEY, "zelda", "xylophone"} <= find_subject_data_in_files()
    with campus.database.begin_read() as connection:
        connection.execute(sa.text("SELECT count(*) FROM learners"))
        assert "Old pages wait" in forewarn("student", "erase", SUBJECT_KEY, "--yes").stdout
    assert "Erased." in forewarn("student", "erasures").stdout
    assert find_subject_data_in_files() == set()


def test_later_statements_and_files_do_not_recreate_an_erased_student(campus, forewarn, settings, tmp_path):
    forewarn("student", "erase", SUBJECT_KEY, "--yes")
    event = {"metadata": {"hostname": "lms.example", "user_id": f"2107{int(SUBJECT_KEY):013}"}, "body": {}}
    campus.lms.post_statements(*build_subject_statements(), event, build_view_statement(build_account("ben")))
    campus.course_driver.update_datasets(**build_subject_datasets(1))
    other_directory = write_course(
        tmp_path / "other", {"key": "other"}, roster=f"learner,email\nnew,{SUBJECT_EMAIL}\nben,\n"
    )
    assert "erased students, whose rows are left out: 1" in forewarn("import", "course", other_directory).output
    (outcomes_path := tmp_path / "outcomes.csv").write_text(f"learner,outcome\n{SUBJECT_KEY},pass\nben,pass\n")
    assert "left out: 1" in forewarn("import", "outcomes", outcomes_path, "--course", "stat101").output
    assert campus.find_subject_tables() == set()
    assert campus.lms.get_statement_counts() == (5, 1)

    campus.lms.post_statements(*build_peer_statements())
    process_pending_erasures(settings, campus.database)
    assert campus.find_subject_tables() == set()
    assert campus.lms.get_statement_counts()[0] == 9
    assert "was erased (erasure 1)" in forewarn("student", "show", SUBJECT_KEY, fails=True).output


@sqlite_only
@pytest.mark.parametrize("kind", ["moodle", "canvas"])
def test_a_roster_sync_skips_an_erased_student(app, kind, forewarn, settings, database):
    with run_lms(app, kind) as site:
        site.add_course("2", [TEACHER, STUDENT, replace(STUDENT, id="7", email="ben@example.invalid", username="ben")])
        site.launch("2", TEACHER)
        sync_due_rosters(settings, database)
        forewarn("student", "erase", "6", "--account-at", site.lms.url, "--yes")
        assert "1 students, 0 joined, 0 left" in forewarn("platform", "sync", "--course", f"{kind}-2").stdout
        assert list(load_roster_rows(database, f"{kind}-2")) == [site.lms.get_user_id("7")]
        with database.begin_read() as connection:
            assert connection.scalars(sa.text("SELECT name FROM identities")).all() in (["ben"], ["7"])


def test_mentions_that_release_0_1_0_had_not_removed_yet_are_removed(campus, forewarn, settings):
    with campus.database.begin_read() as connection:
        originals = connection.execute(sa.text("SELECT id, original FROM statements")).mappings().all()
    forewarn("student", "erase", SUBJECT_KEY, "--yes")
    with campus.database.begin_write() as connection:
        connection.execute(sa.text("UPDATE statements SET original = :original WHERE id = :id"), originals)
        connection.execute(sa.text("DELETE FROM statement_mentions"))
        connection.execute(sa.text("INSERT INTO statement_cursors SELECT 'statements', max(id) FROM statements"))
        connection.execute(sa.text("UPDATE erasure_state SET has_stale_mentions = true"))
    assert campus.find_subject_tables() == {"statements"}
    maintain_statement_indexes(settings, campus.database)
    run_periodic_privacy_tasks(settings, campus.database)
    assert campus.find_subject_tables() == set()


def test_readmission_allows_the_students_data_again(campus, forewarn):
    forewarn("student", "erase", SUBJECT_KEY, "--yes")
    assert "No erased student" in forewarn("student", "readmit", "ben", fails=True).output
    forewarn("student", "readmit", SUBJECT_EMAIL)
    campus.course_driver.update_datasets(**build_subject_datasets())
    campus.lms.post_statements(build_view_statement(build_account(SUBJECT_KEY)))
    assert SUBJECT_NAME in campus.staff.get("students").names
    assert sum(row["learner"] == SUBJECT_KEY for row in campus.lms.export_datasets()["events"]) == 3


@sqlite_only
@pytest.mark.parametrize(
    ("module", "step"),
    [(erasures, "delete_identities"), (erasures, "erase_identifiers"), (erasures, "invalidate_models")],
)
def test_an_interrupted_erasure_is_resumed(campus, forewarn, monkeypatch, module, step):
    campus.populate_subject_tables()
    monkeypatch.setattr(erasure, "DELETE_BATCH_SIZE", 3)
    with monkeypatch.context() as patch:
        patch.setattr(module, step, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            forewarn("student", "erase", SUBJECT_KEY, "--yes")
    assert SUBJECT_NAME not in campus.staff.get("students").names
    if step == "delete_identities":  # the subject is still resolvable; a repeat request adds no erasure
        forewarn("student", "erase", SUBJECT_KEY, "--yes")
    assert forewarn("student", "erasures").stdout.count("Erased.") == 1
    assert campus.find_subject_tables() == set()
    assert campus.lms.get_statement_counts() == (4, 1)


@sqlite_only
def test_an_erasure_that_is_requested_during_another_completes(campus, forewarn, settings, console, monkeypatch):
    console.post("/admin/students/erase", student=campus.course_driver.get_learner_id("ben"), confirmation="erase")
    original_backfill, pending_learner_ids = erasure.backfill_mentions, [campus.id]

    def backfill_with_concurrent_erasure(*arguments):
        while pending_learner_ids:
            console.post("/admin/students/erase", student=pending_learner_ids.pop(), confirmation="erase")
        return original_backfill(*arguments)

    monkeypatch.setattr(erasure, "backfill_mentions", backfill_with_concurrent_erasure)
    process_pending_erasures(settings, campus.database)
    process_pending_erasures(settings, campus.database)
    assert campus.lms.get_statement_counts() == (0, 0)
    assert campus.find_subject_tables() == set()


def test_work_that_began_before_the_erasure_saves_nothing(campus, forewarn):
    def iter_updates():
        yield CourseUpdate(campus.course_driver.course, build_subject_datasets(1))
        assert "enrolments" in campus.find_subject_tables()
        forewarn("student", "erase", SUBJECT_KEY, "--yes")
        assert campus.find_subject_tables() == set()  # the staged rows too

    with pytest.raises(ForewarnError, match="erased meanwhile"):
        save_course_updates(campus.database, iter_updates())
    with pytest.raises(ForewarnError, match="erased meanwhile"):
        save_findings(campus.database, campus.get_stored_course(), datetime.now(UTC), {}, {SUBJECT_KEY: {}}, {})
    assert campus.find_subject_tables() == set()


@sqlite_only
def test_models_are_retrained_without_the_erased_student(forewarn, settings, database, tmp_path):
    past, present = (
        backdate_course(simulate_class(150, 2, invert_outcomes=True).records, 400, key="past"),
        backdate_course(simulate_class(20, 1).records, 30, key="stat101"),
    )
    import_records(forewarn, tmp_path, past, present)
    score_due_courses(settings, database)

    def count_training_students():
        with database.begin_read() as connection:
            active_model = find_active_model(connection, "performance")
            return active_model and msgspec.json.decode(active_model[1])["students"]

    before, key = count_training_students(), past.roster["learner"][0]
    forewarn("model", "pause", "training")
    assert "neither running nor paused" in forewarn("student", "erase", key, "--yes").stdout
    assert count_training_students() == before
    forewarn("model", "resume", "training")
    process_pending_erasures(settings, database)
    assert count_training_students() is None
    score_due_courses(settings, database)
    assert 0 < before - count_training_students() <= 2
    assert len(export_risk_rows(forewarn)) == 20
    with database.begin_read() as connection:
        assert erasures.MODEL_RETIRED_REASON in [version.why for version in list_model_versions(connection)]


def test_a_student_can_be_erased_in_the_console(campus, console, settings):
    page = console.submit_form("/admin/students", "Find", text=SUBJECT_KEY)
    assert "type the word erase" in extract_main_text(console.submit_form(page, "Erase", confirmation="yes"))
    assert SUBJECT_NAME in campus.staff.get("students").names
    assert "Erasure 1 has begun" in extract_main_text(console.submit_form(page, "Erase", confirmation="erase"))
    assert SUBJECT_NAME not in campus.staff.get("students").names
    assert console.get(f"/admin/students/{campus.id}").status_code == 404
    assert SUBJECT_KEY not in console.get_page_text("/admin/students")
    assert "still under way" in extract_main_text(
        console.submit_form(console.submit_form("/admin/students", "Find", text=SUBJECT_KEY), "Readmit")
    )
    campus.course_driver.app.extensions["audit"].flush()
    process_pending_erasures(settings, campus.database)
    assert console.get_page_text("/admin/students").endswith("Done")
    assert not SUBJECT_DATA_PATTERN.search(console.get_page_text("/admin/audit"))
    assert campus.find_subject_tables() == set()


@sqlite_only
def test_a_running_server_completes_a_pending_erasure(campus, console, tmp_path):
    console.post("/admin/students/erase", student=campus.id, confirmation="erase")
    campus.course_driver.app.extensions["audit"].flush()
    with run_forewarn_server(tmp_path) as server:
        wait_until(lambda: console.get_page_text("/admin/students").endswith("Done"))
    assert campus.find_subject_tables() == set()
    assert not SUBJECT_DATA_PATTERN.search(server.log)


@sqlite_only
def test_an_account_on_no_roster_can_be_exported_and_erased(campus, console, settings):
    campus.lms.post_statements(build_view_statement(build_account("guest", "https://other.example")))
    page = console.submit_form("/admin/students", "Find", text="guest", home="https://other.example/")
    assert len(json.loads(console.submit_form(page, "Download as JSON").text)["statements"]) == 1
    console.submit_form(page, "Erase", confirmation="erase")
    process_pending_erasures(settings, campus.database)
    assert "guest" not in campus.lms.dump_database()
    assert campus.lms.get_statement_counts() == (11, 3)
