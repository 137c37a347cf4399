"""A batch gives the same result with the subprocess as without it, whatever happens to the subprocess."""

import json
import os
import signal
from contextlib import closing
from datetime import UTC, datetime

import psutil
import pytest
import requests

from forewarn.db.statements.sources import Source
from forewarn.integrations.xapi.mappings import MappingRule, Mappings
from forewarn.integrations.xapi.request_parser import InvalidBodyError, decode_statements
from forewarn.services.statements import parallel_preparation, preparation
from forewarn.services.statements.parallel_preparation import MIN_BATCH_SIZE, ParallelPreparer
from forewarn.services.statements.preparation import StatementPreparer
from tests.support.courses import LMS_URL
from tests.support.serve import run_forewarn_server
from tests.support.servers import wait_until
from tests.support.statements import (
    VIEWED,
    build_account,
    build_basic_auth_header,
    build_context,
    build_score_result,
    build_statement,
    build_voiding_statement,
)

MAPPINGS = Mappings(rules=(MappingRule(verb=VIEWED, action="READ"),))
SOURCE, NOW = Source(1, "lms", (LMS_URL,), has_credentials=True), datetime(2027, 2, 3, tzinfo=UTC)


def build_documents():
    """Each half has statements that are stored, voided and set aside."""
    return [
        document
        for _ in range(MIN_BATCH_SIZE // 5)
        for document in (
            build_statement(),
            build_statement("completed", result=build_score_result(15, 20), id=None),
            build_statement(context=build_context(instructor=build_account("teacher"))),
            build_statement(target="https://elsewhere.example/page"),
            build_voiding_statement(build_statement()),
            {"not": "a statement"},
        )
    ]


def prepare_documents(preparer, documents):
    return preparer.prepare_batch(SOURCE, decode_statements(json.dumps(documents).encode()), NOW)


def measure_local_fraction(preparer):
    """Returns the fraction of a batch that this process prepared, after comparing the result."""
    documents, local_documents, validate = build_documents(), [], preparation._validate_document
    expected = prepare_documents(StatementPreparer(MAPPINGS), documents)
    assert expected.accepted
    assert expected.rejected
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preparation, "_validate_document", lambda *args: local_documents.append(args) or validate(*args))
        assert prepare_documents(preparer, documents) == expected
    return len(local_documents) / len(documents)


def list_workers(parent):
    return [child for child in parent.children(recursive=True) if parallel_preparation.__name__ in read_command(child)]


def read_command(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


@pytest.fixture
def preparer(monkeypatch):
    monkeypatch.setattr(parallel_preparation, "TIMEOUT_SECONDS", 60)
    with closing(ParallelPreparer(MAPPINGS)) as preparer:
        wait_until(lambda: measure_local_fraction(preparer) == 0.5)
        yield preparer


@pytest.mark.parametrize("index", [0, -1])
def test_an_invalid_half_raises_and_leaves_no_reply_for_the_next_batch(preparer, index):
    texts = [json.dumps(document).encode() for document in build_documents()]
    documents = decode_statements(b"[" + b",".join(texts) + b"]")
    documents.texts[index] = b"{"
    with pytest.raises(InvalidBodyError, match="not JSON"):
        preparer.prepare_batch(SOURCE, documents, NOW)
    assert measure_local_fraction(preparer) == 0.5


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_stalled_subprocess_loses_nothing_and_restarts_after_a_delay(preparer, caplog, signal_number):
    (worker,) = list_workers(psutil.Process())
    preparer._worker._socket.settimeout(0.2)
    worker.send_signal(signal_number)
    assert measure_local_fraction(preparer) >= 1
    assert "The subprocess for statements failed" in caplog.text
    assert measure_local_fraction(preparer) == 1
    assert list_workers(psutil.Process()) == []
    preparer._next_start_time -= parallel_preparation.RESTART_DELAY_SECONDS
    wait_until(lambda: measure_local_fraction(preparer) == 0.5)


def test_the_server_stores_every_batch_and_its_subprocess_exits_with_it(lms, tmp_path):
    batches = []
    with run_forewarn_server(tmp_path, FOREWARN_WEB_WORKERS="1", PYTHON_CPU_COUNT="2") as server:

        def post_batch():
            batches.append([build_statement() for _ in range(MIN_BATCH_SIZE)])
            headers = build_basic_auth_header(lms.credentials)
            response = requests.post(f"{server.url}/xapi/statements", json=batches[-1], headers=headers, timeout=100)
            assert response.json() == [statement["id"] for statement in batches[-1]]

        post_batch()
        (worker,) = wait_until(lambda: list_workers(psutil.Process(server.process.pid)))
        for _ in range(40):
            post_batch()
        os.killpg(server.process.pid, signal.SIGKILL)
        wait_until(lambda: not read_command(worker))
    assert "Traceback" not in server.log
    assert lms.get_statement_counts() == (MIN_BATCH_SIZE * len(batches), 0)
