import json
import uuid
from urllib.parse import urlencode

import pytest
import sqlalchemy as sa
import tincan

from forewarn.db import database as databases
from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.servers import serve_wsgi_app
from tests.support.statements import (
    PAGE_IRI,
    build_account,
    build_basic_auth_header,
    build_score_result,
    build_statement,
    build_voiding_statement,
    compute_percent_scores,
)


def test_about_needs_no_credentials(client):
    assert client.get("/xapi/about").json == {"version": ["1.0.3", "2.0.0"]}


@pytest.mark.parametrize(
    ("method", "path", "status", "allowed"),
    [
        ("HEAD", "about/", 200, None),
        ("OPTIONS", "statements", 200, "POST, PUT, OPTIONS"),
        ("GET", "statements", 405, "POST, PUT, OPTIONS"),
        ("POST", "about", 405, "GET, HEAD, OPTIONS"),
        ("PUT", "activities/state", 404, None),
        ("POST", "statements", 401, None),
    ],
)
def test_every_response_has_the_version_and_security_headers(client, method, path, status, allowed):
    response = client.open(f"/xapi/{path}", method=method, headers={"X-Experience-API-Version": "2.0.0"})
    names = ("Allow", "X-Experience-API-Version", "X-Content-Type-Options", "Cache-Control")
    assert (response.status_code, *map(response.headers.get, names)) == (
        status,
        allowed,
        "2.0.0",
        "nosniff",
        "no-store",
    )
    assert list(response.json) == ["error"] if status >= 400 else response.data == b""


@pytest.mark.parametrize("path", ["/xapi/statements/", "/xapi//statements"])
def test_an_extra_slash_causes_no_redirect(lms, client, path):
    statement = build_statement()
    assert client.post(path, json=statement, headers=build_basic_auth_header(lms.credentials)).json == [statement["id"]]


def test_an_unexpected_failure_is_logged_and_not_disclosed(lms, app, monkeypatch, caplog):
    monkeypatch.setattr(app.extensions["ingester"], "save", lambda *_: 1 / 0)
    response = lms.send_xapi_request(json=build_statement())
    assert (response.status_code, response.json) == (
        500,
        {"error": "Forewarn failed to answer: its log has the cause."},
    )
    assert "ZeroDivisionError" in caplog.text


def test_duplicate_statements_return_their_ids_and_are_stored_once(lms):
    first, second = build_statement(), build_statement(actor=build_account("7"))
    assert lms.post_statements(first) == [first["id"]]
    assert lms.post_statements(first, second, second) == [first["id"], second["id"], second["id"]]
    assert lms.post_statements() == []  # Moodle does this when it is idle
    assert lms.get_statement_counts() == (2, 0)
    assert lms.export_event_rows("learner", "action", "item") == [("6", "VIEW", PAGE_IRI), ("7", "VIEW", PAGE_IRI)]


def test_missing_statement_id_is_derived_from_content(receiver):
    original = build_statement(id=None)
    resent = dict(reversed(original.items())) | {"context": original["context"] | {"registration": str(uuid.uuid4())}}
    later, answered = original | {"timestamp": "2027-02-03T10:00:01Z"}, original | {"result": {"response": "an answer"}}
    ids = receiver.post_statements(original, resent, later, answered)
    assert ids[0] == ids[1] == str(uuid.UUID(ids[0]))
    assert len(set(ids)) == 3
    assert receiver.get_statement_counts() == (3, 0)


def test_lrs_added_or_reformatted_fields_do_not_conflict(receiver):
    statement = build_statement(result=build_score_result(15, 20) | {"duration": "PT1.234S"})
    relayed = statement | {
        "id": statement["id"].upper(),
        "timestamp": "2027-02-03T11:00:00.000+01:00",
        "result": build_score_result(15.0, 20.0) | {"duration": "PT1.23S"},
        "stored": "2027-02-04T00:00:00Z",
        "authority": build_account("lrs"),
        "version": "1.0.0",
    }
    receiver.post_statements(statement, relayed)
    assert receiver.get_statement_counts() == (1, 0)


def test_conflicting_statement_is_set_aside_once_and_original_is_kept(lms):
    first = build_statement(result=build_score_result(3, 4))
    conflicting = first | {"result": build_score_result(4, 4)}
    lms.post_statements(first, conflicting)
    assert lms.post_statements(conflicting, build_statement(actor=build_account("7")))[0] == first["id"]
    assert lms.get_statement_counts() == (2, 1)
    assert lms.list_set_aside_reasons() == ["A different statement with this id is already stored"]
    assert compute_percent_scores(lms.export_datasets()) == [("6", PAGE_IRI, 75)]


def test_invalid_statements_are_set_aside_with_reasons_and_valid_ones_stored(lms):
    invalid_by_reason = {
        "missing required field `actor`": build_statement(actor=None),
        "actor has no account": build_statement(actor={"name": "Ada"}),
        "object has no id": build_statement(target={"definition": {}}),
        "id is not a UUID": build_statement(id="number 17"),
        "id to void is not a UUID": build_voiding_statement({"id": "17"}),
        "not an ISO 8601 time": build_statement(timestamp="last week"),
        "max is below its min": build_statement(result=build_score_result(1, 2, min=3)),
        "not between -1 and 1": build_statement(result={"score": {"scaled": 5}}),
        "$.result.score.raw": build_statement(result=build_score_result("a lot", 2)),
        "larger than 200,000 bytes": build_statement(context={"extensions": {"urn:ids": ["x" * 400] * 500}}),
        "Expected `object`": "hello",
    }
    for _ in range(2):
        lms.post_statements(build_statement(id=None), *invalid_by_reason.values())
    lms.forewarn("source", "retry")
    assert lms.get_statement_counts() == (1, len(invalid_by_reason))
    assert [reason for reason in invalid_by_reason if reason not in " ".join(lms.list_set_aside_reasons())] == []


@pytest.mark.parametrize("order", [list, lambda pair: pair[::-1]], ids=["afterwards", "beforehand"])
def test_voiding_applies_in_either_order(lms, order):
    voided = build_statement(result=build_score_result(1, 4))
    for statement in order([voided, build_voiding_statement(voided)]):
        lms.post_statements(statement)
    lms.post_statements(voided, build_statement(actor=build_account("7")))
    datasets = lms.export_datasets()
    assert [event["learner"] for event in datasets["events"]] == ["7"]
    assert datasets["scores"] == []


def test_only_valid_basic_or_bearer_credentials_are_accepted(receiver):
    key, secret = receiver.credentials.split(":")
    invalid_headers = [
        {},
        build_basic_auth_header(f"{key}:wrong"),
        build_basic_auth_header(f"é\0:{secret}"),
        build_basic_auth_header(":"),
        {"Authorization": "Basic !"},
    ]
    for headers in [*invalid_headers, {"Authorization": "Bearer "}, {"Authorization": "Digest a=b"}]:
        response = receiver.send_xapi_request(json=build_statement(), headers=headers)
        assert (response.status_code, response.www_authenticate.type) == (401, "basic")
    assert (
        receiver.send_xapi_request(
            json=build_statement(), headers={"Authorization": f"Bearer {key}:{secret}"}
        ).status_code
        == 200
    )
    assert receiver.get_statement_counts() == (1, 0)
    assert secret not in receiver.dump_database()


def test_revocation_is_immediate_and_credentials_can_be_reissued(receiver):
    receiver.post_statements(build_statement())
    assert "revoke" in receiver.forewarn("source", "add", "lms", fails=True).stderr
    receiver.forewarn("source", "revoke", "lms")
    assert receiver.send_xapi_request(json=build_statement()).status_code == 401
    new_credentials = receiver.forewarn("source", "add", "lms").stdout.strip()
    assert receiver.send_xapi_request(json=build_statement()).status_code == 401
    assert (
        receiver.send_xapi_request(json=build_statement(), headers=build_basic_auth_header(new_credentials)).status_code
        == 200
    )
    assert receiver.get_statement_counts() == (2, 0)


def test_invalid_json_body_returns_400(receiver):
    for body in (b"", b"hello", json.dumps([build_statement()]).encode()[:-5], b'"\xff"', b"[" * 100_000):
        response = receiver.send_xapi_request(data=body, content_type="application/json")
        assert (response.status_code, "JSON" in response.json["error"]) == (400, True)
    assert receiver.send_xapi_request(data=b"[]", content_type="multipart/mixed; boundary=b").status_code == 400
    assert receiver.get_statement_counts() == (0, 0)


def test_oversized_request_returns_413_with_the_limits(receiver):
    for body in (b"[" + b" " * 20 * 2**20 + b"]", json.dumps([{}] * 20_001)):
        response = receiver.send_xapi_request(data=body)
        assert (response.status_code, response.json) == (
            413,
            {"error": "Send at most 20 MB and 20,000 statements at a time."},
        )


@pytest.fixture
def short_lock_timeout(monkeypatch):
    monkeypatch.setattr(databases, "DATABASE_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setenv("PGOPTIONS", "-c lock_timeout=50")


def test_locked_database_returns_503_and_retry_is_stored(short_lock_timeout, lms, database):
    statement = build_statement()
    with database.begin_write() as connection:
        if not database.is_sqlite:
            connection.execute(sa.text("LOCK TABLE statements IN SHARE MODE"))
        response = lms.send_xapi_request(json=statement)
    assert (response.status_code, response.headers["Retry-After"]) == (503, "30")
    lms.post_statements(statement)
    assert lms.export_event_rows("learner", "item") == [("6", PAGE_IRI)]


def test_a_write_to_sqlite_never_overlaps_a_checkpoint(short_lock_timeout, lms, database):
    with database.hold_write_lock():  # as during a checkpoint, when SQLite's own lock is free
        assert lms.send_xapi_request(json=build_statement()).status_code == (503 if database.is_sqlite else 200)


def build_multipart_body(statements, boundary):
    json_part = f"--{boundary}\r\nContent-Type:application/json\r\n\r\n{json.dumps(statements, indent=1)}\r\n"
    attachment_headers = f"--{boundary}\r\nContent-Type:image/png\r\nContent-Transfer-Encoding:binary\r\n\r\n"
    return (json_part + attachment_headers).encode() + b"\x89\xff\0" + f"\r\n--{boundary}--".encode()


PUNCTUATED_BOUNDARY = "abcABC0123'()+_,-./:=?"
WIRE_FORMATS = {
    "Learning Locker": lambda s: {"json": s},
    "Learning Locker, full document": lambda s: {"json": {"statement": s, "voided": False, "hash": "0a", "person": {}}},
    "Learning Locker, attachments": lambda s: {
        "data": build_multipart_body(s, PUNCTUATED_BOUNDARY),
        "content_type": f"multipart/mixed; charset=UTF-8; boundary={PUNCTUATED_BOUNDARY}",
    },
    "Ralph, Moodle and Open edX": lambda s: {"json": [s]},
    "Ralph's relayed PUT": lambda s: {"method": "PUT", "json": s},
    "PUT with the id apart": lambda s: {"method": "PUT", "query_string": {"statementId": s.pop("id")}, "json": s},
    "xapipe": lambda s: {"data": build_multipart_body([s], "b0"), "content_type": 'multipart/mixed; boundary="b0"'},
    "ADL hook": lambda s: {"json": {"statements": [s], "id": "hook"}},
    "ADL hook as a form": lambda s: {
        "data": "payload=" + json.dumps({"statements": [s], "id": "hook"}),
        "content_type": "application/x-www-form-urlencoded",
    },
    "a properly encoded form": lambda s: {
        "data": urlencode({"payload": json.dumps({"statements": [s], "id": "hook"})}),
        "content_type": "application/x-www-form-urlencoded",
    },
    "curl -d": lambda s: {"data": json.dumps(s), "content_type": "application/x-www-form-urlencoded"},
    "byte-order mark": lambda s: {"data": json.dumps(s).encode("utf-8-sig")},
    "trailing slash": lambda s: {"path": "/xapi/statements/", "json": s},
}


def test_every_wire_format_is_accepted(receiver):
    for name, build_options in WIRE_FORMATS.items():
        statement = build_statement(target=f"{PAGE_IRI}?a=1&b=%20", timestamp="2027-02-03T10:00:00+01:00")
        response = receiver.send_xapi_request(**build_options(dict(statement)))
        assert (response.status_code, response.json) == ((204, None) if "PUT" in name else (200, [statement["id"]])), (
            name
        )
        receiver.post_statements(statement)
    assert receiver.get_statement_counts() == (len(WIRE_FORMATS), 0)


def test_response_version_matches_request_version(receiver):
    for requested_version, expected_version in (("1.0.0", "1.0.3"), ("1.0.3", "1.0.3"), ("2.0.0", "2.0.0")):
        headers = build_basic_auth_header(receiver.credentials) | {"X-Experience-API-Version": requested_version}
        assert (
            receiver.send_xapi_request(json=[], headers=headers).headers["X-Experience-API-Version"] == expected_version
        )


def test_tincan_client_is_compatible(lms, app):
    def build_tincan_statement(raw, **overrides):
        return tincan.Statement(
            actor=tincan.Agent(account=tincan.AgentAccount(home_page=LMS_URL, name="6")),
            verb=tincan.Verb(id="http://adlnet.gov/expapi/verbs/completed"),
            object=tincan.Activity(id=f"{LMS_URL}/quiz/{raw}"),
            result=tincan.Result(score=tincan.Score(raw=raw, min=0, max=4)),
            context=tincan.Context(context_activities={"parent": [tincan.Activity(id=COURSE_IRI)]}),
            **overrides,
        )

    key, secret = lms.credentials.split(":")
    with serve_wsgi_app(app) as base_url:
        lrs = tincan.RemoteLRS(version="1.0.3", endpoint=f"{base_url}/xapi/", username=key, password=secret)
        responses = [
            lrs.save_statement(build_tincan_statement(1)),
            lrs.save_statement(build_tincan_statement(2, id=uuid.uuid4())),
        ]
        responses.append(lrs.save_statements([build_tincan_statement(3), build_tincan_statement(4)]))
    assert [response.success for response in responses] == [True] * 3
    assert len({statement.id for statement in responses[2].content}) == 2
    assert [percent for _, _, percent in compute_percent_scores(lms.export_datasets())] == [25, 50, 75, 100]


def test_multipart_body_with_non_ascii_text_and_a_large_attachment(receiver):
    statement = build_statement(id="é")  # an invalid id is echoed in the response
    first_part = f"--b\r\nContent-Type: application/json\r\n\r\n{json.dumps(statement, ensure_ascii=False)}\r\n"
    body = first_part.encode() + b"--b\r\n\r\n" + b"\xff\n" * 2**21 + b"\r\n--b--"
    assert receiver.send_xapi_request(data=body, content_type="multipart/mixed; boundary=b").json == ["é"]


def test_multipart_body_without_a_matching_boundary_returns_400(receiver):
    body = build_multipart_body(build_statement(), "b")
    for parameters in ("", "; boundary=other", "; boundary*0=a; boundary*=b"):
        response = receiver.send_xapi_request(data=body, content_type=f"multipart/mixed{parameters}")
        assert (response.status_code, "multipart" in response.json["error"]) == (400, True), parameters
