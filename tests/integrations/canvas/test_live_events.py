"""Unposted scores, group submissions and an unreachable key set in Canvas Live Events."""

from dataclasses import replace
from datetime import date

import jwt
import pytest
from flask import Flask

from forewarn.errors import ForewarnError
from forewarn.integrations.canvas.signatures import MAX_STALE_KEY_SECONDS
from forewarn.integrations.lti import jwks
from tests.support.lms import get_cached_key
from tests.support.servers import serve_wsgi_app
from tests.support.statuses import load_statuses
from tests.web.api.test_canvas import (
    CANVAS_URL,
    COURSE_IRI,
    SUBMISSION,
    add_canvas_feed,
    build_canvas_event,
    build_grade_event,
    build_view_event,
)

AS_OF = date(2027, 3, 1)


@pytest.fixture
def school(receiver, monkeypatch):
    monkeypatch.setenv("FOREWARN_PUBLIC_URL", "https://forewarn.example")
    receiver.add_course({"activities": [COURSE_IRI], "account_homes": [CANVAS_URL]})
    return receiver


def build_dated_grade_event(day, points, **body):
    event = build_grade_event(points, assignment_name="Essay", **body)
    event["metadata"]["event_time"] = f"2027-02-{day}T09:00:00Z"
    return event


@pytest.mark.parametrize("is_submitted", [True, False])
def test_a_score_counts_only_while_it_is_posted(school, database, is_submitted):
    deliver = add_canvas_feed(school)
    if is_submitted:
        deliver(build_canvas_event("submission_created", SUBMISSION))
    steps = [(3, True, "ungraded"), (15, False, 75), (15, True, "ungraded"), (16, False, 80)]
    for day, (points, is_muted, expected) in enumerate(steps, 10):
        assert deliver(build_dated_grade_event(day, points, muted=is_muted)) == 200
        assert load_statuses(database, "Essay", AS_OF)["6"] == expected
    school.forewarn("source", "reread")
    assert load_statuses(database, "Essay", AS_OF)["6"] == 80


def test_a_cleared_score_no_longer_counts(school, database):
    deliver = add_canvas_feed(school)
    deliver(build_canvas_event("submission_created", SUBMISSION))
    deliver(build_dated_grade_event(10, 3, muted=False))
    deliver(build_dated_grade_event(11, None, old_score=3, grading_complete=False, muted=False))
    assert load_statuses(database, "Essay", AS_OF)["6"] == "ungraded"


def test_a_group_submission_is_activity_of_the_submitter_only(school):
    deliver = add_canvas_feed(school)
    for name, actor_id in (("submission_created", 6), ("submission_updated", 3)):
        for user_id in (6, 7):
            deliver(build_canvas_event(name, SUBMISSION | {"user_id": user_id, "group_id": 4}, user=actor_id))
    datasets = school.export_datasets()
    assert [row["learner"] for row in datasets["events"]] == ["6"]
    assert [(row["learner"], row["by_team"]) for row in datasets["scores"]] == [("6", ""), ("7", "true")]
    assert school.get_statement_counts() == (2, 0)


def test_cached_keys_verify_events_while_the_key_set_is_unreachable(school):
    key, publisher, statuses, request_log = get_cached_key("lms"), Flask(__name__), [200], []

    @publisher.get("/jwks")
    def serve_keys():
        request_log.append(statuses[-1])
        return {"keys": [key.jwk]}, statuses[-1]

    def deliver_signed(signing_key=key, key_id=key.jwk["kid"]):
        return deliver(jwt.encode(build_view_event(), signing_key.private_key, "RS256", {"kid": key_id}))

    def age_cache(seconds):
        entry = jwks._jwks_cache[keys_url]
        jwks._jwks_cache[keys_url] = replace(entry, fetched_at=entry.fetched_at - seconds)

    with serve_wsgi_app(publisher) as origin:
        keys_url = f"{origin}/jwks"
        deliver = add_canvas_feed(school, "--keys", keys_url)
        assert deliver_signed() == 200
        statuses.append(500)
        age_cache(jwks.CACHE_TTL_SECONDS + 1)
        assert [deliver_signed() for _ in range(3)] == [200] * 3
        assert request_log == [200, 500]
        assert (deliver_signed(get_cached_key("other")), deliver_signed(key_id="unknown")) == (401, 503)
        with pytest.raises(ForewarnError):  # launches never accept expired keys
            jwks.fetch_jwks_cached(keys_url, key.jwk["kid"])
        age_cache(MAX_STALE_KEY_SECONDS)
        assert deliver_signed() == 503
        statuses.append(200)
        assert deliver_signed() == 200
