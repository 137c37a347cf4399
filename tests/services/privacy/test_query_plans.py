"""A student's export and erasure must not read a table that grows with the site's activity."""

import re

import sqlalchemy as sa

from forewarn.db.privacy.personal_tables import PERSONAL_TABLES
from tests.support.lms import sqlite_only
from tests.support.privacy import SUBJECT_EMAIL, SUBJECT_KEY

LARGE_TABLE_NAMES = {
    *(table.name for table, _ in PERSONAL_TABLES),
    *("statements", "set_aside", "statement_mentions", "set_aside_mentions", "statement_keys", "identities"),
    *("places", "place_activities", "learners", "learner_identifiers", "persons", "audit_log", "outbox"),
    *("import_snapshot_chunks", "import_snapshots"),
}


@sqlite_only
def test_export_and_erasure_scan_no_large_table(campus, forewarn, tmp_path):
    campus.populate_subject_tables()
    queries = {}

    def record_query(_connection, _cursor, statement, parameters, _context, is_many):
        if statement.startswith(("SELECT", "UPDATE", "DELETE")):
            queries[statement] = parameters[0] if is_many else parameters

    sa.event.listen(sa.Engine, "before_cursor_execute", record_query)
    try:
        forewarn("student", "export", SUBJECT_EMAIL, tmp_path / "export.json")
        forewarn("student", "erase", SUBJECT_KEY, "--yes")
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record_query)
    with campus.database.begin_read() as connection:
        steps = [
            (step.detail, statement)
            for statement, parameters in queries.items()
            for step in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
        ]
    assert any(detail.startswith("SEARCH events") for detail, _ in steps)
    scans = [
        (match[1], statement)
        for detail, statement in steps
        if (match := re.match(r"SCAN (\w+)(?!.*_personal$)\b", detail))
    ]
    assert [scan for scan in scans if scan[0] in LARGE_TABLE_NAMES] == []
