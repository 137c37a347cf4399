import json
from itertools import batched

import jwt
import pytest
from flask import Flask

from forewarn.integrations.lti import jwks
from forewarn.integrations.lti.keys import generate_key_pair
from tests.support.servers import serve_wsgi_app
from tests.support.statements import compute_percent_scores, select_columns
from tests.web.api.xapi.test_any_value import EDGE_CASE_JSON_VALUES, iter_json_paths, replace_json_value

CANVAS_URL, SHARD_OFFSET = "https://canvas.example", 4321 * 10**13
COURSE_IRI = f"{CANVAS_URL}/courses/12"
ESSAY_IRI = f"{COURSE_IRI}/assignments/30"
EVENT_TIME, GRADING_TIME = "2027-02-03T10:00:00.250Z", "2027-02-05T09:00:00.000Z"
STUDENT_TEXT = "my own words"


@pytest.fixture
def canvas_receiver(receiver, monkeypatch):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "https://forewarn.example")
    receiver.add_course({"activities": [COURSE_IRI], "account_homes": [CANVAS_URL]})
    return receiver


def add_canvas_feed(canvas_receiver, *options):
    """Return a function that posts a body to the new feed and returns the status code."""
    url = canvas_receiver.forewarn(
        "feed", "add-canvas", "canvas", f"{CANVAS_URL}/", *(options or ["--unsigned"])
    ).stdout.strip()
    assert url.rpartition("/")[2] not in canvas_receiver.dump_database()
    return lambda body: (
        canvas_receiver.client.post(url, data=body if isinstance(body, str) else json.dumps(body)).status_code
    )


def build_canvas_event(name, body, user=6, time=EVENT_TIME, **metadata):
    base_metadata = {
        "event_name": name,
        "event_time": time,
        "user_id": str(SHARD_OFFSET + user),
        "root_account_id": str(SHARD_OFFSET + 1),
    }
    body = {key: str(SHARD_OFFSET + value) if key.endswith("_id") else value for key, value in body.items()}
    return {
        "metadata": base_metadata | {"context_type": "Course", "context_id": str(SHARD_OFFSET + 12)} | metadata,
        "body": body,
    }


def build_view_event(asset_type="wiki_page", subtype=None, **metadata):
    asset = {"asset_type": asset_type, "asset_subtype": subtype, "asset_id": 5, "asset_name": "Week 1"}
    return build_canvas_event("asset_accessed", asset, **metadata)


def build_grade_event(points, **body):
    grade = {"assignment_id": 30, "student_id": 6, "score": points, "points_possible": 20, "grading_complete": True}
    return build_canvas_event("grade_change", grade | body, user=3, time=GRADING_TIME)


def build_caliper_envelope(kind, action, target, user=6, time=EVENT_TIME, **overrides):
    group = {"extensions": {"com.instructure.canvas": {"context_type": "Course", "entity_id": str(SHARD_OFFSET + 12)}}}
    event = {
        "type": kind,
        "action": action,
        "actor": build_urn_reference("user", user),
        "object": target,
        "eventTime": time,
    }
    return {"dataVersion": "http://purl.imsglobal.org/ctx/caliper/v1p1", "data": [event | {"group": group} | overrides]}


def build_urn_reference(kind, local_id):
    return {"id": f"urn:instructure:canvas:{kind}:{SHARD_OFFSET + local_id}"}


SUBMISSION = {"assignment_id": 30, "user_id": 6, "submitted_at": EVENT_TIME, "body": STUDENT_TEXT}
ATTEMPT = {
    "assignee": build_urn_reference("user", 6),
    "assignable": build_urn_reference("assignment", 30),
    "body": STUDENT_TEXT,
}
ASSET = {"asset_type": "wiki_page", "asset_name": "Week 1", "entity_id": str(SHARD_OFFSET + 5)}
EVENTS_BY_FORMAT = {
    "canvas": [
        build_view_event(),
        build_canvas_event("quiz_submitted", {"quiz_id": 8}),
        build_canvas_event("discussion_entry_created", {"text": STUDENT_TEXT})
        | {"body": {"discussion_topic_id": "9", "text": STUDENT_TEXT}},
        build_canvas_event("submission_created", SUBMISSION),
        build_canvas_event(
            "submission_updated", SUBMISSION | {"submitted_at": "2027-02-03T10:00:00Z"}, user=3, time=GRADING_TIME
        ),
        build_grade_event(15),
    ],
    "caliper": [
        build_caliper_envelope("NavigationEvent", "NavigatedTo", {"extensions": {"com.instructure.canvas": ASSET}}),
        build_caliper_envelope(
            "AssessmentEvent", "Submitted", ATTEMPT | {"assignable": build_urn_reference("quiz", 8)}
        ),
        build_caliper_envelope(
            "MessageEvent", "Posted", {"isPartOf": {"id": "urn:instructure:canvas:discussion:9"}, "body": STUDENT_TEXT}
        ),
        build_caliper_envelope("AssignableEvent", "Submitted", ATTEMPT | {"dateCreated": EVENT_TIME}),
        build_caliper_envelope(
            "GradeEvent", "Graded", ATTEMPT, 3, GRADING_TIME, generated={"scoreGiven": 15, "maxScore": 20}
        ),
        build_caliper_envelope("SessionEvent", "LoggedIn", {}),
    ],
}


@pytest.mark.parametrize("formats", [["canvas"], ["caliper"], ["canvas", "caliper", "canvas"]], ids="+".join)
def test_canvas_and_caliper_formats_produce_identical_datasets(canvas_receiver, formats):
    deliver = add_canvas_feed(canvas_receiver)
    assert {deliver(event) for name in formats for event in EVENTS_BY_FORMAT[name]} == {200}
    datasets = canvas_receiver.export_datasets()
    assert select_columns(datasets["events"], "learner", "action", "item", "kind") == [
        ("6", "SUBMIT", ESSAY_IRI, "homework"),
        ("6", "VIEW", f"{COURSE_IRI}/pages/5", "reading"),
        ("6", "COMPLETE", f"{COURSE_IRI}/quizzes/8", "quiz"),
        ("6", "POST", f"{COURSE_IRI}/discussion_topics/9", "forum"),
    ]
    assert compute_percent_scores(datasets) == [("6", ESSAY_IRI, 75)]
    assert [(row["submitted"][:10], row["graded"][:10]) for row in datasets["scores"]] == [
        (EVENT_TIME[:10], GRADING_TIME[:10])
    ]
    assert canvas_receiver.get_statement_counts() == (5, 0)
    assert STUDENT_TEXT not in canvas_receiver.dump_database()


def test_events_other_than_a_students_own_course_work_are_ignored(canvas_receiver):
    deliver = add_canvas_feed(canvas_receiver)
    events = [
        build_view_event(real_user_id=str(SHARD_OFFSET + 3)),
        build_view_event(user_id=str(SHARD_OFFSET + 10**13 + 6)),  # user 6 of another shard
        build_view_event(user_id=None),
        build_view_event(context_type="Group"),
        build_canvas_event("submission_created", SUBMISSION | {"submitted_at": None}),
        build_canvas_event("course_grade_change", {"user_id": 6, "course_id": 12, "final_score": 12.5}),
        build_grade_event(None),
        build_grade_event(4, grading_complete=False),
        build_grade_event(4, points_possible=0),
        build_view_event("course", "assignments"),
    ]
    assert {deliver(event) for event in events} == {200}
    datasets = canvas_receiver.export_datasets()
    assert select_columns(datasets["events"], "item", "kind") == [(COURSE_IRI, "navigation")]
    assert datasets["scores"] == datasets["outcomes"] == []


def test_malformed_event_is_set_aside(canvas_receiver):
    deliver = add_canvas_feed(canvas_receiver)
    malformed_events = [
        build_view_event(time="soon"),
        build_view_event(user_id="me"),
        build_grade_event("NaN"),
        [STUDENT_TEXT],
        {"data": [None]},
        {"body": STUDENT_TEXT},
    ]
    assert [deliver(event) for event in malformed_events] == [200] * len(malformed_events)
    assert canvas_receiver.get_statement_counts() == (0, len(malformed_events))
    assert STUDENT_TEXT not in canvas_receiver.dump_database()
    assert (deliver("<html>"), deliver(" " * 2**21)) == (400, 413)


def test_edge_case_value_at_any_json_path_does_not_fail_delivery(canvas_receiver):
    deliver = add_canvas_feed(canvas_receiver)
    templates = [*EVENTS_BY_FORMAT["canvas"], *(envelope["data"][0] for envelope in EVENTS_BY_FORMAT["caliper"])]
    locations = [(template, path) for template in templates for path in iter_json_paths(template)]
    for text in EDGE_CASE_JSON_VALUES:
        events = [replace_json_value(location, text) for location in locations]
        assert {deliver('{"data": [' + ",".join(batch) + "]}") for batch in batched(events, 40)} == {200}
    assert ("6", ESSAY_IRI, 75) in compute_percent_scores(canvas_receiver.export_datasets())


def test_only_the_latest_feed_url_is_accepted(canvas_receiver):
    deliver_old, deliver_new = add_canvas_feed(canvas_receiver), add_canvas_feed(canvas_receiver)
    assert (deliver_old(build_view_event()), deliver_new(build_view_event())) == (401, 200)
    canvas_receiver.forewarn("feed", "remove", "canvas")
    assert deliver_new(build_view_event()) == 401


def test_event_signatures_are_verified(canvas_receiver, monkeypatch):
    monkeypatch.setattr(jwks, "_jwks_cache", {})
    trusted_key, untrusted_key, jwks_app, published_keys = generate_key_pair(), generate_key_pair(), Flask(__name__), []
    jwks_app.get("/jwks")(lambda: {"keys": published_keys} if published_keys else ("", 500))

    def sign_event(key, kid=trusted_key.jwk["kid"], algorithm="RS256"):
        return jwt.encode(build_view_event() | {"exp": 1}, key, algorithm, {"kid": kid})

    def get_feed_status():
        return canvas_receiver.forewarn("feed", "list").stdout

    with serve_wsgi_app(jwks_app) as url:
        deliver = add_canvas_feed(canvas_receiver, "--keys", f"{url}/jwks")
        assert (deliver(sign_event(trusted_key.private_key)), "cannot be checked" in get_feed_status()) == (503, True)
        published_keys.append(trusted_key.jwk)
        invalid_tokens = [
            sign_event(untrusted_key.private_key),
            sign_event(untrusted_key.private_key, "new"),
            sign_event(jwt.Key.load("k" * 32, "HS256"), algorithm="HS256"),
        ]
        assert {
            deliver(event)
            for event in [*invalid_tokens, sign_event(None, algorithm="none"), "ey.garbage", build_view_event()]
        } == {401}
        assert ("Sign Payload" in get_feed_status(), canvas_receiver.get_statement_counts()) == (True, (0, 0))
        assert (
            deliver(sign_event(trusted_key.private_key))
            == deliver(json.dumps(sign_event(trusted_key.private_key)))
            == 200
        )
    assert ("Listening" in get_feed_status(), canvas_receiver.get_statement_counts()) == (True, (1, 0))
    assert add_canvas_feed(canvas_receiver)(sign_event(trusted_key.private_key)) == 200
