"""Records launches and panel requests in the audit log."""

from flask import Response, g, request

from forewarn.common.audit_actions import AuditAction
from forewarn.common.staff import LmsUser, Viewer
from forewarn.db.privacy.audit import AuditActor
from forewarn.services.privacy.audit_log import get_course_key
from forewarn.web import audit
from forewarn.web.audit import AuditEvent, AuditRule, describe_change
from forewarn.web.context import get_audit_writer, get_database

# Its use case writes the entry, with the number of students.
_SELF_AUDITED_DOWNLOAD = "panel.lists.export"
_UNKNOWN_ACTOR = AuditActor("panel", "(unknown)")


def _describe_template_change() -> AuditEvent:
    if verb := {"save": "saved", "reset": "reset"}.get(request.form.get("action", "")):
        return describe_change(f"{verb} a message template")
    return AuditEvent("previewed", "a message template")


# A test requires a rule for each route that accepts a POST.
_RULES: dict[str, AuditRule] = {
    "advising.student.page": None,
    "advising.student.write": None,
    "contact.write": None,
    "course_settings.edit": "saved the course settings",
    "course_settings.copy": "copied the settings of the previous term",
    "course_settings.gap": "answered the question about missing data ({question}): {answer}",
    "course_settings.undo_gap": "withdrew an answer about missing data",
    "course_settings.assessments": "saved the assessments",
    "insights.start": "queued the study {study}",
    "insights.task": "saved the settings of a task for studies",
    "my_courses.open": None,
    "own_page.page": None,
    "preferences.own": "saved their own preferences",
    "preferences.templates": _describe_template_change,
    "preferences.limit": "set the sections of the assistant {assistant}",
    "student.page": None,
    "student.chosen": None,
    "terms.final_grades": lambda: describe_change(
        "undid the import of final grades" if "undo" in request.form else "imported the final grades"
    ),
    "terms.previous": lambda: describe_change(
        f"{'restored' if 'restore' in request.form else 'undid'} the settings taken from the previous term"
    ),
    "track_record.ask": "queued the track record",
}
PANEL_AUDIT_RULES = {f"panel.{endpoint}": rule for endpoint, rule in _RULES.items()}


def begin_panel_request() -> None:
    context = g.panel.staff_context
    audit.begin_request_audit(context.staff_member.actor, context.course.key, PANEL_AUDIT_RULES)


def record_panel_request(response: Response) -> Response:
    if "panel" in g and request.endpoint != _SELF_AUDITED_DOWNLOAD:
        context = g.panel.staff_context
        audit.finish_request_audit(context.staff_member.actor, context.course.key, response, audit.describe_page())
    return response


def record_user_action(user: LmsUser, action: AuditAction, what: str) -> None:
    actor = AuditActor("panel", user.key, user.name or user.key)
    get_audit_writer().add_unless_repeated(actor.build_entries(action, what))


def record_launch(viewer: Viewer, origin: str = "launch") -> None:
    actor = AuditActor("panel", viewer.key, viewer.name or viewer.key)
    course_key = get_course_key(get_database(), viewer.course_id)
    get_audit_writer().add(actor.build_entries("signed-in", f"{origin} as {viewer.role}", course_key))


def record_rejected_launch(reason: str) -> None:
    """Repeats are omitted, because anyone can send these requests."""
    if reason != "not_a_launch":
        entries = _UNKNOWN_ACTOR.build_entries("sign-in-failed", f"launch: {reason.replace('_', ' ')}")
        get_audit_writer().add_unless_repeated(entries)


def record_registration(platform_name: str) -> None:
    get_audit_writer().add(_UNKNOWN_ACTOR.build_entries("changed", f"registered the platform {platform_name} by link"))
