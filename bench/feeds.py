"""Importing statements from a file and from an LRS on loopback, and reprocessing them."""

import logging
import os

from flask import Flask, request

from bench.measuring import compare_sizes, measure_forewarn, run_forewarn
from bench.moodle_site import generate_statements
from tests.support.servers import serve_wsgi_app


def create_lrs_app(documents):
    """A minimal LRS. The tests' LRS sorts all its rows for each page, which would dominate the timing."""
    app = Flask(__name__)

    @app.get("/xapi/statements")
    def get_page():
        offset, limit = request.args.get("from", 0, int), request.args.get("limit", type=int)
        more = f"/xapi/statements?limit={limit}&from={offset + limit}" if offset + limit < len(documents) else ""
        body = f'{{"statements": [{",".join(documents[offset : offset + limit])}], "more": "{more}"}}'
        return body, {"X-Experience-API-Consistent-Through": "2100-01-01T00:00:00Z"}

    return app


def measure_rows(directory, statement_count):
    documents = list(generate_statements(5, 100, statement_count))
    (jsonl_file := directory / "statements.jsonl").write_text("\n".join(documents))
    (array_file := directory / "statements.json").write_text(f"[{','.join(documents)}]")
    yield "`import statements`, JSON Lines", measure_forewarn("import", "statements", jsonl_file, "--source", "file")
    yield "The same again, as a JSON array", measure_forewarn("import", "statements", array_file, "--source", "file")
    yield "`source reread`", measure_forewarn("source", "reread")
    os.environ["FOREWARN_HOME"] = str(directory / "pulled")
    with serve_wsgi_app(create_lrs_app(documents)) as url:
        run_forewarn("feed", "add-lrs", "lrs", f"{url}/xapi", "--user", "bench", "--password", "bench")
        yield "`feed pull`, into an empty database", measure_forewarn("feed", "pull", "lrs")


def run_benchmark(directory):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    compare_sizes(directory, measure_rows, 5_000, "statements")
