"""Moodle's logstore_xapi, in its dialects before and since version 4.8."""

import re
from functools import lru_cache

from forewarn.common.moodle_events import get_module_event_kind, is_student_initiated, is_submission_event
from forewarn.common.statement_kind import CLEARABLE_ZERO_DETAIL, ESSAY_ANSWER_DETAIL, StatementKind
from forewarn.integrations.xapi.profiles import base
from forewarn.integrations.xapi.statement import Activity, Statement

_INFO_EXTENSION_IRI = "http://lrs.learninglocker.net/define/extensions/info"
_MODULE_URL_PATTERN = re.compile(r"/mod/(\w+)/view\.php\?id=\d+")
_ATTEMPT_URL_PATTERN = re.compile(r"attempt\.php\?attempt=(\d+)")
_GROUP_URL_PATTERN = re.compile(r"/group/index\.php\?id=(\d+)")


def map_statement(statement: Statement) -> base.MappedStatement | None:
    extensions = statement.context and statement.context.extensions
    info = extensions.get(_INFO_EXTENSION_IRI) if isinstance(extensions, dict) else None
    if not isinstance(info, dict) or not isinstance(name := info.get("event_name"), str):
        return None
    activities = [statement.object, *statement.list_context_activities("parent", "grouping")]
    item, module, title = _find_course_module(activities)
    action = base.map_verb_to_action(statement.verb.id)
    meaning = _classify_event(name.rpartition("\\")[2], module, action)
    course_ids = [activity.id for activity in activities if activity.id and "/course/view.php" in activity.id]
    attempt_id = _find_attempt_id(activities + statement.list_context_activities("other")) if module == "quiz" else None
    score = _extract_score(statement, meaning) if meaning in (StatementKind.SUBMISSION, StatementKind.GRADE) else None
    is_zero_grade = score and score[0] == 0 and meaning == StatementKind.GRADE
    return base.MappedStatement(
        meaning=meaning,
        action="SUBMIT" if meaning == StatementKind.SUBMISSION else action,
        activities=(*course_ids, item) if item else tuple(course_ids),
        item=item,
        title=title,
        kind=get_module_event_kind(module),
        page=base.coerce_page_number((activities[0].id or "").partition("chapterid=")[2]) if module == "book" else None,
        attempt=attempt_id,
        detail=CLEARABLE_ZERO_DETAIL if is_zero_grade else _extract_detail(statement.object, module, action),
        score=score,
    )


def _extract_score(statement: Statement, meaning: StatementKind) -> tuple[float | None, float | None] | None:
    """logstore_xapi sends a null grade as `raw: 0`, and early versions send Moodle's -1 (no grade) unchanged.

    A quiz's grade is null until its essays are graded, and an assignment's if staff save only feedback.
    """
    score, result = base.extract_score(statement), statement.result
    if not (score and result and result.score) or (raw := result.score.raw) is None or raw > 0:
        return score
    is_zero_grade = raw == 0 and meaning == StatementKind.GRADE and result.response is None and score[0] >= 0
    return score if is_zero_grade else (None, score[1])


def _extract_detail(target: Activity, module: str | None, action: str) -> str | None:
    """Returns a group's id, or marks a lesson's essay answer: the lesson's score counts it as 0 until it is graded."""
    if not module:
        match = _GROUP_URL_PATTERN.search(target.id or "")
        return base.coerce_label(match[1]) if match else None
    is_essay = target.definition and target.definition.interaction_type == "long-fill-in"
    return ESSAY_ANSWER_DETAIL if is_essay and module == "lesson" and action == "ANSWER" else None


def _find_course_module(activities: list[Activity]) -> tuple[str | None, str | None, str | None]:
    """Returns the URL, type and title of the course module, which is the object or a context activity."""
    for activity in activities:
        if activity.id and (match := _MODULE_URL_PATTERN.search(activity.id)):
            url = activity.id[: match.end()]
            return url, match[1], next((other.title for other in activities if other.id == url), None)
    return (activities[0].id, "forum", None) if "/mod/forum/" in (activities[0].id or "") else (None, None, None)


@lru_cache(maxsize=1024)
def _classify_event(event: str, module: str | None, action: str) -> StatementKind:
    if event == "submission_graded":
        return StatementKind.GRADE
    if not is_student_initiated(event):
        return StatementKind.NOTHING
    # A submitted quiz also sends one `answered` for each question, under the same event.
    if is_submission_event(event, module) and action != "ANSWER":
        return StatementKind.SUBMISSION
    return StatementKind.ACTIVITY


def _find_attempt_id(activities: list[Activity]) -> str | None:
    matches = (_ATTEMPT_URL_PATTERN.search(activity.id or "") for activity in activities)
    return next((base.coerce_label(match[1]) for match in matches if match), None)
