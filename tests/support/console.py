"""An HTTP client for the admin console, and helpers that parse its pages."""

import json
import tomllib
from datetime import UTC, datetime, timedelta

from bs4 import BeautifulSoup

from forewarn.services.admin_accounts import add_admin

PASSWORD = "plums under the bridge"


def parse_html(response):
    return BeautifulSoup(response.text, "html.parser")


def extract_main_text(response):
    """Return the text of <main> with whitespace collapsed."""
    return " ".join(parse_html(response).main.get_text(" ").split())


def extract_form_data(form):
    """Return the field values that a browser would submit for the unmodified `form`."""
    form_data = {}
    for field in form.select("input[name], select[name], textarea[name]"):
        if field.name == "select":
            value = (field.select_one("option[selected]") or field.option)["value"]
        elif field.name == "textarea":
            value = field.text.strip()
        elif field.get("type") == "file" or (
            field.get("type") in ("checkbox", "radio") and "checked" not in field.attrs
        ):
            continue
        else:
            value = field.get("value", "")
        form_data.setdefault(field["name"], []).append(value)
    return form_data


def submit_form(client, path, button, /, **changes):
    """Submit the form whose button label starts with `button`, and follow redirects.

    `path` is a URL or a fetched response. A None in `changes` omits the field, like an unchecked checkbox.
    """
    page = client.get(path) if isinstance(path, str) else path
    matches = [
        element for element in parse_html(page).select("button") if " ".join(element.text.split()).startswith(button)
    ]
    assert matches, f"no button {button!r} in: {extract_main_text(page)}"
    submitter = matches[0]
    form = submitter.find_parent("form")
    data = (
        extract_form_data(form)
        | ({submitter["name"]: submitter.get("value", "")} if submitter.get("name") else {})
        | changes
    )
    action_url = submitter.get("formaction") or form.get("action") or page.request.url
    form_data = {name: value for name, value in data.items() if value is not None}
    return client.post(action_url, data=form_data, follow_redirects=True)


class ConsoleClient:
    def __init__(self, app, name="ada@example.edu"):
        self.client = app.test_client()
        token = add_admin(app.extensions["forewarn"].database, name)
        page = self.submit_form(f"/admin/welcome/{token}", "Save", password=PASSWORD, again=PASSWORD)
        self.csrf = parse_html(page).select_one("[name=csrf]")["value"]

    def get(self, path):
        return self.client.get(path, follow_redirects=True)

    def get_page_text(self, path):
        page = self.get(path)
        assert page.status_code == 200, page.text
        return extract_main_text(page)

    def get_course_url(self, key):
        """Return the console URL of the course with `key`."""
        return parse_html(self.get(f"/admin/courses?q={key}")).select_one("tbody a")["href"]

    def post(self, path, /, **fields):
        return self.client.post(path, data={"csrf": self.csrf, **fields}, follow_redirects=True)

    def submit_form(self, path, button, /, **changes):
        return submit_form(self.client, path, button, **changes)


TODAY = datetime.now(UTC).date()
RUNNING_COURSE_SETTINGS = {
    "start": str(TODAY - timedelta(days=30)),
    "end": str(TODAY + timedelta(days=60)),
    "timezone": "UTC",
}


def format_days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def read_course_settings(forewarn, key="stat101"):
    """Return the output of `forewarn course show` as a dict, with dates as strings."""
    return json.loads(json.dumps(tomllib.loads(forewarn("course", "show", key).stdout), default=str))


def extract_table_rows(response):
    """Return the text of each table body row with whitespace collapsed."""
    return [" ".join(row.get_text(" ").split()) for row in parse_html(response).select("tbody tr")]
