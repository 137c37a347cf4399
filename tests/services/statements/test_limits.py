"""One statement and one transaction do bounded work on every ingestion path, and no valid statement is lost."""

import json

import pytest
import sqlalchemy as sa
from flask import Flask, request
from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn.db.statements import writer
from forewarn.integrations.xapi import limits, request_parser
from forewarn.integrations.xapi.statement import InvalidStatementError
from tests.services.statements.test_nesting import import_array, import_lines, post_batch, pull_batch
from tests.support.lms import sqlite_only
from tests.support.servers import serve_wsgi_app
from tests.support.statements import LMS_URL, build_account, build_statement
from tests.web.api.test_canvas import add_canvas_feed

ACTIVITIES_REASON = "The statement has more than 100 context activities"
VALUES_REASON = (
    "The statement has more than 10,000 JSON values, such as context activities, group members or attachments"
)
IDENTIFIER_REASON = "An id, type or key is longer than 10,000 characters"


def build_wide_statement(activity_count, prefix="a"):
    activities = [{"id": f"{LMS_URL}/{prefix}/{index}"} for index in range(activity_count)]
    return build_statement(context={"contextActivities": {"parent": activities[:1], "other": activities[1:]}})


def build_group_statement(member_count):
    members = [build_account(str(index)) for index in range(member_count)]
    return build_statement(actor={"objectType": "Group", "member": members})


@sqlite_only
@pytest.mark.parametrize("ingest", [post_batch, import_array, import_lines, pull_batch])
def test_only_statements_past_a_limit_are_set_aside(receiver, ingest):
    valid = [
        build_wide_statement(100),
        build_group_statement(1_000),
        build_statement(result={"response": "a," * 50_000}),
    ]
    oversized = [
        build_wide_statement(101),
        build_wide_statement(9_000),
        build_group_statement(9_000),
        build_statement(attachments=[{"length": 1}] * 9_000),
        build_statement(verb=f"{LMS_URL}/{'v' * 10_000}"),
    ]
    ingest(receiver, [json.dumps(statement) for statement in (*oversized, *valid)])
    assert set(receiver.list_set_aside_reasons()) == {ACTIVITIES_REASON, VALUES_REASON, IDENTIFIER_REASON}
    receiver.forewarn("source", "retry")
    assert receiver.get_statement_counts() == (3, 5)


def test_large_batch_is_stored_in_bounded_transactions(app, receiver, monkeypatch):
    monkeypatch.setattr(writer, "MAX_TRANSACTION_ROWS", 500)
    batch = [build_wide_statement(96, prefix=index) for index in range(20)]
    commits = []
    sa.event.listen(app.extensions["forewarn"].database.engine, "commit", commits.append)
    receiver.post_statements(*batch, {"id": "invalid"})
    assert len(commits) == 5  # 4 statements in each, at 101 rows or more
    receiver.post_statements(*batch)
    assert receiver.get_statement_counts() == (20, 1)


@sqlite_only
def test_pull_reduces_the_page_size_after_an_oversized_page(receiver, monkeypatch):
    monkeypatch.setattr(request_parser, "MAX_JSON_VALUES", 2_000)
    statements, lrs = [build_wide_statement(100, prefix=index) for index in range(30)], Flask(__name__)

    @lrs.get("/statements")
    def list_statements():
        start, limit = request.args.get("start", 0, int), int(request.args["limit"])
        more_url = f"/statements?limit={limit}&start={start + limit}" if statements[start + limit :] else ""
        return {"statements": statements[start : start + limit], "more": more_url}

    with serve_wsgi_app(lrs) as url:
        receiver.forewarn("feed", "add-lrs", "store", url, "--user", "user", "--password", "password")
        receiver.forewarn("feed", "pull", "store")
    assert receiver.get_statement_counts() == (30, 0)


@sqlite_only
def test_request_with_too_many_live_events_is_rejected(receiver, monkeypatch):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "https://forewarn.example")
    assert add_canvas_feed(receiver)({"data": [{}] * 1_001}) == 400
    assert "more than 1,000 events" in receiver.read_cli_status()["sources"][0]["problem"]


@settings(derandomize=True, max_examples=30)
@given(st.integers(1, 50), st.integers(-2, 2))
def test_value_limit_is_exact_at_any_depth(depth, excess):
    document = [0] * (limits.MAX_STATEMENT_VALUES + excess - depth)
    for _ in range(depth - 1):
        document = {"key": document}
    if excess > 0:
        with pytest.raises(InvalidStatementError, match="10,000 JSON values"):
            limits.check_document_limits(document)
    else:
        limits.check_document_limits(document)
