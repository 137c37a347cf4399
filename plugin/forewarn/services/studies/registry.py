"""Every study, by name. The runner, the reports, the panel and the `forewarn study` subcommands all read `STUDIES`.

Imports are lazy, and resolved only when called, so that `forewarn --help` loads no numerical library.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

lazy from forewarn import studies
lazy from forewarn.common.localizer import Localizer
lazy from forewarn.records import Records
lazy from forewarn.services.studies import inputs
lazy from forewarn.services.studies.reports import grade_bands, persistence, reading, sequences, task
lazy from forewarn.services.studies.reports.types import Result, StudyReport, StudySummary
lazy from forewarn.services.studies.runner import StudyRun
lazy from forewarn.services.studies.types import ClassFindings

# `type` statements are evaluated lazily, whereas NamedTuple would evaluate these as field annotations at import time.
type ResultFunction = Callable[[StudyRun], Result]
type ReportModuleLoader = Callable[[], ReportModule]
type InputSelector = Callable[[Records, str], inputs.InputSelection]  # (records, subject)
type SubjectLister = Callable[[ClassFindings], Collection[str]]


class ReportModule(Protocol):
    def summarize_result(self, result: Result, localizer: Localizer) -> StudySummary: ...

    def build_report(self, result: Result, localizer: Localizer) -> StudyReport: ...


class StudyOption(NamedTuple):
    """A command-line option. It is required unless it has a `default` or is `multiple`."""

    name: str
    help: str
    field: str = "subjects"  # of StudyRequest; every field but `subjects` holds positive integers
    multiple: bool = False
    default: int | None = None
    maximum: int | None = None


class StudyDefinition(NamedTuple):
    help: str
    compute_result: ResultFunction
    load_report_module: ReportModuleLoader
    select_inputs: InputSelector
    options: Sequence[StudyOption] = ()
    list_subjects: SubjectLister = lambda findings: [""]  # the choices in the panel
    trains_on_earlier_offerings: bool = False  # if so, an earlier offering cannot be its fallback


STUDIES = {
    "reading": StudyDefinition(
        "How early reading behaviour warns of a low score.",
        lambda run: studies.study_reading(run.records, run.subject, trials=run.request.trials, progress=run.progress),
        lambda: reading,
        lambda records, subject: inputs.select_reading_inputs(records, subject),
        options=[
            StudyOption("assessment", "The test that the reading prepares for."),
            StudyOption("trials", "Repeats of the folds.", "trials", default=30, maximum=1000),
        ],
        list_subjects=lambda findings: findings.tests,
    ),
    "task": StudyDefinition(
        "How early failure on a task can be seen.\n\n"
        "Unless told otherwise, the windows are 1, 3, 5 and 7 actions, and 30 and 60 seconds.",
        lambda run: studies.study_task(
            run.records, run.subject, actions=run.request.actions, seconds=run.request.seconds, progress=run.progress
        ),
        lambda: task,
        lambda records, subject: inputs.select_task_inputs(records, subject),
        options=[
            StudyOption("item", "The interactive task."),
            StudyOption("actions", "Windows of the first N actions.", "actions", multiple=True),
            StudyOption("seconds", "Windows of the first N seconds.", "seconds", multiple=True),
        ],
        list_subjects=lambda findings: findings.tasks,
    ),
    "sequences": StudyDefinition(
        "Which paths through a task lead to success.",
        lambda run: studies.study_sequences(run.records, run.request.subjects, progress=run.progress),
        lambda: sequences,
        lambda records, subject: inputs.select_task_inputs(records, ""),
        options=[StudyOption("item", "A task; repeatable. By default, every task.", multiple=True)],
    ),
    "persistence": StudyDefinition(
        "Productive struggle or wheel-spinning on homework.",
        lambda run: studies.study_persistence(run.records, progress=run.progress),
        lambda: persistence,
        lambda records, subject: inputs.select_homework_inputs(records),
    ),
    "grade-bands": StudyDefinition(
        "The final grade from the first few tasks.",
        lambda run: studies.study_grade_bands(
            run.records, run.offerings.earlier_records, today=run.offerings.day, progress=run.progress
        ),
        lambda: grade_bands,
        lambda records, subject: inputs.select_grade_inputs(records),
        trains_on_earlier_offerings=True,
    ),
}


def build_study_report(result: Result, localizer: Localizer) -> StudyReport:
    return STUDIES[result["study"]].load_report_module().build_report(result, localizer)


def summarize_study_result(result: Result, localizer: Localizer) -> StudySummary:
    return STUDIES[result["study"]].load_report_module().summarize_result(result, localizer)
