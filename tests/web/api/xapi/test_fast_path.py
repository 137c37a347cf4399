"""POST /xapi/statements bypasses Flask, and must answer as the same request with a trailing slash does."""

import pytest

from tests.support.lms import sqlite_only
from tests.support.statements import build_basic_auth_header, build_statement

pytestmark = sqlite_only


@pytest.mark.parametrize("options", [{"json": build_statement()}, {"data": "{"}, {"json": [], "headers": {}}])
def test_both_paths_give_the_same_response(receiver, options):
    headers = build_basic_auth_header(receiver.credentials) | {"X-Experience-API-Version": "2.0.0"}
    fast, routed = (
        receiver.send_xapi_request(path=path, **{"headers": headers} | options)
        for path in ("/xapi/statements", "/xapi/statements/")
    )
    assert (fast.status, fast.data, dict(fast.headers)) == (routed.status, routed.data, dict(routed.headers))
