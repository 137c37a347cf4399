"""Which students an activity is assigned to."""

import json

import pytest

from tests.support.lms_api import DAY, DUE, NOW

GROUP_10 = {"type": "group", "id": 10}
HONOURS = {"type": "profile", "sf": "department", "op": "isequalto", "v": "Honours"}
DUE_TIMESTAMP = int(DUE.timestamp())
KINDS = ["assignment", "quiz", "interactive", "discussion"]
USERS_FUNCTION = "core_enrol_get_enrolled_users"


def build_conditions(*conditions, operator="&"):
    return {"op": operator, "c": list(conditions)}


@pytest.fixture(autouse=True)
def set_groups_and_profiles(lms):
    lms.add_group(10, 1)
    lms.add_group(20, 2)
    lms.responses["core_group_get_groupings"] = [{"id": 5, "groups": [{"id": 20}, {"id": 30}]}]
    lms.patch_response(USERS_FUNCTION, {"id": 1}, customfields=[{"shortname": "campus", "value": "North"}])
    lms.patch_response(USERS_FUNCTION, {"id": 2}, department="Honours")


@pytest.mark.parametrize("kind", KINDS)
def test_hidden_work_is_assigned_only_to_a_student_who_did_it(lms, kind):
    assessment = lms.add_assessment(kind, is_hidden=True)
    lms.save_grade(assessment, 1, 70)
    assert lms.fetch_column(assessment, "is_assigned", "score") == [(True, 70), (False, None), (False, None)]
    assert "missing" not in lms.fetch_column(assessment, "lms_status")


@pytest.mark.parametrize("kind", KINDS)
def test_group_restricted_work_is_assigned_only_to_the_group(lms, kind):
    assessment = lms.add_assessment(kind, audience=lms.course.groups[0])
    assert lms.fetch_column(assessment, "is_assigned") == [True, False, False]


@pytest.mark.parametrize(
    ("availability", "expected"),
    [
        (build_conditions(GROUP_10, operator="!&"), [False, True, True]),
        (build_conditions({"type": "group"}), [True, True, False]),
        (build_conditions({"type": "grouping", "id": 5}), [False, True, False]),
        (build_conditions(HONOURS), [False, True, False]),
        (build_conditions({"type": "profile", "cf": "campus", "op": "startswith", "v": "N"}), [True, False, False]),
        (build_conditions(GROUP_10, HONOURS, operator="|"), [True, True, False]),
        (build_conditions(GROUP_10, HONOURS, operator="!|"), [False, False, True]),
        (build_conditions(build_conditions(GROUP_10, operator="!&"), operator="!&"), [True, False, False]),
        (build_conditions({"type": "date", "d": ">=", "t": int((NOW + DAY).timestamp())}), [False, False, False]),
        (
            build_conditions(
                {"type": "date", "d": ">=", "t": DUE_TIMESTAMP}, {"type": "date", "d": "<", "t": DUE_TIMESTAMP}
            ),
            [True] * 3,
        ),
        (build_conditions({"type": "grade", "id": 1, "max": 50}), [True, False, False]),
        (build_conditions({"type": "completion", "cm": 1, "e": 1}), [False, True, None]),
        (build_conditions(HONOURS | {"sf": "city"}), [None, None, None]),  # the token cannot read that field
        (build_conditions({"type": "plugin"}, GROUP_10), [None, False, False]),
        (build_conditions({"type": "plugin", "id": "en"}), [None, None, None]),
        (build_conditions(), [True, True, True]),
    ],
)
def test_conditions_are_evaluated_for_each_student(lms, availability, expected):
    prerequisite = lms.add_assessment("interactive")
    lms.save_grade(prerequisite, 1, 40)
    lms.save_grade(prerequisite, 2, 50)
    states = {"1": [{"cmid": 1, "state": 3}], "2": [{"cmid": 1, "state": 2}], "3": []}
    lms.responses["core_completion_get_activities_completion_status"] = lambda form: {
        "statuses": states[form["userid"]]
    }
    quiz = lms.add_assessment("quiz")
    lms.set_availability(quiz, availability)
    statuses = {True: "missing", False: None, None: "unverified"}
    assert lms.fetch_column(quiz, "is_assigned", "lms_status") == [(value, statuses[value]) for value in expected]


def test_an_assignments_participants_resolve_an_unreadable_profile_field(lms):
    assessment = lms.add_assessment()
    lms.set_availability(assessment, build_conditions(HONOURS | {"sf": "city"}))
    lms.responses["mod_assign_list_participants"] = [{"id": 3}]
    assert lms.fetch_column(assessment, "lms_status") == [None, None, "missing"]


def test_a_restricted_section_takes_its_audience_from_its_assignments_or_grades(lms):
    lms.responses["core_courseformat_get_state"] = json.dumps({"section": [{"id": "1", "hasrestrictions": True}]})
    quiz, lesson = lms.add_assessment("quiz"), lms.add_assessment("interactive")
    lms.save_grade(lesson, 2, 60)
    assert lms.fetch_column(quiz, "lms_status") == ["unverified", "missing", "unverified"]
    lms.add_assessment()
    lms.responses["mod_assign_list_participants"] = [{"id": 1}, {"id": 2}]
    assert lms.fetch_column(quiz, "is_assigned") == [True, True, False]


def test_a_subsections_conditions_apply_to_its_activities(lms):
    quiz = lms.add_assessment("quiz")
    subsection = {
        "id": 9,
        "instance": 9,
        "modname": "subsection",
        "availability": json.dumps(build_conditions(GROUP_10)),
    }
    lms.responses["core_course_get_contents"] = [
        {"id": 1, "modules": [subsection]},
        {"id": 2, "modules": [{"id": quiz.id}], "component": "mod_subsection", "itemid": 9},
    ]
    assert lms.fetch_column(quiz, "is_assigned") == [True, False, False]


def test_a_manual_item_is_never_missing_and_is_not_assigned_while_hidden(lms):
    item = lms.add_assessment("manual")
    lms.save_grade(item, 1, 70)
    assert {entry.lms_status for entry in lms.fetch_gradebook().entries} == {"unverified"}
    for user_id in (1, 2, 3):
        lms.save_grade(item, user_id, 70, is_released=False)
    entries = lms.fetch_gradebook().entries
    assert {(entry.is_assigned, entry.score, entry.lms_status) for entry in entries} == {(False, None, None)}
