import os
import shutil
import uuid

import hypothesis
import pytest
from click.testing import CliRunner
from flask.testing import FlaskClient
from playwright.sync_api import sync_playwright

from forewarn.cli.main import main
from forewarn.db.database import Database
from forewarn.settings import Settings, load_settings
from forewarn.web.app import create_app
from tests.support.postgres import PostgresServer, find_postgres_bin_directory

pytest_plugins = ["tests.support.fixtures"]

hypothesis.settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def skip_missing_program(program):
    message = f"{program} is not installed"
    (pytest.fail if os.environ.get("FOREWARN_TEST_NO_SKIPS") else pytest.skip)(message)


@pytest.fixture(autouse=True)
def isolated_home(tmp_path, monkeypatch):
    """Isolate each test from the user's FOREWARN_* variables and data directory."""
    for name in os.environ:
        if name.startswith("FOREWARN_") and not name.startswith("FOREWARN_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FOREWARN_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def postgres(empty_home):
    if not find_postgres_bin_directory():
        skip_missing_program("The PostgreSQL server")
    server = PostgresServer()
    server.execute("CREATE DATABASE migrated")
    Database(Settings(home=empty_home, database_url=server.get_database_url("migrated"))).close()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def empty_home(tmp_path_factory):
    """A migrated home directory to copy, which is much faster than migrating for each test."""
    home = tmp_path_factory.mktemp("empty") / "home"
    Database(Settings(home=home)).close()
    return home


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request, monkeypatch, isolated_home, empty_home, tmp_path):
    """Configure the environment with an empty database, parametrized over both backends."""
    if request.param == "sqlite":
        shutil.copytree(empty_home, tmp_path / "home")
        yield request.param
        return
    server, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
    server.execute(f"CREATE DATABASE {name} TEMPLATE migrated")
    monkeypatch.setenv("FOREWARN_DATABASE_URL", server.get_database_url(name))
    yield request.param
    server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def settings(backend):
    return load_settings()


@pytest.fixture
def database(settings):
    database = Database(settings)
    yield database
    database.close()


class ClosingClient(FlaskClient):
    """Closes the temporary file in which Werkzeug buffers a large request body."""

    def open(self, *arguments, **options):
        response = super().open(*arguments, **options)
        for exchange in (*response.history, response):
            exchange.request.input_stream.close()
        return response


@pytest.fixture
def app(settings):
    app = create_app(settings)
    app.test_client_class = ClosingClient
    app.testing = True
    yield app
    app.extensions["audit"].close()
    app.extensions["forewarn"].database.close()


@pytest.fixture
def client(app):
    return app.test_client()


@pytest.fixture
def forewarn(backend):
    """Return a CLI runner that asserts exit code 0, or a nonzero exit code if `fails` is true."""

    def invoke_cli(*arguments, fails=False):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result

    return invoke_cli


@pytest.fixture(scope="session")
def browser():
    """Chromium, with third-party cookies blocked."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        skip_missing_program("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--test-third-party-cookie-phaseout"])
