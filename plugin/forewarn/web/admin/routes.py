"""Registers this package's blueprints under /admin, with the hooks and template filters that they share."""

from datetime import UTC, datetime, timedelta
from gettext import NullTranslations
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from babel.dates import format_timedelta
from flask import Blueprint, g, render_template
from markupsafe import Markup
from werkzeug.exceptions import HTTPException

from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.analytics.types import Reason
from forewarn.web import admin
from forewarn.web.admin import audit, auth, helpers, messages
from forewarn.web.context import sanitize_parameters

blueprint = Blueprint("admin", __name__, url_prefix="/admin")
blueprint.before_request(auth.authenticate_request)
blueprint.before_request(sanitize_parameters)
blueprint.before_request(helpers.resolve_course_argument)
blueprint.before_request(audit.begin_admin_request)
blueprint.after_request(auth.save_session_state)
blueprint.after_request(audit.record_admin_request)
# Each module of this package defines its pages in one or more module-level blueprints.
for _module in iter_modules(admin.__path__, f"{admin.__name__}."):
    for _value in list(vars(import_module(_module.name)).values()):
        if isinstance(_value, Blueprint) and _value is not blueprint:
            blueprint.register_blueprint(_value)
blueprint.add_app_template_global(auth.compute_csrf_token)
blueprint.add_app_template_filter(messages.render_message)


@blueprint.context_processor
def _build_template_context() -> dict[str, Any]:
    return {"admin": g.get("admin"), "notices": g.get("notices", ())}


@blueprint.errorhandler(400)
@blueprint.errorhandler(403)
@blueprint.errorhandler(404)
@blueprint.errorhandler(413)
def _handle_client_error(error: HTTPException) -> tuple[str, int]:
    too_large = "That is more than this page takes. The command line can import larger files."
    message = too_large if error.code == 413 else error.description
    return render_template("admin/error.html", message=message), error.code or 400


@blueprint.app_template_filter("relative_time")
def render_relative_time(timestamp: datetime | None, default: str = "Never") -> str:
    """Renders text such as "3 hours ago", which needs no time zone, with the UTC time as its tooltip."""
    if timestamp is None:
        return default
    delta = timestamp - datetime.now(UTC)
    is_now = abs(delta) < timedelta(minutes=1)
    text = "just now" if is_now else format_timedelta(delta, "minute", 1, add_direction=True, locale="en")
    utc, template = timestamp.astimezone(UTC), Markup('<time datetime="{}" title="{}">{}</time>')
    return template.format(utc.isoformat(timespec="seconds"), f"{utc:%Y-%m-%d %H:%M} UTC", text)


@blueprint.app_template_filter("reason_text")
def format_english_reason(reason: Reason) -> str:
    return format_reason(reason, NullTranslations())
