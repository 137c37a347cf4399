"""Writes current facts into the shown run's summaries and reasons, so that every reader of those gets them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from forewarn.analytics.summaries.current import CourseFacts, apply_facts, extract_facts
from forewarn.analytics.summaries.current_reasons import qualify_reasons
from forewarn.analytics.summaries.types import ClassSummary, LearnerSummary
from forewarn.analytics.types import Reason
from forewarn.db.changes.log import record_course_change
from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.dialects import select_in_chunks
from forewarn.db.scoring.run_history import find_latest_run
from forewarn.db.tables.courses import learners
from forewarn.db.tables.runs import class_evidence, learner_evidence, predictions, runs


class SummaryUpdate(NamedTuple):
    learner_id: int
    old: LearnerSummary
    new: LearnerSummary


class _StoredBody(NamedTuple):
    learner_id: int
    key: str
    body: bytes


class _FactFields(msgspec.Struct):
    """Tells whether a LearnerSummary has facts, without decoding the rest of it."""

    scored: object = None
    last_submitted: object = None


def compute_summary_updates(
    connection: sa.Connection, course: StoredCourse, run_day: date, facts: CourseFacts
) -> list[SummaryUpdate]:
    """Returns the summaries that `facts` change."""
    if not (class_summary := _find_class_summary(connection, course.id)):
        return []
    bodies = _load_bodies(connection, course.id)
    if not facts.coursework:
        bodies = [row for row in bodies if row.key in facts.last_active]
    return _apply_to_bodies(bodies, facts, class_summary, course, run_day)


def save_summary_updates(
    connection: sa.Connection, course: StoredCourse, run_id: int, updates: Collection[SummaryUpdate]
) -> bool:
    """Returns False, and writes nothing, if another run has replaced the summaries of run `run_id`."""
    # The same lock order as `save_run`.
    lock_run = sa.select(runs.c.day).filter_by(id=run_id).with_for_update(read=True, key_share=True)
    run_day, class_summary = connection.scalar(lock_run), _find_class_summary(connection, course.id, lock=True)
    shown_run = find_latest_run(connection, course.id)
    if not (run_day and class_summary and shown_run and shown_run.id == run_id):
        return False
    _write_updates(connection, course, run_id, run_day, class_summary, updates)
    return True


@contextmanager
def preserve_facts(connection: sa.Connection, course: StoredCourse, run_id: int, run_day: date) -> Iterator[None]:
    """Wraps the replacement of a course's summaries. A run ends at midnight, so today's facts must carry over."""
    old_class, old_bodies = _find_class_summary(connection, course.id, lock=True), _load_bodies(connection, course.id)
    yield
    new_class, new_bodies = _find_class_summary(connection, course.id), _load_bodies(connection, course.id)
    assert new_class
    if (
        not old_class
        or {row.key for row in new_class.assessments} - {row.key for row in old_class.assessments}
        or {row.key for row in new_bodies} - {row.key for row in old_bodies}
    ):
        record_course_change(connection, course.id)  # no facts were stored for a new assessment or learner
    summaries = {
        row.key: msgspec.msgpack.decode(row.body, type=LearnerSummary)
        for row in old_bodies
        if msgspec.msgpack.decode(row.body, type=_FactFields) != _FactFields()
    }
    if old_class and summaries:
        facts, bodies = extract_facts(summaries, old_class.assessments), (b for b in new_bodies if b.key in summaries)
        updates = _apply_to_bodies(bodies, facts, new_class, course, run_day)
        _write_updates(connection, course, run_id, run_day, new_class, updates)


def _apply_to_bodies(
    bodies: Iterable[_StoredBody], facts: CourseFacts, class_summary: ClassSummary, course: StoredCourse, run_day: date
) -> list[SummaryUpdate]:
    updates = []
    for learner_id, key, body in bodies:
        old = msgspec.msgpack.decode(body, type=LearnerSummary)
        if (new := apply_facts(old, facts, key, class_summary.assessments, course.settings, run_day)) != old:
            updates.append(SummaryUpdate(learner_id, old, new))
    return updates


def _write_updates(
    connection: sa.Connection,
    course: StoredCourse,
    run_id: int,
    run_day: date,
    class_summary: ClassSummary,
    updates: Collection[SummaryUpdate],
) -> None:
    if not (summaries := {update.learner_id: update.new for update in updates}):
        return
    update = sa.update(learner_evidence).filter_by(course_id=course.id, learner_id=sa.bindparam("learner"))
    connection.execute(update, [{"learner": id_, "body": msgspec.msgpack.encode(s)} for id_, s in summaries.items()])
    _update_reasons(connection, course, run_id, run_day, class_summary, summaries)
    if (updated_class := _update_state_counts(class_summary, updates)) != class_summary:
        body = msgspec.msgpack.encode(updated_class)
        connection.execute(sa.update(class_evidence).filter_by(course_id=course.id).values(body=body))


def _update_reasons(
    connection: sa.Connection,
    course: StoredCourse,
    run_id: int,
    run_day: date,
    class_summary: ClassSummary,
    summaries: Mapping[int, LearnerSummary],
) -> None:
    query, rows = sa.select(*predictions.c["learner_id", "reasons"]).filter_by(run_id=run_id), []
    day_start = course.settings.get_day_start(run_day)
    for learner_id, stored in select_in_chunks(connection, query, predictions.c.learner_id, summaries):
        old = msgspec.convert(stored, tuple[Reason, ...])
        if (new := qualify_reasons(old, summaries[learner_id], class_summary.assessments, day_start)) != old:
            rows.append({"learner": learner_id, "reasons": msgspec.to_builtins(new)})
    if rows:
        connection.execute(sa.update(predictions).filter_by(run_id=run_id, learner_id=sa.bindparam("learner")), rows)


def _update_state_counts(class_summary: ClassSummary, updates: Collection[SummaryUpdate]) -> ClassSummary:
    assessments, changed = [], [update for update in updates if update.old.work != update.new.work]
    for index, assessment in enumerate(class_summary.assessments):
        counts = Counter(assessment.states) + Counter(update.new.work[index].state for update in changed)
        counts -= Counter(update.old.work[index].state for update in changed)
        assessments.append(msgspec.structs.replace(assessment, states=dict(counts)))
    return msgspec.structs.replace(class_summary, assessments=tuple(assessments))


def _find_class_summary(connection: sa.Connection, course_id: int, *, lock: bool = False) -> ClassSummary | None:
    query = sa.select(class_evidence.c.body).filter_by(course_id=course_id)
    body = connection.scalar(query.with_for_update() if lock else query)
    return msgspec.msgpack.decode(body, type=ClassSummary) if body else None


def _load_bodies(connection: sa.Connection, course_id: int) -> list[_StoredBody]:
    query = sa.select(learners.c.id, learners.c.key, learner_evidence.c.body).join(learner_evidence)
    return [_StoredBody(*row) for row in connection.execute(query.where(learner_evidence.c.course_id == course_id))]
