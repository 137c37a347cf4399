"""Fingerprints the data that a study reads, to decide when it can run and when its report is out of date."""

import hashlib

import msgspec
import polars as pl

from forewarn.analytics.measures.persistence import list_homework_problems
from forewarn.analytics.measures.reading import filter_reading_events
from forewarn.records import Records
from forewarn.services.studies.offerings import CourseOfferings
from forewarn.services.studies.registry import STUDIES
from forewarn.studies.attempts import list_task_items
from forewarn.studies.common import MIN_STUDENTS


class StudyInputs(msgspec.Struct, frozen=True):
    """Stored as JSON."""

    score_count: int  # 0 if no offering has enough students
    digest: str  # of the counts and sums of the data
    configuration: str  # a digest of the settings, and of which offerings are read
    is_renewable: bool = True  # False for `forewarn study`, whose options an automatic run would lose


class InputSelection(msgspec.Struct, frozen=True):
    scores: pl.DataFrame
    events: pl.DataFrame | None  # None if the study reads no events
    settings: object


def select_reading_inputs(records: Records, assessment: str) -> InputSelection:
    test = records.course.studies.get_reading_test(assessment)
    scores = records.scores.filter(assessment=assessment)
    # Skips the scan of the events for each test that is still to come.
    events = filter_reading_events(records.events, test.materials) if len(scores) >= MIN_STUDENTS else None
    return InputSelection(scores, events, test)


def select_task_inputs(records: Records, item: str) -> InputSelection:
    """An empty `item` selects every task."""
    items = [item] if item else list_task_items(records)
    scores, events = records.scores.filter(pl.col("assessment").is_in(items)), records.events
    settings = [task for task in records.course.studies.tasks if task.item == item or not item]
    return InputSelection(scores, events.filter(pl.col("item").is_in(items)), settings)


def select_homework_inputs(records: Records) -> InputSelection:
    scores = records.scores if list_homework_problems(records) else records.scores.clear()
    return InputSelection(scores, None, (records.course.studies.homework, len(records.outcomes)))


def select_grade_inputs(records: Records) -> InputSelection:
    studies, weights = records.course.studies, sorted(records.assessments["weight"].drop_nulls())
    return InputSelection(records.scores, None, (studies.bands, studies.band_tasks, studies.band_rows, weights))


def compute_study_inputs(offerings: CourseOfferings, name: str, subject: str) -> StudyInputs:
    """Describes this offering's data if it has enough students, and otherwise the earlier offerings'."""
    select_inputs = STUDIES[name].select_inputs
    course, selection = offerings.records.course, select_inputs(offerings.records, subject)
    totals = {course.key: own} if (own := _sum_inputs(selection)) else {}
    if STUDIES[name].trains_on_earlier_offerings or not totals:
        sources = [(records, "") for records in offerings.earlier_records]
        sources = offerings.find_earlier_assessments(subject) if subject else sources
        earlier = {records.course.key: _sum_inputs(select_inputs(records, key)) for records, key in sources}
        earlier = {key: total for key, total in earlier.items() if total}
        # Such a study tests on this offering only after it ends, and cannot run without an earlier one.
        totals = (totals if earlier and course.is_finished(offerings.day) else {}) | earlier
    score_count = sum(total[0] for total in totals.values())
    return StudyInputs(score_count, _compute_digest(totals), _compute_digest((selection.settings, list(totals))))


def _sum_inputs(selection: InputSelection) -> tuple[int, ...]:
    """Returns (score count, score sum in hundredths, event count), or () for fewer than MIN_STUDENTS students."""
    scores, events = selection.scores.drop_nulls("score"), selection.events
    if events is not None:
        # Later events cannot change the result, and must not make it look out of date.
        events = events.filter((pl.col("time") <= scores["submitted"].max()).fill_null(True)) if len(scores) else events
        scores = scores.join(events, "learner", "semi")
    if scores["learner"].n_unique() < MIN_STUDENTS:
        return ()
    return len(scores), round(100 * scores["score"].sum()), 0 if events is None else len(events)


def _compute_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
