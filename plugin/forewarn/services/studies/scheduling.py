"""Runs studies automatically: when a course first has their data, and again when that data has changed enough."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, islice, zip_longest

import msgspec

from forewarn.db.admin.job_queue import NIGHTLY_JOB
from forewarn.db.admin.jobs import list_jobs
from forewarn.db.database import Connection, Database
from forewarn.db.scoring import studies
from forewarn.services.studies.inputs import StudyInputs, compute_study_inputs
from forewarn.services.studies.offerings import CourseOfferings
from forewarn.services.studies.registry import STUDIES
from forewarn.services.studies.types import ClassFindings
from forewarn.settings import Settings

MAX_AUTOMATIC_SUBJECTS = 2  # for each study of a course
RENEWAL_GROWTH = 1.25  # of the score count; a smaller change waits for RENEWAL_INTERVAL
RENEWAL_INTERVAL = timedelta(days=7)


def schedule_studies(offerings: CourseOfferings, findings: ClassFindings) -> None:
    """Marks the course's outdated reports, and schedules the studies that are due. Unchanged inputs are never due."""
    database, course_id = offerings.database, offerings.course.id
    # A study runs as of today, whereas the findings are as of the latest run. Their fingerprints must agree.
    if offerings.day != (today := offerings.course.settings.to_local_date(datetime.now(UTC))):
        offerings = CourseOfferings(database, offerings.course, today)
    stored_studies = database.run_read(studies.list_studies, course_id)
    for study in stored_studies:
        _review_study(offerings, study)
    # Each round takes one subject of each study, so that every card on the page gets a finding early.
    stored_subjects = {name: [study.subject for study in stored_studies if study.name == name] for name in STUDIES}
    ready = [
        islice(_iter_ready_studies(offerings, findings, name, subjects), max(MAX_AUTOMATIC_SUBJECTS - len(subjects), 0))
        for name, subjects in reversed(stored_subjects.items())  # the slowest are first in STUDIES
    ]
    for name, subject, inputs in filter(None, chain.from_iterable(zip_longest(*ready))):
        database.run_write(studies.schedule_study, course_id, name, subject, msgspec.to_builtins(inputs))


def queue_scheduled_study(settings: Settings, database: Database) -> None:
    """Queues one study at a time, so that a requested study waits for at most one, and none during nightly scoring."""
    with database.begin_read() as connection:
        study = studies.find_scheduled_study(connection)
        if not study or is_nightly_job_running(connection):
            return
    database.run_write(studies.queue_study, study.course_id, study.name, study.subject)


def is_nightly_job_running(connection: Connection) -> bool:
    return any(job.name == NIGHTLY_JOB and job.is_running for job in list_jobs(connection))


def _iter_ready_studies(
    offerings: CourseOfferings, findings: ClassFindings, name: str, stored_subjects: list[str]
) -> Iterator[tuple[str, str, StudyInputs]]:
    """Yields (name, subject, inputs) for each new subject that has enough data."""
    for subject in STUDIES[name].list_subjects(findings):
        if subject not in stored_subjects and (inputs := compute_study_inputs(offerings, name, subject)).score_count:
            yield name, subject, inputs


def _review_study(offerings: CourseOfferings, study: studies.StoredStudy) -> None:
    if study.state not in studies.FINISHED_STATES or (study.has_result and not study.inputs):
        return  # a report from release 0.1.0 has no `inputs`, and is kept until someone replaces it
    current = compute_study_inputs(offerings, study.name, study.subject)
    previous = msgspec.convert(study.inputs, StudyInputs) if study.inputs else StudyInputs(0, "", "")
    is_reconfigured = current.configuration != previous.configuration
    is_outdated = is_reconfigured or current.digest != previous.digest
    # After a failure, `inputs` describes that run and not the result that was kept.
    if study.state == "done" and is_outdated != bool(study.is_outdated):
        offerings.database.run_write(studies.save_outdated_flag, study, is_outdated)
    has_grown = current.score_count >= RENEWAL_GROWTH * previous.score_count
    is_due = is_reconfigured or has_grown or datetime.now(UTC) - study.changed_at >= RENEWAL_INTERVAL
    if is_outdated and is_due and current.score_count and previous.is_renewable:
        arguments = study.course_id, study.name, study.subject, msgspec.to_builtins(current)
        offerings.database.run_write(studies.schedule_study, *arguments)
