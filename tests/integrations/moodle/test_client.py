"""Missing permissions, and the number of calls."""

import re

import pytest

from forewarn.demo.lms.coursework import Override
from forewarn.errors import ForewarnError
from forewarn.integrations.moodle import work
from forewarn.integrations.moodle.client import BATCH_FUNCTION
from tests.support.lms_api import DAY, DUE, RELEASE_FUNCTIONS, build_students
from tests.support.paths import REPOSITORY_ROOT


def build_error(code):
    return {"exception": "moodle_exception", "errorcode": code}


@pytest.mark.parametrize("code", ["accessexception", "invalidtoken"])
def test_an_expired_token_is_named_as_a_cause(lms, code):
    lms.responses["gradereport_user_get_grade_items"] = build_error(code)
    with pytest.raises(ForewarnError, match=r"has expired.*a new token.*30 days"):
        lms.fetch_gradebook()


@pytest.mark.parametrize(
    ("function", "response", "capability"),
    [
        ("mod_assign_get_user_flags", {"assignments": [], "warnings": [{"warningcode": "1"}]}, "mod/assign:grade"),
        ("mod_assign_get_submissions", {"assignments": [], "warnings": [{"warningcode": "1"}]}, "assign:viewgrades"),
        ("mod_assign_get_assignments", {"courses": [], "warnings": [{"warningcode": "2"}]}, "mod/assign:view "),
        ("mod_assign_get_participant", build_error("nopermissions"), "mod/assign:viewgrades"),
    ],
)
def test_a_missing_capability_is_named_and_makes_nothing_missing(lms, function, response, capability):
    assessment = lms.add_assessment()
    lms.responses[function] = response
    (warning,) = lms.fetch_gradebook().warnings
    assert (capability in warning, "service" in warning, lms.calls[function]) == (True, False, 1)
    assert set(lms.fetch_column(assessment, "lms_status")) == {"unverified"}


def test_a_token_from_release_0_1_0_names_the_new_functions_and_claims_nothing_unknown(lms):
    assignment, _ = lms.add_assessment(), lms.add_assessment("quiz")
    lms.submit(assignment, 1, 70, submitted_at=DUE + DAY)
    lms.submit(assignment, 2, submitted_at=DUE + DAY)
    lms.fetch_gradebook()
    new_functions = lms.calls.keys() - RELEASE_FUNCTIONS - {"mod_assign_get_overrides"}  # which Moodle 5.1 lacks
    new_functions.remove(BATCH_FUNCTION)  # without it, a pull is only slower
    lms.lms.allowed_functions = RELEASE_FUNCTIONS
    gradebook = lms.fetch_gradebook()
    assert set(re.findall(r"\b(?:core|mod)_\w+", gradebook.warnings[0])) == new_functions
    assert {entry.lms_status for entry in gradebook.entries} == {"unverified"}
    assert gradebook.entries[0].score == 70


def test_the_documentation_lists_every_function():
    source = "".join(
        path.read_text() for path in (REPOSITORY_ROOT / "plugin/forewarn/integrations/moodle").glob("*.py")
    )
    documentation = (REPOSITORY_ROOT / "docs/moodle.md").read_text()
    functions = re.findall(r'"((?:core|mod|gradereport)_\w+_\w+)"', source)
    assert [function for function in functions if f"`{function}`" not in documentation] == []


def test_a_large_course_costs_a_call_per_student_only_for_overdue_work(lms):
    lms.course.people = build_students(300)
    for kind in ["assignment", "quiz"] * 15:
        assessment = lms.add_assessment(kind, overrides=[Override(DUE + 30 * DAY, "1")] if kind == "assignment" else [])
        for user_id in range(4, 301):
            lms.submit(assessment, user_id, 70)
    statuses = [entry.lms_status for entry in lms.fetch_gradebook().entries]
    assert (len(statuses), statuses.count("missing")) == (9000, 15 * 2 + 15 * 3)
    assert lms.calls.total() < 170


def test_work_beyond_the_lookup_limit_is_unverified(lms, monkeypatch):
    monkeypatch.setattr(work, "FULL_LOOKUP_LIMIT", 3)
    monkeypatch.setattr(work, "MAX_LOOKUPS", 3)
    lms.add_assessment(due=DUE - DAY)
    lms.add_assessment()
    gradebook = lms.fetch_gradebook()
    assert [entry.lms_status for entry in gradebook.entries] == ["unverified"] * 3 + ["missing"] * 3
    assert "newest 3 of 6" in gradebook.warnings[0]
