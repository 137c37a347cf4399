"""Registers the panel's blueprints under /panel/<token>/."""

from typing import Any

from flask import Blueprint, g, render_template
from werkzeug.exceptions import HTTPException

from forewarn.web.advising import routes as advising
from forewarn.web.context import sanitize_parameters
from forewarn.web.panel import (
    audit,
    contact,
    course_settings,
    insights,
    labels,
    lists,
    my_courses,
    overview,
    own_page,
    preferences,
    student,
    terms,
    track_record,
)

blueprint = Blueprint("panel", __name__, url_prefix="/panel/<token>")
blueprint.before_request(sanitize_parameters)
blueprint.after_request(audit.record_panel_request)
for module in (
    lists,
    student,
    contact,
    overview,
    insights,
    preferences,
    course_settings,
    track_record,
    my_courses,
    terms,
    own_page,
    advising,
):
    blueprint.register_blueprint(module.blueprint)


@blueprint.url_value_preprocessor
def _extract_url_token(_: str | None, values: dict[str, Any] | None) -> None:
    g.token = (values or {}).pop("token")


@blueprint.url_defaults
def _add_url_token(_: str, values: dict[str, Any]) -> None:
    if "token" not in values:
        values["token"] = g.token


@blueprint.context_processor
def _build_template_context() -> dict[str, Any]:
    return {"panel": g.get("panel"), "labels": labels}


@blueprint.errorhandler(400)
@blueprint.errorhandler(403)
@blueprint.errorhandler(404)
def _handle_client_error(error: HTTPException) -> tuple[str, int]:
    return render_template("panel/refused.html", message=error.description), error.code or 400
