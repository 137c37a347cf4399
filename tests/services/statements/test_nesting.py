"""One nesting limit holds on every ingestion path, and a deeper statement that is already stored blocks nothing."""

import json

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from forewarn.db.tables.statements import statements
from forewarn.integrations.xapi import redaction
from forewarn.integrations.xapi.nesting import MAX_DEPTH, exceeds_max_depth, truncate_to_max_depth
from tests.support.lrs import PASSWORD, USER, FakeLrs
from tests.support.servers import serve_wsgi_app
from tests.support.statements import build_account, build_context, build_statement

REASON = "The statement is nested more than 100 levels deep"
PLACEHOLDER = "@nested@"
JSON_VALUES = st.recursive(
    st.text('[]{}"\\a'), lambda values: st.lists(values) | st.dictionaries(st.text('[{"\\'), values), max_leaves=8
)


def nest_placeholder(text, depth, leaf="0"):
    return text.replace(f'"{PLACEHOLDER}"', "[" * depth + leaf + "]" * depth)


def build_batch(depth):
    """Statements of `depth` levels in a stored field, an extension and an unread field, then a flat one."""
    nested = [
        (build_statement(context=build_context(platform=PLACEHOLDER)), depth - 2),
        (build_statement(context=build_context(extensions={"urn:a": PLACEHOLDER})), depth - 3),
        (build_statement(authority=PLACEHOLDER), depth - 1),
    ]
    return [
        *(nest_placeholder(json.dumps(document), levels) for document, levels in nested),
        json.dumps(build_statement()),
    ]


def post_batch(receiver, texts):
    assert receiver.send_xapi_request(data=f"[{','.join(texts)}]").status_code == 200


def import_text(receiver, text):
    (receiver.directory / "statements.json").write_text(text)
    receiver.forewarn("import", "statements", receiver.directory / "statements.json", "--source", "lms")


def import_array(receiver, texts):
    import_text(receiver, f"[{','.join(texts)}]")


def import_lines(receiver, texts):
    import_text(receiver, "\n".join(texts))


def pull_batch(receiver, texts):
    lrs = FakeLrs(is_ralph=False)
    lrs.add_statements(*map(json.loads, texts))
    with serve_wsgi_app(lrs.app) as url:
        receiver.forewarn("feed", "add-lrs", "store", f"{url}/xapi/", "--user", USER, "--password", PASSWORD)
        receiver.forewarn("feed", "pull", "store")


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
@pytest.mark.parametrize("ingest", [post_batch, import_array, import_lines, pull_batch])
def test_only_statements_past_the_limit_are_set_aside(receiver, ingest):
    ingest(receiver, [*build_batch(MAX_DEPTH), *build_batch(MAX_DEPTH + 1), *build_batch(5_000)])
    assert receiver.get_statement_counts() == (6, 6)
    assert receiver.list_set_aside_reasons() == [REASON]


def test_a_body_too_deep_to_parse_names_the_limit(receiver):
    response = receiver.send_xapi_request(data=f"[{build_batch(1_000_000)[0]}]")
    assert (response.status_code, response.json) == (400, {"error": "The JSON is nested more than 100 levels deep."})


@pytest.mark.parametrize("depth", [1_000, 90_000])
def test_a_stored_statement_past_the_limit_blocks_nothing(lms, database, depth):
    lms.post_statements(
        build_statement(
            actor=build_account("6"), context=build_context(platform=PLACEHOLDER, instructor=build_account("3"))
        )
    )
    with database.begin_write() as connection:
        text = redaction.decompress_json(connection.scalar(sa.select(statements.c.original))).decode()
        text = nest_placeholder(text, depth, leaf=json.dumps(build_account("7")))
        connection.execute(sa.update(statements).values(original=redaction.compress_json(text.encode())))
        # Only release 0.1.0 stored such a statement, so its mentions are not indexed yet.
        connection.execute(sa.text("DELETE FROM statement_mentions"))
        connection.execute(sa.text("INSERT INTO statement_cursors SELECT 'statements', max(id) FROM statements"))
    lms.post_statements(build_statement(actor=build_account("7")))

    for learner in ("6", "7"):
        lms.forewarn("student", "export", learner, lms.directory / "export.html")
        lms.forewarn("student", "export", learner, lms.directory / "export.json")
        assert len(json.loads((lms.directory / "export.json").read_text())["statements"]) == 1
    lms.forewarn("source", "reread")
    assert "Erased." in lms.forewarn("student", "erase", "7", "--yes").stdout

    assert lms.export_event_rows("learner") == [("6",)]
    with database.begin_read() as connection:
        assert b'"7"' not in redaction.decompress_json(connection.scalar(sa.select(statements.c.original)))


@given(JSON_VALUES, st.integers(MAX_DEPTH - 4, MAX_DEPTH + 1))
def test_truncation_changes_exactly_the_documents_past_the_limit(value, depth):
    text = f'[{"[" * depth}{json.dumps(value)}{"]" * depth}, "tail"]'.encode()
    truncated = json.loads(truncate_to_max_depth(text))
    assert not exceeds_max_depth(truncated)
    assert truncated[1] == "tail"
    assert (truncated != json.loads(text)) == exceeds_max_depth(json.loads(text))
