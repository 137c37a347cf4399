import pytest

from tests.support.advising import AdvisingScenario


@pytest.fixture
def advising(app):
    return AdvisingScenario(app)
