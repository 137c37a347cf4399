"""The indexes of statements: by uuid, by actor and by mention."""

from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from forewarn.db import bulk_delete
from forewarn.db.statements import keys, pending_keys, subject_index, writer
from forewarn.db.statements.row_ids import get_settled_statement_id
from forewarn.db.tables import statements as tables
from forewarn.services.statements import mention_index
from forewarn.services.statements.index_maintenance import maintain_statement_indexes
from tests.support.courses import LMS_URL
from tests.support.statements import build_account, build_context, build_statement

ADA = (LMS_URL, "6")
ADA_EMAIL = ("mbox", "ada@uni.example")


def list_rows_about(database, table_name, person):
    with database.begin_read() as connection:
        ids = connection.scalars(sa.select(tables.identities.c.id).filter_by(home=person[0], name=person[1])).all()
        return subject_index.list_subject_row_ids(connection, table_name, ids)


def count_rows(database, table):
    with database.begin_read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def post_statements_about_ada(receiver):
    ben = build_account("7")
    statements = [
        build_statement(),
        build_statement(actor=ben),
        build_statement(actor=ben, context=build_context(instructor=build_account("6"))),
        build_statement(actor=ben, target=f"{LMS_URL}/user/view.php?id=6"),
        build_statement(actor=ben, context=build_context(extensions={"to": ["Ada@uni.example"]})),
        build_statement(actor={"mbox": "mailto:ada@uni.example"}),
        build_statement(actor={"mbox": "mailto:ben@uni.example"}),
    ]
    receiver.post_statements(*statements)
    receiver.post_statements(build_statement(timestamp="never"))
    receiver.post_statements(build_statement(actor=ben, timestamp="never"))
    receiver.post_statements(statements[1] | {"object": {"id": f"{LMS_URL}/user/profile.php?id=6"}})  # a conflict


def assert_ada_is_indexed(database):
    assert list_rows_about(database, "statements", ADA) == [1, 3, 4]
    assert list_rows_about(database, "statements", ADA_EMAIL) == [5, 6]
    assert list_rows_about(database, "set_aside", ADA) == [1, 3]


def test_statements_are_found_by_actor_and_mention_in_every_segment(receiver, database, monkeypatch):
    for module in (writer, subject_index):
        monkeypatch.setattr(module, "SEGMENT_SIZE", 2)
    post_statements_about_ada(receiver)
    assert_ada_is_indexed(database)


def test_an_interrupted_backfill_resumes(receiver, database, monkeypatch):
    post_statements_about_ada(receiver)
    with database.begin_write() as connection:
        for table in subject_index.MENTION_TABLES.values():
            connection.execute(sa.delete(table))
        cursors = [{"name": "statements", "row_id": 7}, {"name": "set_aside", "row_id": 3}]
        connection.execute(sa.insert(tables.statement_cursors), cursors)

    def interrupt(_seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(mention_index, "BACKFILL_PAGE_SIZE", 2)
    with monkeypatch.context() as patch:
        patch.setattr(mention_index, "time", SimpleNamespace(sleep=interrupt))  # other threads call time.sleep too
        with pytest.raises(KeyboardInterrupt):
            mention_index.backfill_mentions(database)
    assert database.run_read(subject_index.load_backfill_cursors) == {"statements": 7, "set_aside": 1}
    mention_index.backfill_mentions(database)
    assert_ada_is_indexed(database)
    assert database.run_read(subject_index.load_backfill_cursors) == {}


def test_reindexing_deletes_only_the_identities_that_nothing_else_refers_to(receiver, database):
    def mention(*names):
        return build_statement(context=build_context(instructor=[{"mbox": f"{name}@uni.example"} for name in names]))

    receiver.post_statements(
        mention("ada", "ben", "cy"), mention("ben"), build_statement(actor={"mbox": "cy@uni.example"})
    )
    database.run_write(mention_index.reindex_mentions, "statements", {1: None})
    names = database.run_read(lambda connection: sorted(connection.scalars(sa.select(tables.identities.c.name))))
    assert names == ["6", "ben@uni.example", "cy@uni.example"]
    receiver.post_statements(mention("ada"))
    assert list_rows_about(database, "statements", ADA_EMAIL) == [4]


def test_a_mention_of_an_erased_student_is_never_stored(lms):
    lms.forewarn("student", "erase", "6", "--yes")
    profile = {"id": f"{LMS_URL}/user/view.php?id=6", "definition": {"name": {"en": "Ada Lovelace"}}}
    context = build_context(instructor={"mbox": "mailto:ada@uni.example"})
    statement = build_statement(actor=build_account("7"), target=profile, context=context)
    lms.post_statements(statement, statement | {"timestamp": "never"}, statement | {"timestamp": "2027-02-04T10:00Z"})
    assert lms.get_statement_counts() == (1, 2)
    dump = lms.dump_database()
    assert [text for text in ("Lovelace", "view.php?id=6", "ada@") if text in dump] == []


def test_repeats_and_conflicts_are_found_after_a_merge(receiver, settings, database, monkeypatch):
    monkeypatch.setattr(keys, "MERGE_THRESHOLD", 5)
    monkeypatch.setattr(keys, "MERGE_BATCH_SIZE", 2)
    statements = [build_statement() for _ in range(6)]
    receiver.post_statements(*statements[:4])
    database.run_write(pending_keys.insert_pending_keys)
    maintain_statement_indexes(settings, database)
    assert count_rows(database, tables.statement_keys) == 0
    receiver.post_statements(*statements[:5])
    database.run_write(pending_keys.insert_pending_keys)
    maintain_statement_indexes(settings, database)
    assert [count_rows(database, table) for table in (tables.statement_keys, tables.recent_statement_keys)] == [5, 0]
    receiver.post_statements(*statements, statements[0] | {"actor": build_account("7")})
    assert receiver.get_statement_counts() == (6, 1)
    database.run_write(bulk_delete.delete_statements, [1, 2])
    receiver.post_statements(statements[0])
    assert receiver.get_statement_counts() == (5, 1) == (count_rows(database, tables.statements), 1)


def test_the_id_of_a_deleted_statement_is_not_reused(receiver, database):
    assert get_settled_statement_id(database) == 0
    receiver.post_statements(build_statement(), build_statement())
    database.run_write(bulk_delete.delete_statements, [2])
    assert get_settled_statement_id(database) == 2
    receiver.post_statements(*(build_statement() for _ in range(3)))
    assert list_rows_about(database, "statements", ADA) == [1, 3, 4, 5]
    database.run_write(pending_keys.insert_pending_keys)
    with database.begin_read() as connection:
        row_ids = dict(connection.execute(sa.select(*tables.statements.c["uuid", "id"])).all())
        assert keys.load_statement_ids(connection, row_ids) == row_ids


def test_account_names_that_resemble_array_syntax_stay_distinct(receiver, database):
    names = ["NULL", "null", "{a,b}", 'a"b', "a\\b", "a,b", "a b", "{}"]
    for _ in range(2):
        receiver.post_statements(*(build_statement(actor=build_account(name)) for name in names))
    row_ids = [list_rows_about(database, "statements", (LMS_URL, name)) for name in names]
    assert row_ids == [[index, index + len(names)] for index in range(1, len(names) + 1)]
