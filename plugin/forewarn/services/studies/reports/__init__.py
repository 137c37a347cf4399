"""One module per study, whose `build_report` converts the study's result to a `StudyReport`."""
