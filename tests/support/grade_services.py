"""Fakes of Moodle's web service and Canvas's REST API."""

import json

from flask import Flask, jsonify, request

from tests.support.gradebooks import SAMPLES_DIRECTORY

TOKEN = "0123456789abcdef"
GRADE_ITEMS_FUNCTION = "gradereport_user_get_grade_items"


class FakeMoodle:
    """Serves `responses_by_function`. Other functions get an error body with HTTP 200, as in Moodle."""

    def __init__(self):
        self.responses_by_function = {
            GRADE_ITEMS_FUNCTION: json.loads((SAMPLES_DIRECTORY / "grades-web-service.json").read_text())
        }
        self.calls = []
        self.app = Flask(__name__)
        self.app.post("/webservice/rest/server.php")(self._dispatch_function)

    def get_grade_item(self, user, name):
        grades = next(
            entry for entry in self.responses_by_function[GRADE_ITEMS_FUNCTION]["usergrades"] if entry["userid"] == user
        )
        return next(item for item in grades["gradeitems"] if item["itemname"] == name)

    def _dispatch_function(self):
        self.calls.append(function := request.form["wsfunction"])
        code = "invalidtoken" if request.form["wstoken"] != TOKEN else "accessexception"
        error_body = {"exception": "moodle_exception", "errorcode": code, "message": "No"}
        return json.dumps(
            error_body if code == "invalidtoken" else self.responses_by_function.get(function, error_body)
        )


class FakeCanvas:
    """Serves each collection in `lists` for course 5, with a page size of 2."""

    def __init__(self, **lists):
        self.lists, self.next_link, self.failing_page, self.requests = lists, None, None, 0
        self.app = Flask(__name__)
        self.app.get("/api/v1/courses/5/<path:name>")(self._serve_page)

    def _serve_page(self, name):
        self.requests += 1
        page, rows = int(request.args.get("page", 0)), self.lists[name.removeprefix("students/")]
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return {"errors": [{"message": "Invalid access token."}]}, 401
        if (name, page) == self.failing_page:
            return "403 Forbidden (Rate Limit Exceeded)", 403
        response = jsonify(rows[2 * page : 2 * page + 2])
        if len(rows) > 2 * page + 2:
            next_url = self.next_link or f"{request.base_url}?page={page + 1}"
            response.headers["Link"] = f'<{next_url}>; rel="next"'
        return response
