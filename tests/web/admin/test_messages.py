"""The console links to its pages where the command line names a command."""

import ast
import re
from html import unescape

import pytest
from bs4 import BeautifulSoup

from forewarn.web.admin import site_log
from forewarn.web.admin.messages import PAGE_ENDPOINTS, render_message
from tests.support.console import extract_main_text, parse_html
from tests.support.paths import REPOSITORY_ROOT

PACKAGE_DIRECTORY = REPOSITORY_ROOT / "plugin" / "forewarn"
COMMAND_PATTERN = re.compile(r"\bforewarn [a-z]|(?<![\w-])--[a-z]")
# Path prefixes whose commands are not shown in the console.
COMMAND_LINE_MODULES = (
    "cli/",
    "demo/",
    "services/operations/doctor.py",
    "services/scoring/export.py",
    "services/imports/upload.py",  # the upload preview has a field for each missing option
    "services/privacy/lookup.py",  # the student search lists ambiguous matches
    "web/api/",  # responses to senders
    "services/lti/authorization.py",  # responses to launches
    "integrations/lti/oidc.py",
)
# No page can repair a file on the server, or import a file that exceeds the console's limits.
SERVER_ONLY_PATTERN = re.compile(
    r"forewarn (prior fit|student reset-ledger|import log|(groups )?import[^.]* on the server)"
)


def list_string_literals(path):
    """Yield each string literal except docstrings, with X for the values that an f-string interpolates."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            skipped.update(node.values)
            yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield node.value


def render_as_text(message):
    for hint, replacement in site_log._ERROR_REPLACEMENTS.items():
        message = message.replace(hint.replace("Course total", "X"), replacement).replace(hint, replacement)
    text = unescape(re.sub(r"<[^>]+>", "", render_message(message)))
    return SERVER_ONLY_PATTERN.sub("", text)


def test_no_message_in_the_source_renders_a_command(app):
    paths = {str(path.relative_to(PACKAGE_DIRECTORY)): path for path in PACKAGE_DIRECTORY.rglob("*.py")}
    messages = [
        (name, text)
        for name, path in paths.items()
        if not name.startswith((*COMMAND_LINE_MODULES, "web/admin/messages.py"))
        for text in list_string_literals(path)
        if COMMAND_PATTERN.search(text)
    ]
    assert len(messages) > 20
    with app.test_request_context():
        assert not [(name, text) for name, text in messages if COMMAND_PATTERN.search(render_as_text(text))]


def test_only_the_sign_in_page_names_a_command():
    templates = (REPOSITORY_ROOT / "templates" / "admin").rglob("*.html")
    texts = {path.name: SERVER_ONLY_PATTERN.sub("", path.read_text()) for path in templates}
    assert [name for name, text in texts.items() if COMMAND_PATTERN.search(text)] == ["sign_in.html"]


def test_every_linked_page_exists(app):
    assert {f"admin.{endpoint}" for endpoint in PAGE_ENDPOINTS.values()} <= app.view_functions.keys()


def test_service_error_links_to_the_page_that_resolves_it(console):
    page = console.post("/admin/feeds/remove", name="missing")
    assert "No feed is called 'missing': Feeds shows the names." in extract_main_text(page)
    assert parse_html(page).select_one(".notice a")["href"] == "/admin/feeds/"


@pytest.mark.parametrize("text", ["[Feeds]", '<a href="https://lms.example">Feeds</a>', "`<b>`"])
def test_user_text_in_a_message_creates_no_link(app, text):
    with app.test_request_context():
        html = BeautifulSoup(
            render_message(f"There is no course {text}: `forewarn status` lists the keys."), "html.parser"
        )
    assert [link["href"] for link in html.select("a, b")] == ["/admin/courses"]
