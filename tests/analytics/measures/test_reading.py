from forewarn.analytics.measures.reading import (
    READING_COLUMNS,
    compute_reading_measures,
    extract_reading_ngrams,
    filter_reading_events,
)
from tests.support.studies import build_event_row, build_records, get_course_time

ACTIONS = {0: "OPEN", 10: "SEARCH", 12: "NEXT", 15: "PREV", 30: "NEXT", 40: "add marker", 50: "CLOSE"}


def test_short_events_are_dropped_and_ngrams_never_span_two_learners():
    events = [
        build_event_row(learner, seconds, action) for learner in ("ann", "bob") for seconds, action in ACTIONS.items()
    ]
    ngrams = extract_reading_ngrams(filter_reading_events(build_records(events=events).events))
    expected_ngrams = [
        (get_course_time(43), "OPEN NEXT PREV NEXT ADD_MARKER"),
        (get_course_time(53), "NEXT PREV NEXT ADD_MARKER CLOSE"),
    ]
    assert ngrams.rows() == [(learner, *ngram) for learner in ("ann", "bob") for ngram in expected_ngrams]


def test_measures_are_fractions_of_a_learners_ngrams():
    events = [
        build_event_row("ann", 10 * step, action, kind=None) for step, action in enumerate(["NEXT"] * 5 + ["PREV"])
    ]
    assert compute_reading_measures(build_records(events=events)).rows() == [("ann", 0.5, 0.5, 0.5, 0, 0, 0)]


def test_reading_events_are_filtered_by_item():
    events = build_records(
        events=[build_event_row("ann", s, action, item) for s, action in ACTIONS.items() for item in "ab"]
    ).events
    assert set(filter_reading_events(events, ["b"])["item"]) == {"b"}


def test_view_events_alone_give_empty_measures():
    measures = compute_reading_measures(
        build_records(events=[build_event_row("ann", 10 * step, "VIEW") for step in range(9)])
    )
    assert (measures.columns, len(measures)) == (["learner", *READING_COLUMNS], 0)
