"""A fake LRS that paginates either as xAPI specifies or as Ralph does on MongoDB."""

import hashlib
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from flask import Flask, request

USER, PASSWORD = "reader", "sésame:1"
PAGE_SIZE = 10


class FakeLrs:
    def __init__(self, is_ralph):
        self.is_ralph, self.rows, self.requests = is_ralph, [], []
        self.response_hook = lambda response: response
        self.app = Flask(__name__)
        self.app.get("/xapi/statements")(self._serve_statements)

    def add_statements(self, *statements, age=timedelta()):
        stored = (datetime.now(UTC) - age).isoformat()
        self.rows += [statement | {"stored": stored} for statement in statements]

    def _serve_statements(self):
        self.requests.append(request.args)
        if not request.authorization or request.authorization.parameters != {"username": USER, "password": PASSWORD}:
            return {}, 401
        if request.headers.get("X-Experience-API-Version") != "1.0.3":
            return {}, 400
        return self.response_hook(
            self._build_ralph_page(request.args) if self.is_ralph else self._build_standard_page(request.args)
        )

    def _build_standard_page(self, query):
        since, start = datetime.fromisoformat(query.get("since", "0001-01-01T00:00Z")), int(query.get("from", 0))
        rows = sorted(self.rows, key=lambda row: row["stored"], reverse=query.get("ascending") != "true")
        rows = [row for row in rows if datetime.fromisoformat(row["stored"]) > since][start:]
        next_page = f"/xapi/statements?{urlencode({**query, 'from': start + PAGE_SIZE})}" if rows[PAGE_SIZE:] else ""
        headers = {"X-Experience-API-Consistent-Through": datetime.now(UTC).isoformat()}
        return {"statements": rows[:PAGE_SIZE], "more": next_page}, headers

    def _build_ralph_page(self, query):
        """Ralph filters and sorts by the timestamp string, but its cursor is the epoch second plus an id hash."""
        rows = [
            row
            for row in sorted(self.rows, key=lambda row: (row["timestamp"], _compute_cursor(row)))
            if query.get("since", "") < row["timestamp"] <= query.get("until", "~")
            and _compute_cursor(row) > query.get("search_after", "")
        ][:PAGE_SIZE]
        if len(rows) < PAGE_SIZE:
            return {"statements": rows}
        next_page = urlencode({**query, "pit_id": None, "search_after": _compute_cursor(rows[-1])})
        return {"statements": rows, "more": f"/xapi/statements?{next_page}"}


def _compute_cursor(row):
    second = int(datetime.fromisoformat(row["timestamp"]).timestamp())
    return f"{second:010x}{hashlib.sha256(row['id'].encode()).hexdigest()[:16]}"
