"""Runs one study on a stored course, stores its result and writes its report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits

from forewarn.common.localizer import Localizer
from forewarn.common.rendering import format_indented_json, render_standalone
from forewarn.db.changes.statements import track_changes
from forewarn.db.courses.catalog import StoredCourse, get_course_by_key
from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.db.scoring.studies import save_study
from forewarn.errors import ForewarnError
from forewarn.records import Records
from forewarn.services.studies.inputs import compute_study_inputs
from forewarn.services.studies.offerings import CourseOfferings
from forewarn.services.studies.registry import STUDIES, build_study_report
from forewarn.services.studies.reports.common import describe_term
from forewarn.studies.common import ProgressCallback, StudyResult, TooLittleDataError
from forewarn.studies.reading.study import DEFAULT_TRIAL_COUNT


@dataclass(frozen=True)
class StudyRequest:
    name: str
    subjects: Sequence[str] = ()  # an assessment key, or item keys
    trials: int = DEFAULT_TRIAL_COUNT
    actions: Sequence[int] = ()
    seconds: Sequence[int] = ()
    is_from_panel: bool = False  # if so, an earlier offering is the fallback, and the result is renewed automatically


@dataclass(frozen=True)
class StudyRun:
    request: StudyRequest
    offerings: CourseOfferings
    records: Records  # of the requested course, or of the earlier offering that is its fallback
    progress: ProgressCallback

    @property
    def subject(self) -> str:
        return self.request.subjects[0]


def load_course(database: Database, course_key: str) -> StoredCourse:
    return database.run_read(get_course_by_key, course_key)


def run_study(
    database: Database, course: StoredCourse, request: StudyRequest, progress: ProgressCallback
) -> StudyResult:
    track_changes(database)
    offerings = CourseOfferings(database, course, course.settings.to_local_date(datetime.now(UTC)))
    run = StudyRun(request, offerings, offerings.records, progress)
    with threadpool_limits(1):  # the matrices are small, so more threads would only add synchronization overhead
        try:
            result = _compute_result(run)
        except DatabaseUnavailableError:
            raise
        except ForewarnError as error:  # a task or a test may so far exist only in an earlier offering
            if not request.is_from_panel:
                raise
            if not (result := _run_on_earlier_offering(run)):
                raise TooLittleDataError(str(error)) from error
    anonymous_result = {key: value for key, value in result.items() if key != "learners"}
    subject = ", ".join(request.subjects)
    inputs = compute_study_inputs(offerings, request.name, subject)
    inputs = msgspec.structs.replace(inputs, is_renewable=request.is_from_panel)
    database.run_write(save_study, course.id, request.name, subject, anonymous_result, msgspec.to_builtins(inputs))
    return result


def write_report(result: StudyResult, output_directory: Path, localizer: Localizer) -> None:
    """Writes result.json and a self-contained report.html."""
    report, term = build_study_report(result, localizer), describe_term(result, localizer)
    page = render_standalone("reports/page.html", report=report, term=term, localizer=localizer)
    (output_directory / "result.json").write_text(format_indented_json(result), encoding="utf-8")
    (output_directory / "report.html").write_text(page, encoding="utf-8")


def _run_on_earlier_offering(run: StudyRun) -> StudyResult:
    """Returns the result for the latest earlier offering on which the study succeeds, or else an empty dict."""
    if STUDIES[run.request.name].trains_on_earlier_offerings:
        return {}
    candidates = [(records, run.request) for records in run.offerings.earlier_records]
    if run.request.subjects:
        matches = run.offerings.find_earlier_assessments(run.subject)
        candidates = [(records, replace(run.request, subjects=[key])) for records, key in matches]
    for records, request in candidates:
        with suppress(ForewarnError):
            earlier_run = replace(run, records=_apply_task_settings(run.offerings, records), request=request)
            return _compute_result(earlier_run) | {"is_earlier_offering": True}
    return {}


def _apply_task_settings(offerings: CourseOfferings, earlier: Records) -> Records:
    """Gives `earlier` this course's reference paths and merged actions, which the findings also use."""
    tasks = tuple(
        msgspec.structs.replace(task, item=key)
        for task in offerings.records.course.studies.tasks
        for records, key in offerings.find_earlier_assessments(task.item)
        if records is earlier
    )
    studies = msgspec.structs.replace(earlier.course.studies, tasks=tasks)
    return replace(earlier, course=msgspec.structs.replace(earlier.course, studies=studies))


def _compute_result(run: StudyRun) -> StudyResult:
    name, course = run.request.name, run.records.course
    metadata = {"study": name, "course": course.key, "course_name": course.name, "made_on": str(run.offerings.day)}
    metadata |= {"course_start": str(course.start), "course_end": str(course.end)}
    return metadata | STUDIES[name].compute_result(run)
