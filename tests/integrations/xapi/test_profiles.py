"""Emitter-specific conventions, tested with synthetic statements."""

from tests.support.courses import COURSE_IRI, LMS_URL
from tests.support.statements import (
    COURSE_TYPE,
    PAGE_IRI,
    build_account,
    build_activity,
    build_context,
    build_score_result,
    build_statement,
    compute_percent_scores,
    select_columns,
)

BOOKROLL_URL = "https://bookroll.example"
QUESTION_TYPE = "http://adlnet.gov/expapi/activities/cmi.interaction"
COURSE = build_activity(COURSE_IRI, COURSE_TYPE)


def build_bookroll_statement(operation, keys=dict, **fields):
    default_fields = {"operation_name": operation, "contents_id": "c1", "contents_name": "Week 1 notes", "page_no": "3"}
    return build_statement(
        f"{BOOKROLL_URL}/verbs/unknown",
        build_activity(f"{BOOKROLL_URL}/book", extensions=keys(default_fields | fields)),
        actor=build_account("Learner:6", BOOKROLL_URL) | {"name_id": "6", "name_role": "student"},
        context={"extensions": keys({"context_id": 2, "context_title": "Statistics"})},
    )


def test_bookroll_statements_map_to_reading_events(receiver):
    receiver.add_course({"account_homes": [LMS_URL, BOOKROLL_URL]})
    receiver.post_statements(
        build_bookroll_statement("OPEN"),
        build_bookroll_statement("NEXT", lambda fields: {f"{BOOKROLL_URL}/ext": fields}, page_no=4),
        build_bookroll_statement(
            "ADD MARKER", lambda fields: {f"{BOOKROLL_URL}/{k}": v for k, v in fields.items()}, marker_color="#FFFF00"
        ),
        build_bookroll_statement("ADD_MEMO", memo_hand="data:image/png;base64," + "A" * 300_000),
        build_bookroll_statement("QUIZ_ANSWER", page_no=""),
        build_bookroll_statement("REGIST CONTENTS"),
        build_bookroll_statement("OPEN") | {"timestamp": "1970-01-01T00:00:00Z"},
        build_bookroll_statement("OPEN") | {"timestamp": "2149-06-06T00:00:00Z"},
        build_bookroll_statement("OPEN") | {"context": {"extensions": {"context_id": "3"}}},
    )
    datasets = receiver.export_datasets()
    assert receiver.get_statement_counts() == (9, 0)
    assert select_columns(datasets["events"], "action", "page", "detail") == [
        ("OPEN", "3", ""),
        ("NEXT", "4", ""),
        ("ADD_MARKER", "3", "difficult"),
        ("ADD_MEMO", "3", ""),
        ("ANSWER_QUIZ", "", ""),
    ]
    assert set(select_columns(datasets["events"], "learner", "item", "kind")) == {("6", "c1", "reading")}
    assert select_columns(datasets["items"], "item", "title") == [("c1", "Week 1 notes")]


def test_ebook_profile_statements_map_to_reading_events(lms):
    extension, book = (
        "https://w3id.org/xapi/ebook/extensions/",
        build_activity(PAGE_IRI, "https://w3id.org/xapi/ebook/book"),
    )

    def build_page_turn(start_page, end_page):
        result = {"extensions": {f"{extension}endPosition": end_page}}
        return build_statement(
            "progressed", result=result, context=build_context(extensions={f"{extension}startPosition": start_page})
        )

    lms.post_statements(
        build_statement("http://activitystrea.ms/schema/1.0/open", book),
        *(build_page_turn(*pages) for pages in ((1, 2), ("2", "1"), (1, 9))),
        build_statement(
            "https://w3id.org/xapi/adb/verbs/bookmarked", result={"extensions": {f"{extension}pageNumber": 9}}
        ),
        build_statement("https://w3id.org/xapi/adb/verbs/noted", book),
    )
    expected = [
        ("OPEN", ""),
        ("NEXT", "1"),
        ("PREV", "2"),
        ("PAGE_JUMP", "1"),
        ("ADD_BOOKMARK", "9"),
        ("ADD_HW_MEMO", ""),
    ]
    assert lms.export_event_rows("action", "page", "kind") == [(*row, "reading") for row in expected]


def build_edx_statement(verb, target, result=None, context=None):
    version = {"https://w3id.org/xapi/openedx/extension/transformer-version": "event-routing-backends@9"}
    return build_statement(verb, target, result=result, context=(context or build_context()) | {"extensions": version})


def test_an_open_edx_answer_counts_once(lms):
    evaluated, problem = "https://w3id.org/xapi/acrossx/verbs/evaluated", f"{LMS_URL}/xblock/problem1"
    activity = build_activity(problem, QUESTION_TYPE, extensions={"http://id.tincanapi.com/extension/attempt-id": 2})
    part_context = {"contextActivities": {"parent": [{"id": "block-v1 problem1"}], "grouping": [COURSE]}}
    lms.post_statements(
        build_edx_statement("attempted", build_activity(problem, QUESTION_TYPE)),
        build_edx_statement(evaluated, activity | {"objectType": "GroupActivity"}, build_score_result(2, 4, min=0)),
        build_edx_statement(
            evaluated, build_activity(f"{problem}_2_1", QUESTION_TYPE), {"success": True}, part_context
        ),
        build_edx_statement("attempted", build_activity(problem, QUESTION_TYPE), build_score_result(2, 4)),
        build_edx_statement("http://id.tincanapi.com/verb/earned", f"{LMS_URL}/xblock/week1", build_score_result(2, 8)),
        build_edx_statement(
            evaluated,
            build_activity(f"{LMS_URL}/xblock/poll", QUESTION_TYPE),
            build_score_result(0, 0) | {"success": True},
        ),
        build_edx_statement("registered", COURSE),
    )
    assert compute_percent_scores(lms.export_datasets()) == [("6", problem, 50)]
    assert lms.export_event_rows("action", "attempt") == [
        ("ATTEMPTED", ""),
        ("ANSWER", "2"),
        ("ANSWER", ""),
        ("ANSWER", ""),
    ]


def test_final_grades_are_outcomes_and_nothing_else(lms):
    lms.post_statements(
        build_edx_statement("failed", COURSE),
        build_edx_statement("http://id.tincanapi.com/verb/earned", COURSE, build_score_result(0.8, 1)),
        build_edx_statement("passed", COURSE) | {"timestamp": "2027-05-01T00:00:00Z"},
        build_statement("failed", COURSE, actor=build_account("7"), result=build_score_result(7, 20), context=None),
        build_statement("completed", COURSE, actor=build_account("7")),
    )
    datasets = lms.export_datasets()
    outcomes = [(row["learner"], row["outcome"], float(row["grade"])) for row in datasets["outcomes"]]
    assert outcomes == [("6", "pass", 80), ("7", "fail", 35)]
    assert datasets["events"] == datasets["scores"] == datasets["assessments"] == []


def test_a_package_with_the_course_type_gives_a_score_and_no_outcome(lms):
    lms.post_statements(
        build_statement("failed", build_activity(PAGE_IRI, COURSE_TYPE), result=build_score_result(1, 4))
    )
    datasets = lms.export_datasets()
    assert (compute_percent_scores(datasets), datasets["outcomes"]) == ([("6", PAGE_IRI, 25)], [])


def test_h5p_statements_count_once_a_course_lists_the_activity(receiver):
    content, null_fields = "https://h5p.example/content/9", {"id": None, "timestamp": None, "context": None}
    ada = {"mbox": "mailto:ada@uni.example"}
    activity = build_activity(content, QUESTION_TYPE, interactionType="compound")
    receiver.post_statements(
        build_statement("attempted", content, actor=ada, **null_fields),
        build_statement(
            "answered", f"{content}?subContentId=a1", actor=ada, result=build_score_result(0, 1), **null_fields
        ),
        build_statement("completed", activity, actor=ada, result=build_score_result(3, 4, scaled=0.75), **null_fields),
    )
    receiver.add_course({"activities": [content]})
    assert compute_percent_scores(receiver.export_datasets()) == [("6", content, 75)]
    assert receiver.export_event_rows("action", "item") == [
        ("ATTEMPTED", content),
        ("ANSWER", content),
        ("SUBMIT", content),
    ]


def test_cmi5_statements_map_to_events_and_scores(receiver):
    unit, publisher = build_activity(PAGE_IRI, COURSE_TYPE), "https://publisher.example/unit"
    category = build_activity("https://w3id.org/xapi/cmi5/context/categories/cmi5")
    context = {"contextActivities": {"grouping": [build_activity(publisher)], "category": [category]}}
    receiver.add_course({"activities": [publisher]})
    receiver.post_statements(
        build_statement("initialized", unit, context=context),
        build_statement("passed", unit, context=context, result={"score": {"scaled": 0.9}, "success": True}),
        build_statement("terminated", unit, context=context),
        *(
            build_statement(f"https://w3id.org/xapi/adl/verbs/{v}", COURSE, context=context)
            for v in ("satisfied", "abandoned")
        ),
    )
    datasets = receiver.export_datasets()
    assert select_columns(datasets["events"], "action") == [("START",), ("SUBMIT",), ("END",)]
    assert (compute_percent_scores(datasets), datasets["outcomes"]) == ([("6", PAGE_IRI, 90)], [])


def test_video_statements_map_to_events_without_scores(lms):
    video = build_activity(PAGE_IRI, "https://w3id.org/xapi/video/activity-type/video")
    lms.post_statements(
        *(build_statement(f"https://w3id.org/xapi/video/verbs/{verb}") for verb in ("played", "paused", "seeked")),
        build_statement(
            "completed", video, result={"extensions": {"https://w3id.org/xapi/video/extensions/progress": 1}}
        ),
    )
    assert lms.export_event_rows("action", "kind") == [
        (action, "video") for action in ("PLAY", "PAUSE", "SEEK", "COMPLETE")
    ]
    assert lms.export_datasets()["scores"] == []


def test_scores_come_from_raw_min_and_max(receiver):
    results = {
        "range": (build_score_result(15, 20, min=10, scaled=-1), 50),
        "zero": (build_score_result(0, 20), 0),
        "text": (build_score_result("3", "4"), 75),
        "bonus": (build_score_result(11, 10), 110),
        "scaled": ({"score": {"scaled": 0.25}}, 25),
        "wrong": ({"success": "false"}, 0),
        "listed": ({"score": {"raw": 4}}, 80),
        "unlisted": ({"score": {"raw": 4}}, None),
    }
    receiver.add_course(assessments=f"assessment,max\n{LMS_URL}/listed,5\n{LMS_URL}/range,200\n")
    receiver.post_statements(
        *(build_statement("answered", f"{LMS_URL}/{name}", result=result) for name, (result, _) in results.items())
    )
    expected = [("6", f"{LMS_URL}/{name}", percent) for name, (_, percent) in results.items() if percent is not None]
    assert compute_percent_scores(receiver.export_datasets()) == expected


def test_enrolling_and_grading_are_not_activity(lms):
    lms.post_statements(
        build_statement("registered"),
        build_statement(
            "scored", result=build_score_result(1, 2), context=build_context(instructor=build_account("3"))
        ),
    )
    datasets = lms.export_datasets()
    assert (datasets["events"], compute_percent_scores(datasets)) == ([], [("6", PAGE_IRI, 50)])


def test_nonconforming_and_xapi_2_statements_are_stored(lms):
    builder = {"objectType": "Group", "member": [build_account("3")]}
    times = ("2027-02-03 10:00:00", "2027-02-03T19:00:00+09:00", "2027-02-03t10:00:00.000000000z", "20270203T100000Z")
    statements = [
        *(build_statement(timestamp=time) for time in times),
        build_statement(timestamp=None, stored=times[1]),
        build_statement(id="019A2B3C-4D5E-7F60-8A9B-0C1D2E3F4A5B", authority=builder, version="2.0.0"),
        build_statement(
            context=build_context(contextAgents=[{"agent": build_account("3")}], instructor=builder, language="ja_JP")
        ),
        build_statement(
            actor=build_account("6") | {"name": ""}, result={"duration": "P1M", "extensions": {"urn:x": None}}
        ),
        build_statement(target={"id": PAGE_IRI, "definition": []}, result=[], context=build_context(extensions=[])),
        build_statement(
            target=build_statement(id=None, result=build_score_result(1, 1)) | {"objectType": "SubStatement"}
        ),
        build_statement(target=build_account("7") | {"objectType": "Agent"}),
    ]
    lms.post_statements(*statements)
    datasets = lms.export_datasets()
    assert lms.get_statement_counts() == (len(statements), 0)
    assert [event["time"][:19] for event in datasets["events"]] == ["2027-02-03T10:00:00"] * len(statements)
    assert datasets["scores"] == []
