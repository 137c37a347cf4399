import hashlib

from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.statements import (
    PAGE_IRI,
    build_account,
    build_activity,
    build_basic_auth_header,
    build_statement,
    build_voiding_statement,
)

OTHER_SITE_URL = "https://other.example"


def test_statements_count_once_their_course_and_learner_are_known(receiver):
    receiver.post_statements(build_statement(), build_statement(actor=build_account("8")))
    receiver.add_course({"activities": []})
    assert receiver.export_event_rows("learner") == []
    receiver.add_course()
    assert receiver.export_event_rows("learner") == [("6",)]
    receiver.add_course(roster="learner\n6\n8\n")
    assert receiver.export_event_rows("learner") == [("6",), ("8",)]


def test_actors_match_exactly_or_not_at_all(lms):
    sha1 = hashlib.sha1(b"mailto:ben@uni.example").hexdigest()
    actors = {
        "number": (build_account(6), "6"),
        "slash": (build_account("6", f"{LMS_URL}/"), "6"),
        "mbox": ({"mbox": "mailto:ada@UNI.example"}, "6"),
        "sha1": ({"mbox_sha1sum": sha1}, "7"),
        "bookroll": (build_account("Learner:7"), "7"),
        "tenant": (build_account("7@0b9f4c6e-3a51-4d0c-9f57-1c2d3e4f5a6b"), "7"),
        "other-site": (build_account("6", OTHER_SITE_URL), None),
        "padded": (build_account("06"), None),
        "same-name": ({"name": "6", "mbox": "mailto:ada@home.example"}, None),
        "group": ({"objectType": "Group", "member": [build_account("6")]}, None),
    }
    lms.post_statements(
        *(build_statement(target=f"{LMS_URL}/{name}", actor=actor) for name, (actor, _) in actors.items())
    )
    assert lms.get_statement_counts() == (len(actors), 0)
    assert lms.export_event_rows("item", "learner") == [
        (f"{LMS_URL}/{name}", key) for name, (_, key) in actors.items() if key
    ]


def test_an_email_that_two_learners_share_matches_neither(receiver):
    receiver.add_course(roster="learner,email\n6,family@home.example\n7,family@home.example\n")
    receiver.post_statements(build_statement(actor={"mbox": "mailto:family@home.example"}))
    assert receiver.export_event_rows("learner") == []


def test_the_course_matches_as_object_or_any_context_activity(lms):
    relations = ("parent", "grouping", "category", "other")
    lms.post_statements(
        *(build_statement(context={"contextActivities": {name: build_activity(COURSE_IRI)}}) for name in relations),
        build_statement(target=COURSE_IRI, context=None),
        build_statement(context={"contextActivities": {"parent": [build_activity(f"{COURSE_IRI}0")]}}),
    )
    assert lms.export_event_rows("item") == [(PAGE_IRI,)] * 4 + [(COURSE_IRI,)]


def test_a_limited_source_can_neither_add_to_nor_void_in_another_sites_course(lms):
    other_headers = build_basic_auth_header(lms.forewarn("source", "add", "other").stdout.strip())
    lms.forewarn("source", "limit", "other", OTHER_SITE_URL, LMS_URL.removesuffix("ple"))
    original_statement = build_statement()
    lms.post_statements(original_statement)
    lms.send_xapi_request(
        json=[
            build_statement(),
            build_statement(target=f"{OTHER_SITE_URL}/page"),
            build_voiding_statement(original_statement),
        ],
        headers=other_headers,
    )
    assert lms.export_event_rows("item") == [(PAGE_IRI,)]
    assert lms.list_set_aside_reasons() == ["It names no activity of the sites that its source is limited to"]


def test_statements_set_aside_by_a_source_limit_are_stored_once_after_retry_and_resend(lms):
    assert "https://" in lms.forewarn("source", "limit", "lms", "lms.example", fails=True).stderr
    lms.forewarn("source", "limit", "lms", OTHER_SITE_URL)
    result_fields = {"result": {"response": "my own words"}}
    statements = [build_statement(id=None, **result_fields), build_statement(actor=build_account("7"), **result_fields)]
    ids = lms.post_statements(*statements)
    assert lms.get_statement_counts() == (0, 2)
    lms.forewarn("source", "limit", "lms", f"{LMS_URL}/")
    assert "2" in lms.forewarn("source", "retry").stderr
    assert lms.post_statements(*statements) == ids
    assert lms.get_statement_counts() == (2, 0)
    lms.post_statements(build_voiding_statement(statements[1]))
    assert lms.export_event_rows("learner") == [("6",)]
