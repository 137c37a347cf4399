"""The five published methods, as pure functions of tables. docs/studies.md documents this API."""

lazy from forewarn.studies.common import TooLittleDataError
lazy from forewarn.studies.grade_bands import study_grade_bands
lazy from forewarn.studies.persistence import study_persistence
lazy from forewarn.studies.reading import study_reading
lazy from forewarn.studies.sequences import study_sequences
lazy from forewarn.studies.task import study_task

__all__ = [
    "TooLittleDataError",
    "study_grade_bands",
    "study_persistence",
    "study_reading",
    "study_sequences",
    "study_task",
]
