import json
import random
from concurrent.futures import ThreadPoolExecutor

import requests

from tests.support.serve import run_forewarn_server
from tests.support.statements import PAGE_IRI, build_account, build_basic_auth_header, build_statement
from tests.web.api.xapi.test_endpoint import build_multipart_body


def iter_chunks(body):
    return (body[start : start + 999] for start in range(0, len(body), 999))


def test_chunked_and_concurrent_posts_survive_a_server_kill(lms, tmp_path):
    shared_statements = [
        build_statement(target=f"{PAGE_IRI}{n % 40}", actor=build_account(str(n % 30))) for n in range(300)
    ]
    chunked_statements = [build_statement() for _ in range(50)]

    with run_forewarn_server(tmp_path, FOREWARN_MAX_BODY_MEGABYTES="1") as server:

        def post_body(data, content_type="application/json"):
            headers = build_basic_auth_header(lms.credentials) | {"Content-Type": content_type}
            return requests.post(f"{server.url}/xapi/statements", data, headers=headers, timeout=100)

        def post_shuffled(seed):
            shuffled = random.Random(seed).sample(shared_statements, len(shared_statements))
            return [
                id_ for start in range(0, 300, 25) for id_ in post_body(json.dumps(shuffled[start : start + 25])).json()
            ]

        response = post_body(
            iter_chunks(build_multipart_body(chunked_statements, "b0")), "multipart/mixed; boundary=b0"
        )
        assert response.request.headers["Transfer-Encoding"] == "chunked"
        assert response.json() == [statement["id"] for statement in chunked_statements]
        assert post_body(iter_chunks(b"[]".ljust(2**20))).status_code == 200
        assert post_body(iter_chunks(b"[]".ljust(2**20 + 1))).status_code == 413
        assert post_body(b"[]".ljust(2**20 + 2)).status_code == 413
        with ThreadPoolExecutor(6) as pool:
            for ids in pool.map(post_shuffled, range(6)):
                assert sorted(ids) == sorted(statement["id"] for statement in shared_statements)
        server.kill()

    assert lms.get_statement_counts() == (350, 0)
    assert len(lms.export_event_rows("learner")) == 50 + 20
