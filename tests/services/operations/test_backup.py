import json
import stat
import uuid
import zipfile

import msgspec
import pytest

from forewarn.db.statements.pending_keys import insert_pending_keys
from forewarn.services.operations.backup import MANIFEST_FILENAME
from tests.support.classes import RecordsBuilder, get_course_date
from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.lms import sqlite_only
from tests.support.statements import XapiDriver, build_account, build_score_result, build_statement
from tests.support.terms import export_risk_rows, import_records


@pytest.fixture
def receiver(client, forewarn, tmp_path):
    receiver = XapiDriver(client, forewarn, tmp_path)
    import_records(
        forewarn,
        tmp_path,
        RecordsBuilder(activities=(COURSE_IRI,), account_homes=(LMS_URL,)).add_student("6", name="Åda\t\\N").records,
    )
    receiver.post_statements(
        build_statement(), build_statement("completed", result=build_score_result(15, 20)), {"not": "a statement"}
    )
    forewarn("run", "--as-of", get_course_date(30))
    return receiver


def switch_to_empty_database(backend_name, request, monkeypatch, tmp_path):
    monkeypatch.setenv("FOREWARN_HOME", str(tmp_path / "new home"))
    monkeypatch.delenv("FOREWARN_DATABASE_URL", raising=False)
    if backend_name == "postgresql":
        server, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
        server.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("FOREWARN_DATABASE_URL", server.get_database_url(name))


def read_archive_members(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def read_backup_rows(file):
    chunks = [
        msgspec.msgpack.decode(content)
        for name, content in read_archive_members(file).items()
        if name != MANIFEST_FILENAME
    ]
    return {(table, *columns, *row) for table, columns, rows in chunks for row in rows}


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
def test_a_restored_database_exports_the_same_data_and_accepts_writes(
    receiver, database, forewarn, target, request, monkeypatch, tmp_path
):
    database.run_write(insert_pending_keys)  # as a restore does, so that every row can be compared
    before, file = (
        (receiver.export_datasets(), export_risk_rows(forewarn), receiver.read_cli_status()),
        tmp_path / "backup.zip",
    )
    forewarn("backup", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    switch_to_empty_database(target, request, monkeypatch, tmp_path)
    forewarn("restore", file)
    assert (receiver.export_datasets(), export_risk_rows(forewarn)) == before[:2]
    assert receiver.read_cli_status()["sources"] == before[2]["sources"]
    forewarn("backup", tmp_path / "again.zip")
    original_rows, restored_rows = read_backup_rows(file), read_backup_rows(tmp_path / "again.zip")
    assert original_rows <= restored_rows
    assert {row[0] for row in restored_rows - original_rows} == {"audit_log"}

    (tmp_path / "more.json").write_text(
        json.dumps([build_statement(actor=build_account("s01"), target=f"{LMS_URL}/page/2")])
    )
    forewarn("import", "statements", tmp_path / "more.json", "--source", "another")
    forewarn("run", "--as-of", get_course_date(31))
    assert receiver.get_statement_counts() == (3, 1)


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
def test_a_statement_resent_after_a_restore_is_stored_once(receiver, forewarn, target, request, monkeypatch, tmp_path):
    receiver.post_statements(statement := build_statement())
    forewarn("backup", tmp_path / "backup.zip")
    switch_to_empty_database(target, request, monkeypatch, tmp_path)
    forewarn("restore", tmp_path / "backup.zip")
    (tmp_path / "again.json").write_text(json.dumps([statement]))
    assert "1 already stored" in forewarn("import", "statements", tmp_path / "again.json", "--source", "other").stderr


def test_restoring_never_overwrites(receiver, forewarn, tmp_path):
    forewarn("backup", tmp_path / "backup.zip")
    assert "not empty" in forewarn("restore", tmp_path / "backup.zip", fails=True).stderr
    assert receiver.get_statement_counts() == (2, 1)


@sqlite_only
@pytest.mark.parametrize("damage", ["cut short", "piece missing", "newer"])
def test_a_damaged_backup_restores_nothing(receiver, forewarn, damage, request, monkeypatch, tmp_path):
    forewarn("backup", file := tmp_path / "backup.zip")
    archive_members = read_archive_members(file)
    if damage == "newer":
        archive_members["manifest.json"] = json.dumps(
            json.loads(archive_members["manifest.json"]) | {"revision": "9999"}
        )
    else:
        del archive_members["9.msgpack"]
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in archive_members.items():
            archive.writestr(name, content)
    if damage == "cut short":
        file.write_bytes(file.read_bytes()[:-200])
    switch_to_empty_database("sqlite", request, monkeypatch, tmp_path)
    assert ("upgrade Forewarn" if damage == "newer" else "damaged") in forewarn("restore", file, fails=True).stderr
    assert (receiver.read_cli_status()["courses"], receiver.get_statement_counts()) == ([], (0, 0))
