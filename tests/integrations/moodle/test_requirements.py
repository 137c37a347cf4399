"""The list of required functions and capabilities agrees with the source, the documentation and the role preset."""

import csv
import re
from xml.etree import ElementTree

import pytest

from forewarn.common.http import HttpSession
from forewarn.integrations.canvas.checks import PERMISSIONS
from forewarn.integrations.moodle.checks import check_token
from forewarn.integrations.moodle.requirements import CAPABILITIES, FUNCTIONS, build_role_preset, build_user_csv
from tests.support.grade_services import TOKEN
from tests.support.lms_api import ApiDriver, serve_api
from tests.support.paths import REPOSITORY_ROOT

FUNCTION_PATTERN = r"((?:core|mod|tool|gradereport)_[a-z0-9]+_\w+)"
FUNCTION_NAMES = {function.name for function in FUNCTIONS}
CAPABILITY_NAMES = {capability.name for capability in CAPABILITIES}


def read_client_source():
    paths = (REPOSITORY_ROOT / "plugin/forewarn/integrations/moodle").glob("*.py")
    return "".join(path.read_text() for path in paths if path.name != "requirements.py")


def test_the_list_has_exactly_the_functions_that_the_source_calls():
    assert set(re.findall(f'"{FUNCTION_PATTERN}"', read_client_source())) == FUNCTION_NAMES


def test_the_list_has_every_capability_that_a_message_names():
    assert set(re.findall(r"\b(?:moodle|mod|report)/\w+:\w+", read_client_source())) <= CAPABILITY_NAMES


def test_the_documentation_has_the_same_lists():
    moodle, canvas = ((REPOSITORY_ROOT / "docs" / name).read_text() for name in ("moodle.md", "canvas.md"))
    assert set(re.findall(f"`{FUNCTION_PATTERN}`", moodle)) == FUNCTION_NAMES
    assert set(re.findall(r"`(\w+/\w+:\w+)`", moodle)) <= CAPABILITY_NAMES
    assert [permission.name for permission in PERMISSIONS if permission.purpose not in canvas] == []


def test_the_imported_user_has_the_imported_role():
    role, (user,) = ElementTree.fromstring(build_role_preset()), csv.DictReader(build_user_csv().splitlines())
    assert {element.text for element in role.iterfind("permissions/allow")} == CAPABILITY_NAMES
    assert (user["sysrole1"], role.findtext("contextlevels/level")) == (role.findtext("shortname"), "system")


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ((4, 5), ["mod_quiz_get_user_attempts"]),
        ((5, 1), ["mod_quiz_get_user_quiz_attempts"]),
        ((5, 3), ["mod_assign_get_overrides", "mod_quiz_get_user_quiz_attempts"]),
    ],
)
def test_the_check_requires_only_the_functions_of_that_version(version, expected):
    versioned = {"mod_assign_get_overrides", "mod_quiz_get_user_attempts", "mod_quiz_get_user_quiz_attempts"}
    with serve_api(ApiDriver("moodle", [])) as driver, HttpSession(10) as session:
        driver.lms.offers_batches = True
        driver.lms.moodle_version, driver.lms.allowed_functions = version, FUNCTION_NAMES - versioned
        assert [row.name for row in check_token(session, driver.lms.url, TOKEN).missing] == expected
