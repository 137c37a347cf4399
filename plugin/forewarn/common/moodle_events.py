"""Classifies Moodle events and modules, for both xAPI statements and log files."""

import re

# The action under which a log import stores an enrolment among the events. It is not learner activity.
ENROLMENT_ACTION = "MOODLE_ENROLMENT"

# Events whose actor is the student even when staff or Moodle triggered them.
_NON_STUDENT_EVENT_PATTERN = re.compile(
    r"user_|group_(?!message)|badge_(?!viewed)|certificate_|program_|course_complet|course_module_completion"
    r"|(discussion_)?subscription_|submission_(un)?locked|attempt_(becameoverdue|abandoned|reviewed)"
    r"|question_manually_graded|essay_assessed|take_attendance|note_"
)
_SUBMISSION_EVENT_BY_MODULE = {
    "assign": "assessable_submitted",
    "quiz": "attempt_submitted",
    "lesson": "lesson_ended",
    "scorm": "scoreraw_submitted",
    "hvp": "attempt_submitted",
    "turnitintooltwo": "add_submission",
}
_EVENT_KIND_BY_MODULE = {
    **dict.fromkeys(("book", "page", "resource", "folder", "lesson", "imscp", "url"), "reading"),
    **dict.fromkeys(("assign", "workshop", "turnitintooltwo"), "homework"),
    **dict.fromkeys(("forum", "chat"), "forum"),
    "quiz": "quiz",
}

# Maps the prefix of a Moodle heading, as in "Quiz: Week 1", to the module name in the activity's URL.
MODULE_BY_HEADING_PREFIX = {
    "assignment": "assign",
    "database": "data",
    "external tool": "lti",
    "h5p": "h5pactivity",
    "interactive content": "hvp",
    "scorm package": "scorm",
    "turnitin assignment 2": "turnitintooltwo",
    **{name: name for name in ("attendance", "forum", "glossary", "lesson", "quiz", "workshop")},
}


def is_student_initiated(event: str) -> bool:
    """`event` is the unqualified name of the event class, such as attempt_submitted."""
    return not _NON_STUDENT_EVENT_PATTERN.match(event)


def is_submission_event(event: str, module: str | None) -> bool:
    return event == _SUBMISSION_EVENT_BY_MODULE.get(module or "")


def get_module_event_kind(module: str | None) -> str:
    return _EVENT_KIND_BY_MODULE.get(module, "other") if module else "navigation"
