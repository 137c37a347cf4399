"""Drives an installation through the command line and HTTP, without importing Forewarn's modules."""

import json
import os
import secrets
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import warnings
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jwt
import psycopg
import requests
from bs4 import BeautifulSoup
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import rsa
from flask import Flask, request
from werkzeug.serving import make_server

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "'typing.ByteString'", DeprecationWarning)  # Imported by aiosmtpd.
    from aiosmtpd.controller import Controller

TIMEOUT_SECONDS = 120
LTI_CLAIM_PREFIX = "https://purl.imsglobal.org/spec/lti/claim/"
GRADE_ITEM = {"id": 3, "itemname": "Midterm", "itemtype": "manual", "graderaw": 41.5, "grademin": 0, "grademax": 50}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(predicate, description):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, f"Timed out after {TIMEOUT_SECONDS} s waiting for {description}"
        time.sleep(0.2)


def parse_html(response):
    assert response.status_code == 200, response.text
    return BeautifulSoup(response.text, "html.parser")


def get_page_text(session, url):
    return " ".join(parse_html(session.get(url)).get_text(" ").split())


def create_http_session():
    session = requests.Session()
    session.trust_env = False
    return session


@dataclass
class Installation:
    """A data directory and its database: PostgreSQL at `database_url`, or SQLite if that is empty."""

    data_directory: Path
    proxy_url: str
    database_url: str = ""

    def build_environment(self, **overrides):
        """Returns changes to `os.environ`, in which None unsets a variable."""
        inherited = [name for name in os.environ if name.startswith("FOREWARN_") or name.lower().endswith("_proxy")]
        return dict.fromkeys(inherited) | {
            "FOREWARN_HOME": str(self.data_directory),
            "FOREWARN_DATABASE_URL": self.database_url,
            "FOREWARN_NIGHTLY_WORKERS": "1",
            "http_proxy": self.proxy_url,
            "https_proxy": self.proxy_url,
            **overrides,
        }

    def run_command(self, *arguments, **environment):
        """Runs `forewarn` in this process, asserts exit code 0, and returns standard output."""
        command = entry_points(group="console_scripts")["forewarn"].load()
        runner = CliRunner(env=self.build_environment(**environment))
        result = runner.invoke(command, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def count_rows(self, table_name):
        if self.database_url:
            connection = psycopg.connect(self.database_url)
        else:
            connection = sqlite3.connect(self.data_directory / "forewarn.sqlite3")
        with closing(connection):
            return connection.execute(f'SELECT count(*) FROM "{table_name}"').fetchone()[0]

    @contextmanager
    def run_server(self, **overrides):
        """Runs `forewarn serve`, with its scheduler, in a subprocess. Yields the base URL."""
        port = find_free_port()
        base_url = f"http://127.0.0.1:{port}"
        changes = self.build_environment(FOREWARN_PUBLIC_URL=base_url, FOREWARN_WEB_WORKERS="1", **overrides)
        environment = {name: value for name, value in (os.environ | changes).items() if value is not None}
        command = [sys.executable, "-m", "forewarn", "serve", "--port", str(port)]
        with subprocess.Popen(command, env=environment, start_new_session=True) as process:

            def is_healthy():
                assert process.poll() is None, f"forewarn serve exited with code {process.returncode}"
                with suppress(requests.ConnectionError), create_http_session() as session:
                    return session.get(f"{base_url}/healthz", timeout=TIMEOUT_SECONDS).ok

            try:
                wait_until(is_healthy, "GET /healthz to return 200")
                yield base_url
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


class MockServices:
    """An SMTP server, and the Moodle site and LRS whose URL is stored in the fixture.

    The stored URL has a fixed port. The HTTP mock listens on a free port instead, and receives the requests as the
    installation's proxy, so tests run in parallel and never connect to the stored port.
    """

    def __init__(self, inputs):
        self.inputs = inputs
        self.lrs_credentials, self.gradebook_tokens, self.mail_envelopes = [], [], []
        self.private_key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        self.app = Flask(__name__)
        self.app.get("/xapi/statements")(self._get_statements)
        self.app.post("/webservice/rest/server.php")(self._get_grades)
        self.app.get("/mod/lti/certs.php")(self._get_key_set)
        self.app.post("/mod/lti/token.php")(self._issue_access_token)
        self.app.get("/mod/lti/services.php/CourseSection/3/bindings/1/memberships")(self._get_members)

    def __enter__(self):
        with ExitStack() as stack:
            http_server = make_server("127.0.0.1", 0, self.app, threaded=True)
            stack.callback(http_server.server_close)
            threading.Thread(target=http_server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(http_server.shutdown)
            smtp_server = Controller(self, hostname="127.0.0.1", port=find_free_port(), ready_timeout=TIMEOUT_SECONDS)
            smtp_server.start()
            stack.callback(smtp_server.stop)
            self.proxy_url = f"http://127.0.0.1:{http_server.server_port}"
            self.smtp_url = f"smtp://127.0.0.1:{smtp_server.port}"
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info):
        self._exit_stack.close()

    async def handle_DATA(self, server, session, envelope):  # noqa: N802 (aiosmtpd's hook name)
        self.mail_envelopes.append(envelope)
        return "250 OK"

    def launch_as_instructor(self, session, base_url):
        """Performs an LTI 1.3 launch from context 2, and returns the panel's URL."""
        issuer, client_id = self.inputs["lms_url"], self.inputs["client_id"]
        launch_url = f"{base_url}/lti/launch"
        login = {"iss": issuer, "client_id": client_id, "login_hint": "9001", "target_link_uri": launch_url}
        response = session.post(f"{base_url}/lti/login", login, allow_redirects=False)
        while response.is_redirect and not response.headers["Location"].startswith(issuer):
            response = session.send(response.next, allow_redirects=False)
        assert response.is_redirect, response.text
        query = parse_qs(urlsplit(response.headers["Location"]).query)
        lti_claims = {
            "version": "1.3.0",
            "message_type": "LtiResourceLinkRequest",
            "deployment_id": "1",
            "target_link_uri": launch_url,
            "resource_link": {"id": "2"},
            "context": {"id": "2"},
            "roles": ["http://purl.imsglobal.org/vocab/lis/v2/membership#Instructor"],
            "tool_platform": {"guid": self.inputs["institution"], "product_family_code": "moodle"},
        }
        now = int(time.time())
        claims = {"iss": issuer, "aud": client_id, "sub": "9001", "nonce": query["nonce"][0]}
        claims |= {"iat": now, "exp": now + TIMEOUT_SECONDS, "name": "Sample Instructor"}
        claims |= {LTI_CLAIM_PREFIX + name: value for name, value in lti_claims.items()}
        signing_key = jwt.PyJWK(jwt.algorithms.RSAAlgorithm.to_jwk(self.private_key, as_dict=True), "RS256")
        id_token = jwt.encode(claims, signing_key, "RS256", {"kid": "mock"})
        response = session.post(launch_url, {"id_token": id_token, "state": query["state"][0]})
        assert response.status_code == 200, response.text
        return response.url

    def _get_statements(self):
        self.lrs_credentials.append(dict(request.authorization.parameters))
        return {"statements": [], "more": ""}

    def _get_grades(self):
        self.gradebook_tokens.append(request.form["wstoken"])
        if request.form["wsfunction"] == "gradereport_user_get_grade_items":
            return {"usergrades": [{"userid": 6, "userfullname": "Noah Novak", "gradeitems": [GRADE_ITEM]}]}
        # Moodle sends "exception" as the first key, and Flask would sort the keys of a dictionary.
        return json.dumps({"exception": "moodle_exception", "errorcode": "accessexception", "message": "Access denied"})

    def _get_key_set(self):
        public_key = jwt.algorithms.RSAAlgorithm.to_jwk(self.private_key.public_key(), as_dict=True)
        return {"keys": [public_key | {"kid": "mock", "alg": "RS256", "use": "sig"}]}

    def _issue_access_token(self):
        return {"access_token": secrets.token_hex(), "token_type": "Bearer", "expires_in": 3600}

    def _get_members(self):
        member = {"status": "Active", "user_id": "30", "name": "Simulated Student", "roles": ["Learner"]}
        return {"context": {"id": "3"}, "members": [member]}
