"""A backup with rows in every personal table, restored into the other database."""

from contextlib import closing

from forewarn.db.database import Database
from forewarn.db.persons.refresh import refresh_course_persons
from forewarn.db.statements.pending_keys import insert_pending_keys
from forewarn.db.statements.row_ids import get_max_statement_id
from forewarn.services.api.tokens import authenticate_token
from forewarn.settings import load_settings
from tests.services.operations.test_backup import read_backup_rows, switch_to_empty_database
from tests.support.api import ApiClient
from tests.support.privacy import SUBJECT_KEY, parse_data_inventory


def test_the_other_database_has_every_row_and_erases_a_student_completely(
    campus, app, forewarn, request, monkeypatch, tmp_path
):
    campus.populate_subject_tables()
    # The scenario inserts a former enrolment directly, and a restore derives the identifiers again.
    campus.database.run_write(refresh_course_persons, [campus.get_stored_course("stat100").id])
    api = ApiClient(app, forewarn, "--advisor", "adv1")
    assert api.poll_changes() == [(SUBJECT_KEY, None, "high")]
    max_statement_id = campus.database.run_read(get_max_statement_id)
    campus.database.run_write(insert_pending_keys)  # as a restore does, so that every row can be compared
    forewarn("backup", tmp_path / "first.zip")
    switch_to_empty_database("postgresql" if campus.database.is_sqlite else "sqlite", request, monkeypatch, tmp_path)
    forewarn("restore", tmp_path / "first.zip")
    forewarn("backup", tmp_path / "second.zip")
    assert read_backup_rows(tmp_path / "first.zip") <= read_backup_rows(tmp_path / "second.zip")
    with closing(Database(load_settings())) as campus.database:
        assert authenticate_token(campus.database, api.token).scope == "caseload"
        assert campus.find_subject_tables() == parse_data_inventory()["About students"] - {
            "course_caches",
            "restrictions",
        }
        forewarn("student", "erase", SUBJECT_KEY, "--yes")
        assert campus.find_subject_tables() == set()
        assert campus.database.run_read(get_max_statement_id) == max_statement_id
