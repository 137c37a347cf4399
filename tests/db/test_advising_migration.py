"""SQLite rebuilds `case_entries` to allow entries without a course, which must not cascade to queued mail."""

from contextlib import closing

import sqlalchemy as sa

from forewarn.db.database import migrate_schema

ROWS = (
    "courses VALUES (1, 'stat101', '', '{}', 0)",
    "learners (id, realm, key) VALUES (1, '', 'ana')",
    "case_entries VALUES (1, 1, 1, 'once', 0, 'ida', 'Ida', 'mailed', NULL, 'Hello', 'Text')",
    "outbox VALUES (1, 1, 1, 'ana@uni.example', '', 'Ida', 'Hello', 'Text', 'queued', 0)",
)


def test_queued_mail_survives_and_is_still_deleted_with_its_entry():
    engine = sa.create_engine("sqlite://", poolclass=sa.NullPool)
    with closing(engine.connect()) as connection:
        connection.exec_driver_sql("PRAGMA foreign_keys = ON")
        migrate_schema(connection, "0020")
        for row in ROWS:
            connection.exec_driver_sql(f"INSERT INTO {row}")
        migrate_schema(connection, "0021")
        assert connection.exec_driver_sql("SELECT entry_id, status FROM outbox").all() == [(1, "queued")]
        connection.exec_driver_sql("DELETE FROM case_entries")
        assert connection.exec_driver_sql("SELECT * FROM outbox").all() == []
