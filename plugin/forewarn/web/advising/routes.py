"""Registers the advisor's blueprints, and logs their requests."""

from typing import Any

from flask import Blueprint, Response, g, request

from forewarn.common.staff import LmsUser
from forewarn.db.advising.advisors import Advisor
from forewarn.services.advising import sign_in
from forewarn.web import audit
from forewarn.web.advising import labels, lists, student
from forewarn.web.context import get_database
from forewarn.web.sessions import ADVISING_PAGE

# Its use case writes the entry, with the number of students.
_SELF_AUDITED_DOWNLOAD = "panel.advising.lists.export"

blueprint = Blueprint("advising", __name__, url_prefix=f"/{ADVISING_PAGE}")
for module in (lists, student):
    blueprint.register_blueprint(module.blueprint)


@blueprint.app_template_global()
def find_advisor(user: LmsUser | None) -> Advisor | None:
    return sign_in.find_advisor(get_database(), user)


@blueprint.context_processor
def _build_template_context() -> dict[str, Any]:
    return {"advisor": g.get("advisor"), "advising_labels": labels}


@blueprint.after_request
def _record_request(response: Response) -> Response:
    if "advisor" in g and request.endpoint != _SELF_AUDITED_DOWNLOAD:
        audit.finish_request_audit(g.advisor.actor, None, response, audit.describe_page())
    return response
