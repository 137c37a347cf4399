"""Tokens of the JSON API."""

from datetime import date

from flask import Blueprint, render_template, request

from forewarn.common import api_access
from forewarn.errors import ForewarnError
from forewarn.services.api import tokens
from forewarn.web.admin.helpers import register_action, report_errors
from forewarn.web.context import get_base_url, get_database

blueprint = Blueprint("api_tokens", __name__, url_prefix="/api-tokens")


@blueprint.route("", methods=["GET", "POST"], endpoint="listing")
def edit_tokens() -> str:
    secret = None
    if request.method == "POST":
        with report_errors():
            secret = tokens.issue_token(get_database(), _parse_token_form())
    summaries = tokens.list_token_summaries(get_database())
    page = {"summaries": summaries, "secret": secret, "api_url": f"{get_base_url()}/api/v1", "access": api_access}
    return render_template("admin/api_tokens.html", categories=tokens.list_categories(get_database()), **page)


@register_action(blueprint, "/revoke", endpoint="revoke", next_page=".listing")
def revoke_token() -> str:
    tokens.revoke_token(get_database(), request.form["name"])
    return f"Revoked the token {request.form['name']}."


def _parse_token_form() -> tokens.TokenRequest:
    form = request.form
    try:
        last_day = date.fromisoformat(form["last_day"]) if form.get("last_day") else None
        requests_per_minute = int(form.get("requests_per_minute") or api_access.DEFAULT_REQUESTS_PER_MINUTE)
    except ValueError as error:
        raise ForewarnError("Write the last day as YYYY-MM-DD, and the limit as a whole number.") from error
    return tokens.TokenRequest(
        name=form.get("name", "").strip(),
        resources=form.getlist("resource"),
        is_site_wide="site" in form,
        course_keys=list(filter(None, map(str.strip, form.get("courses", "").splitlines()))),
        categories=form.getlist("category"),
        advisor=form.get("advisor", "").strip(),
        last_day=last_day,
        requests_per_minute=requests_per_minute,
    )
