"""Logs the current request. A change is logged as its rule or its view describes it, and never by a guess."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from flask import Response, g, request

from forewarn.common.audit_actions import AuditAction
from forewarn.common.text import format_log_value
from forewarn.db.privacy.audit import AuditActor
from forewarn.web.context import get_audit_writer

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class AuditEvent(NamedTuple):
    """`what` must not identify a student, because an erasure clears only `learner_ids`."""

    action: AuditAction
    what: str
    course_key: str | None = None  # if the URL does not have the course
    learner_ids: Sequence[int] = ()


# A string is a template for `describe_change`. None means that the use case writes the entry in its own transaction.
type AuditRule = str | Callable[[], AuditEvent | None] | None


def describe_request(action: AuditAction, what: str) -> None:
    """Overrides the route's rule, for a view that alone knows what happened."""
    g.audit_event = AuditEvent(action, what)


def describe_change(template: str, course_field: str = "") -> AuditEvent:
    """Fills `template` from the path arguments and form fields. The field `course_field` has the course's key."""
    fields = {**request.args.to_dict(), **request.form.to_dict(), **(request.view_args or {})}
    values = defaultdict(str, {name: format_log_value(fields[name]) for name in fields if f"{{{name}}}" in template})
    return AuditEvent("changed", template.format_map(values), format_log_value(fields.get(course_field, "")) or None)


def describe_page() -> str:
    """Returns a name such as "sources: set aside". The URL could contain a token or a student's name."""
    return ": ".join((request.endpoint or "").split(".")[1:]).replace("_", " ")


def begin_request_audit(actor: AuditActor, course_key: str | None, rules: Mapping[str, AuditRule]) -> None:
    """Call this before the view. It spools a provisional entry, so that a change is logged even after a kill."""
    if request.method in SAFE_METHODS:
        return
    if (endpoint := request.endpoint or "") not in rules:
        event: AuditEvent | None = AuditEvent("requested", describe_page())
    elif isinstance(rule := rules[endpoint], str):
        event = describe_change(rule)
    else:
        event = rule() if rule else None
    g.audit_event = event
    if event and event.action in ("changed", "requested"):
        entries = actor.build_entries(event.action, event.what, course_key or event.course_key, event.learner_ids)
        g.audit_spool_file = get_audit_writer().reserve(entries)


def finish_request_audit(actor: AuditActor, course_key: str | None, response: Response, page_name: str) -> None:
    """After a server error the provisional entry stays, since the change may have committed."""
    if response.status_code >= 500 or request.method == "OPTIONS":
        return
    writer, spool_file, event = get_audit_writer(), g.pop("audit_spool_file", None), g.get("audit_event")
    if event and response.status_code < 400 and not g.get("has_error"):
        learner_ids = event.learner_ids or g.get("learner_ids", ())
        writer.add(
            actor.build_entries(event.action, event.what, course_key or event.course_key, learner_ids), spool_file
        )
        return
    if spool_file:
        spool_file.discard()
    is_page = request.method in SAFE_METHODS and response.status_code == 200
    # A form that is shown again, with its errors, still shows the students.
    if is_page or (g.get("learner_ids") and response.status_code in (200, 409, 422)):
        entries = actor.build_entries("viewed", page_name, course_key, g.get("learner_ids", ()))
        if "attachment" in response.headers.get("Content-Disposition", ""):
            writer.add(actor.build_entries("exported", page_name, course_key, g.get("learner_ids", ())))
        else:
            writer.add_unless_repeated(entries)


def release_request_audit(_error: BaseException | None) -> None:
    if spool_file := g.pop("audit_spool_file", None):
        spool_file.close()
