"""The fallback profile for activities and scored submissions. It covers H5P, cmi5 and the video profile."""

from typing import Any

from forewarn.common.statement_kind import StatementKind
from forewarn.integrations.xapi.profiles import base
from forewarn.integrations.xapi.statement import Activity, Statement

_NON_LEARNING_VERBS = {
    *("registered", "unregistered", "enrolled", "unenrolled", "enroll", "unenroll", "assign", "assigned", "invited"),
    *("login", "logout", "logged-in", "logged-out", "loggedin", "loggedout", "voided"),
    *("satisfied", "waived", "abandoned", "awarded", "achieved", "forfeited", "uncompleted"),
}
_TYPES_BY_KIND = {
    "reading": ("book", "ebook", "chapter", "page", "webpage", "article", "document", "file", "lesson", "slide"),
    "video": ("video", "audio"),
    "quiz": ("assessment", "quiz", "exam", "practice-assessment", "proctored-assessment", "timed-assessment"),
    "homework": ("cmi.interaction", "question", "problem", "assignment", "school-assignment", "homework", "exercise"),
    "forum": ("discussion", "forum", "forum-topic", "forum-reply", "comment"),
    "task": ("simulation", "task", "performance"),
    "navigation": ("course", "section", "module", "lms", "link"),
}
_KIND_BY_TYPE = {name: kind for kind, names in _TYPES_BY_KIND.items() for name in names}
_H5P_SUBCONTENT_SEPARATOR = "?subContentId="
_CMI5_CATEGORY_IRI = "https://w3id.org/xapi/cmi5/context/categories/cmi5"


def map_statement(statement: Statement, extensions: dict[str, Any]) -> base.MappedStatement:
    target, action = statement.object, base.map_verb_to_action(statement.verb.id)
    is_activity = target.object_type not in ("StatementRef", "SubStatement", "Agent", "Group")
    item, is_part, _ = (target.id or "").partition(_H5P_SUBCONTENT_SEPARATOR) if is_activity else ("", "", "")
    score = None if is_part else _infer_score(statement, action)
    meaning = StatementKind.ACTIVITY
    if base.extract_short_name(statement.verb.id) in _NON_LEARNING_VERBS:
        meaning = StatementKind.NOTHING
    elif item and not is_part:
        meaning = _classify_statement(statement, action, score is not None)
    kind = _infer_item_kind(statement, meaning)
    mapped_score: tuple[float | None, float | None] | None = score
    if score and score[0] == 0 and _is_zero_a_placeholder(statement):
        mapped_score = None, score[1]
    if kind == "task":
        task_action = base.coerce_label(extensions.get("action")) or action
        action = "END" if action == "COMPLETE" else base.coerce_action(task_action)
    elif meaning == StatementKind.SUBMISSION and action != "ANSWER":
        action = "SUBMIT"
    return base.MappedStatement(
        meaning=meaning,
        action=action,
        activities=(*base.list_activity_ids(statement), item) if is_part else base.list_activity_ids(statement),
        item=item or None,
        title=None if is_part else target.title,
        kind=kind,
        page=base.coerce_page_number(extensions.get("page")),
        attempt=base.coerce_label(extensions.get("attempt-id") or extensions.get("attempt")),
        score=mapped_score,
    )


def _is_course_level(statement: Statement) -> bool:
    """Excludes a content package of type "course", which has a parent course or is a cmi5 unit."""
    target = statement.object
    return _is_course(target) and not any(
        activity.id == _CMI5_CATEGORY_IRI or (_is_course(activity) and activity.id != target.id)
        for activity in statement.list_context_activities()
    )


def _is_course(activity: Activity) -> bool:
    return base.extract_short_name(activity.type) == "course" or "/course/view.php" in (activity.id or "")


def _infer_score(statement: Statement, action: str) -> tuple[float, float | None] | None:
    score, success = base.extract_score(statement), statement.result.success if statement.result else None
    if score is None and action == "ANSWER" and success is not None:
        return float(success), 1
    return score


def _is_zero_a_placeholder(statement: Statement) -> bool:
    """True for an unfinished attempt, and for H5P's free-text answers, which have `max` and `scaled` but no `raw`."""
    if not (result := statement.result) or not result.score:
        return False
    return result.completion is False or (result.score.raw is None and result.score.max is not None)


def _classify_statement(statement: Statement, action: str, is_scored: bool) -> StatementKind:
    if _is_course_level(statement):
        if is_scored or action in ("PASS", "FAIL"):
            return StatementKind.OUTCOME
        return StatementKind.NOTHING if action in ("COMPLETE", "GRADE") else StatementKind.ACTIVITY
    has_instructor = statement.context and statement.context.instructor
    if action == "GRADE" and (has_instructor or base.extract_short_name(statement.verb.id) != "scored"):
        return StatementKind.GRADE if is_scored else StatementKind.NOTHING
    return StatementKind.SUBMISSION if is_scored or action == "SUBMIT" else StatementKind.ACTIVITY


def _infer_item_kind(statement: Statement, meaning: StatementKind) -> str:
    kind = _KIND_BY_TYPE.get(base.extract_short_name(statement.object.type))
    if meaning in (StatementKind.SUBMISSION, StatementKind.GRADE) and kind in (None, "navigation"):
        return "homework"
    return kind or ("video" if "/xapi/video/" in statement.verb.id else "other")
