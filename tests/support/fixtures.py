"""Component fixtures. tests/conftest.py registers them for every test."""

import pytest

from forewarn.integrations.lti import jwks, keys
from forewarn.studies.task import boosting
from tests.support.console import ConsoleClient
from tests.support.gradebooks import ImportDriver
from tests.support.lms import ASSISTANT, STUDENT, TEACHER, get_cached_key, run_lms
from tests.support.panel import CourseDriver, MailServer
from tests.support.privacy import PrivacyScenario
from tests.support.servers import find_free_port
from tests.support.statements import XapiDriver


@pytest.fixture
def receiver(client, forewarn, tmp_path):
    return XapiDriver(client, forewarn, tmp_path)


@pytest.fixture
def lms(receiver):
    """`receiver` with course stat101 and learners 6 and 7 imported."""
    receiver.add_course()
    return receiver


@pytest.fixture(autouse=True)
def cached_keys(monkeypatch):
    names = iter(range(100))
    monkeypatch.setattr(keys, "generate_key_pair", lambda: get_cached_key(f"tool {next(names)}"))
    monkeypatch.setattr(jwks, "_jwks_cache", {})


def run_lms_with_course(app, kind):
    with run_lms(app, kind) as site:
        site.add_course("2", [TEACHER, ASSISTANT, STUDENT])
        yield site


@pytest.fixture
def moodle(app):
    yield from run_lms_with_course(app, "moodle")


@pytest.fixture
def canvas(app):
    yield from run_lms_with_course(app, "canvas")


@pytest.fixture(params=["moodle", "canvas"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def course(forewarn, tmp_path):
    return ImportDriver(forewarn, tmp_path)


@pytest.fixture
def room(app):
    return CourseDriver(app)


@pytest.fixture
def smtp(isolated_home, monkeypatch):
    """Request this fixture before `room`, which loads the settings."""
    server = MailServer()
    monkeypatch.setenv("FOREWARN_SMTP_URL", server.url)
    monkeypatch.setenv("FOREWARN_MAIL_FROM", "Forewarn <forewarn@uni.example>")
    return server


@pytest.fixture
def campus(app, forewarn, tmp_path):
    return PrivacyScenario(app, forewarn, tmp_path)


@pytest.fixture
def console(app):
    return ConsoleClient(app)


@pytest.fixture
def port(monkeypatch):
    port = find_free_port()
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", f"http://127.0.0.1:{port}")
    return port


@pytest.fixture
def small_grid(monkeypatch):
    """Shrink the hyperparameter grid, because tuning dominates the task study's run time."""
    monkeypatch.setattr(boosting, "TREE_DEPTHS", (3,))
    monkeypatch.setattr(boosting, "LEARNING_RATES", (0.1,))
    monkeypatch.setattr(boosting, "TREE_COUNTS", (5, 10))
