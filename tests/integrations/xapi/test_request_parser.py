"""Decoding straight into `Statement` gives the same result as decoding to JSON values first."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forewarn.db.statements.sources import Source
from forewarn.integrations.xapi import request_parser
from forewarn.integrations.xapi.mappings import Mappings
from forewarn.integrations.xapi.statement import Statement
from forewarn.services.statements.preparation import StatementPreparer
from tests.support.statements import build_statement
from tests.web.api.xapi.test_any_value import EDGE_CASE_JSON_VALUES, JSON_LOCATIONS, JSON_VALUES, replace_json_value

RECEIVED_AT = datetime(2027, 2, 4, tzinfo=UTC)
NUMBERS = ["6.0", '"6"', '"1e3"', "-0.0", "1E2", "9" * 20, "9" * 400, '"true"', '"null"', "-Infinity"]


def assert_same_result(text):
    preparer, source = StatementPreparer(Mappings()), Source(1, "lms", (), has_credentials=True)
    for body in (text.encode(), f"[{text}]".encode()):
        expected = request_parser.unwrap_statements(request_parser.decode_json(body))
        actual = request_parser.decode_statements(body)
        assert [preparer.prepare(source, document, RECEIVED_AT) for document in actual] == [
            preparer.prepare(source, document, RECEIVED_AT) for document in expected
        ], text


def test_a_valid_statement_is_decoded_directly():
    body = json.dumps([build_statement(), {"actor": 1}]).encode()
    assert list(map(type, request_parser.decode_statements(body))) == [Statement, dict]


def test_edge_case_values_give_the_same_result():
    for text in (*EDGE_CASE_JSON_VALUES, *NUMBERS):
        for location in JSON_LOCATIONS:
            assert_same_result(replace_json_value(location, text))


@given(st.sampled_from(range(len(JSON_LOCATIONS))), JSON_VALUES)
def test_generated_values_give_the_same_result(index, value):
    assert_same_result(replace_json_value(JSON_LOCATIONS[index], json.dumps(value)))


@pytest.mark.parametrize("value", [b'"\xff"', b'"\x01"', rb'"\x"', rb'"\u12"', b"01", b"1.", b"[1,]", b"tru"])
def test_invalid_json_in_an_ignored_field_fails_the_request(value):
    text = json.dumps(build_statement(authority="@")).encode().replace(b'"@"', value)
    for body in (text, b"[" + text + b"]"):
        with pytest.raises(request_parser.InvalidBodyError):
            list(request_parser.decode_statements(body))
