"""The audit log page, and the hook that records console requests in the audit log."""

from datetime import date

from flask import Blueprint, Response, g, render_template, request

from forewarn.common.audit_actions import AUDIT_ACTIONS
from forewarn.common.text import format_log_value
from forewarn.common.tokens import hash_token
from forewarn.db.courses.setup import MAX_ID
from forewarn.db.privacy.audit import AuditActor, AuditFilter
from forewarn.services import admin_accounts
from forewarn.services.privacy.audit_log import search_audit_log
from forewarn.web.admin.audit_rules import ADMIN_AUDIT_RULES, PREVIEW_PAGES
from forewarn.web.audit import (
    begin_request_audit,
    describe_change,
    describe_page,
    describe_request,
    finish_request_audit,
)
from forewarn.web.context import get_audit_writer, get_database
from forewarn.web.pagination import DEFAULT_PAGE_SIZE

blueprint = Blueprint("audit", __name__, url_prefix="/audit")

FLUSH_TIMEOUT_SECONDS = 0.25
UNKNOWN_ADMIN_NAME = "(unknown name)"
_SIGN_IN_ENDPOINT, _INVITATION_ENDPOINT = "admin.accounts.sign_in", "admin.accounts.welcome"
_SELF_AUDITED_DOWNLOAD = "admin.students.export"


@blueprint.get("", endpoint="entries")
def show_audit_log() -> str:
    get_audit_writer().flush_with_timeout(FLUSH_TIMEOUT_SECONDS)
    args = request.args
    learner_ids = [learner_id for learner_id in args.getlist("student", int) if 0 < learner_id <= MAX_ID]
    filters = AuditFilter(
        actor=args.get("actor", "").strip(),
        action=args.get("action"),
        course=args.get("course", "").strip(),
        learner_ids=learner_ids if "student" in args else None,
        since=args.get("since", type=date.fromisoformat),
        until=args.get("until", type=date.fromisoformat),
    )
    page_number = min(max(1, args.get("page", 1, int)), MAX_ID)
    entries = search_audit_log(get_database(), filters, DEFAULT_PAGE_SIZE + 1, (page_number - 1) * DEFAULT_PAGE_SIZE)
    filter_args = {name: values for name, values in args.lists() if name in (*filters.__struct_fields__, "student")}
    has_more = len(entries) > DEFAULT_PAGE_SIZE
    page = {"entries": entries[:DEFAULT_PAGE_SIZE], "has_more": has_more, "page_number": page_number}
    return render_template("admin/audit.html", filters=filters, filter_args=filter_args, actions=AUDIT_ACTIONS, **page)


def get_admin_actor() -> AuditActor:
    return AuditActor("console", g.admin.name)


def begin_admin_request() -> None:
    if g.admin:
        begin_request_audit(get_admin_actor(), _find_course_key(), ADMIN_AUDIT_RULES)
        if request.method == "GET" and (template := PREVIEW_PAGES.get(request.endpoint or "")):
            describe_request("previewed", describe_change(template).what)


def record_admin_request(response: Response) -> Response:
    if request.method == "POST" and request.endpoint in (_SIGN_IN_ENDPOINT, _INVITATION_ENDPOINT):
        _record_sign_in(response)
    elif g.get("admin") and request.endpoint != _SELF_AUDITED_DOWNLOAD:
        name = (request.view_args or {}).get("name")  # a platform's
        page_name = f"{describe_page()} ({format_log_value(name)})" if name else describe_page()
        finish_request_audit(get_admin_actor(), _find_course_key(), response, page_name)
    return response


def _find_course_key() -> str | None:
    return g.course.settings.key if "course" in g else None


def _record_sign_in(response: Response) -> None:
    database, writer, is_invitation = get_database(), get_audit_writer(), request.endpoint == _INVITATION_ENDPOINT
    if response.status_code == 303 and (session := admin_accounts.find_session(database, hash_token(g.cookie))):
        what = "the console, after setting a password by link" if is_invitation else "the console"
        writer.add(AuditActor("console", session[0].name).build_entries("signed-in", what))
    elif not is_invitation and g.get("has_error") and request.form.get("name") and request.form.get("password"):
        # Any other name is left out, because it may be a password typed into the wrong field.
        name = admin_accounts.normalize_admin_name(request.form["name"])
        is_known = any(admin.name == name for admin in admin_accounts.list_admins(database))
        actor = AuditActor("console", name if is_known else UNKNOWN_ADMIN_NAME)
        if response.status_code == 429:  # no rate limit bounds these
            writer.add_unless_repeated(actor.build_entries("sign-in-failed", "the console: too many attempts"))
        else:
            writer.add(actor.build_entries("sign-in-failed", "the console: wrong name or password"))
