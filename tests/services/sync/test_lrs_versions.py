from flask import Flask, request

from tests.support.servers import serve_wsgi_app
from tests.support.statements import build_statement


def test_a_pull_from_an_lrs_that_implements_only_xapi_2(lms):
    app, versions = Flask(__name__), []

    @app.get("/xapi/statements")
    def serve_statements():
        versions.append(request.headers["X-Experience-API-Version"])
        if versions[-1] != "2.0.0":
            return {"error": "Unsupported version"}, 400
        more_url = "" if "page" in request.args else "/xapi/statements?page=2"
        return {
            "statements": [build_statement(id=None, target=f"https://lms.example/{bool(more_url)}")],
            "more": more_url,
        }

    with serve_wsgi_app(app) as url:
        lms.forewarn("feed", "add-lrs", "store", f"{url}/xapi", "--user", "reader", "--password", "secret")
        versions.clear()
        lms.forewarn("feed", "pull", "store")
    assert versions[:3] == ["1.0.3", "2.0.0", "2.0.0"]
    assert lms.get_statement_counts() == (2, 0)
