"""An erasure finds a student in statements that have no identified actor."""

import pytest
import sqlalchemy as sa

from forewarn.db.tables import statements as tables
from forewarn.integrations.xapi.redaction import decompress_json
from tests.support.courses import LMS_URL, write_course
from tests.support.lms import sqlite_only
from tests.support.statements import build_account, build_context, build_statement

USER_ID = "7654321"


@sqlite_only
@pytest.mark.parametrize("is_sent_first", [True, False])
def test_the_only_account_in_an_anonymous_groups_statement_is_erased(
    receiver, forewarn, database, tmp_path, is_sent_first
):
    account = build_account(USER_ID)
    statements = [
        build_statement(actor={"objectType": "Group", "member": [account]}),
        build_statement(actor={"objectType": "Group", "member": []}, context=build_context(instructor=account)),
    ]
    forewarn(
        "import", "course", write_course(tmp_path / "c", {"account_homes": [LMS_URL]}, roster=f"learner\n{USER_ID}")
    )
    if is_sent_first:
        receiver.post_statements(*statements)
    forewarn("student", "erase", USER_ID, "--yes")
    receiver.post_statements(*statements)
    with database.begin_read() as connection:
        originals = connection.scalars(sa.select(tables.statements.c.original)).all()
    assert [USER_ID.encode() in decompress_json(original) for original in originals] == [False, False]
