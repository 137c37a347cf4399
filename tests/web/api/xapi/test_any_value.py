"""No value at any JSON path of a statement fails the request or drops other statements in its batch."""

import copy
import json
import uuid

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.integrations.xapi.test_moodle import ATTEMPT, QUIZ, build_moodle_statement
from tests.integrations.xapi.test_profiles import COURSE, build_bookroll_statement, build_edx_statement
from tests.support.statements import (
    build_account,
    build_activity,
    build_context,
    build_score_result,
    build_statement,
    build_voiding_statement,
)

RESULT = build_score_result(1, 2, min=0, scaled=0.5) | {
    "success": True,
    "response": "1",
    "duration": "PT1S",
    "extensions": {"a": 1},
}
TASK = build_activity("urn:task", "urn:types/task", "Task", extensions={"action": "go", "page": 1, "attempt": 1})
TEMPLATES = [
    build_statement(
        "answered", TASK, result=RESULT, context=build_context(instructor=build_account("3")), stored="2027-02-03"
    ),
    build_statement(actor={"objectType": "Agent", "mbox": "mailto:ada@uni.example"}, timestamp=None),
    build_statement(result={"extensions": {"https://w3id.org/xapi/ebook/extensions/endPosition": 2}}),
    build_moodle_statement("attempt_submitted", "completed", ATTEMPT, result=RESULT, parent=[QUIZ, COURSE["id"]]),
    build_bookroll_statement("ADD_MARKER", marker_color="red"),
    build_edx_statement("passed", COURSE, RESULT),
    build_voiding_statement(build_statement()),
]
EDGE_CASE_JSON_VALUES = [
    *("null", "true", "0", "-1", "1e-320", "1e999", "NaN", "9" * 19, "9" * 5_000, "[]", "{}", "[null]", '{"":{"":[]}}'),
    *('""', '" "', '"/"', r'"\u0000"', r'"\ud83d"', r'"\\\u0000"', '"nan"', '"²"', json.dumps("界" * 3_000)),
    *('"0001-01-01T00:00:00+23:59"', '"9999-12-31T23:59:60Z"', "[" * 400 + "]" * 400),
]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(["id", "name", "raw", ""]), values),
    max_leaves=5,
)


def iter_json_paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from iter_json_paths(value[key], (*path, key))


JSON_LOCATIONS = [(template, path) for template in TEMPLATES for path in iter_json_paths(template)]


def replace_json_value(location, text):
    template, path = location
    container = root = [copy.deepcopy(template) | {"id": str(uuid.uuid4())}]
    *parent_keys, last_key = (0, *path)
    for key in parent_keys:
        container = container[key]
    container[last_key] = "@here@"
    return json.dumps(root[0]).replace('"@here@"', text)


def post_with_valid_statement(receiver, texts):
    valid_statement = build_statement(actor=build_account("7"))
    response = receiver.send_xapi_request(data="[" + ",".join([*texts, json.dumps(valid_statement)]) + "]")
    assert (response.status_code, len(response.json), response.json[-1]) == (200, len(texts) + 1, valid_statement["id"])


def test_edge_case_values_at_every_json_path_do_not_fail_the_batch(lms):
    for text in EDGE_CASE_JSON_VALUES:
        post_with_valid_statement(lms, [replace_json_value(location, text) for location in JSON_LOCATIONS])
    lms.forewarn("source", "retry")
    lms.forewarn("source", "reread")
    assert lms.export_event_rows("learner").count(("7",)) == len(EDGE_CASE_JSON_VALUES)
    lms.forewarn("export", "course", "stat101", lms.directory / "out")
    lms.forewarn("import", "course", lms.directory / "out")


def test_generated_values_at_any_json_path_do_not_fail_the_batch(lms):
    batches = []

    @settings(suppress_health_check=list(HealthCheck))
    @given(st.lists(st.tuples(st.sampled_from(range(len(JSON_LOCATIONS))), JSON_VALUES), min_size=5, max_size=10))
    def check_batch(changes):
        post_with_valid_statement(
            lms, [replace_json_value(JSON_LOCATIONS[index], json.dumps(value)) for index, value in changes]
        )
        batches.append(changes)

    check_batch()
    assert lms.export_event_rows("learner").count(("7",)) == len(batches)
