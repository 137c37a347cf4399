"""Connecting an LMS with one token, selecting its courses, and following their sync."""

from collections import Counter
from typing import Any

import msgspec
from flask import Blueprint, Response, abort, render_template, request
from wtforms import Form, PasswordField, SelectField, URLField
from wtforms.validators import InputRequired

from forewarn.integrations.canvas.checks import PERMISSIONS
from forewarn.integrations.check_types import FEATURES
from forewarn.integrations.lms_types import Selection
from forewarn.integrations.moodle import requirements
from forewarn.services.lti.overview import list_platform_overviews
from forewarn.services.operations.health import load_job_status
from forewarn.services.sync import connection_checks, connections, discovery, gradebook_sites
from forewarn.services.sync.connection_progress import ConnectionProgress, load_connection_progress
from forewarn.web.admin.helpers import add_notice, get_form_data, redirect_to, report_errors, validate_on_submit
from forewarn.web.admin.platforms import LMS_KIND_CHOICES
from forewarn.web.context import get_database, get_settings
from forewarn.web.course_settings.forms import TimezoneField
from forewarn.web.pagination import paginate_rows

blueprint = Blueprint("connections", __name__, url_prefix="/connections")
gradebooks_blueprint = Blueprint("gradebooks", __name__, url_prefix="/gradebooks")

_SCOPE_KINDS = ("category", "term", "account")


class SiteForm(Form):
    kind = SelectField("LMS", choices=LMS_KIND_CHOICES)
    address = URLField("Its address", [InputRequired()], description="Such as https://lms.example.edu.")


class TokenForm(SiteForm):
    token = PasswordField("Token", [InputRequired()], render_kw={"autocomplete": "new-password"})


class SelectionForm(Form):
    timezone = TimezoneField("Time zone of the courses", description="Leave it empty to use the LMS's.")


@gradebooks_blueprint.get("/", endpoint="index")
def redirect_to_connections() -> Response:
    return redirect_to("admin.connections.listing")


@blueprint.get("", endpoint="listing")
def show_connections() -> str:
    page = {"form": SiteForm(request.args), "connections": load_connection_progress(get_database())}
    return render_template("admin/connections.html", **page)


@blueprint.route("/new", methods=["GET", "POST"], endpoint="new")
def connect_site() -> Response | str:
    form, site = TokenForm(get_form_data() or request.args), None
    with report_errors():
        site = connections.parse_site_url(form.address.data or "")
    if not site or not form.kind.validate(form):
        return redirect_to(".listing")
    if validate_on_submit(form):
        with report_errors():
            connection_checks.connect_checked_site(get_settings(), get_database(), **form.data)
            progress = _get_progress_or_404(site)
            is_ready = progress.check and progress.check.is_ok and not progress.connection.selection
            return redirect_to(".courses" if is_ready else ".site", site=site, notice=f"Saved the token for {site}.")
    page = {"moodle": requirements, "permissions": PERMISSIONS}
    return render_template("admin/connection_new.html", form=form, site=site, **page)


@blueprint.get("/forewarn-role.xml", endpoint="role_file")
def download_role_preset() -> Response:
    return Response(
        requirements.build_role_preset(), headers={"Content-Disposition": "attachment"}, mimetype="text/xml"
    )


@blueprint.get("/forewarn-user.csv", endpoint="user_file")
def download_user_csv() -> Response:
    return Response(requirements.build_user_csv(), headers={"Content-Disposition": "attachment"}, mimetype="text/csv")


@blueprint.get("/site", endpoint="site")
def show_connection() -> str:
    progress = _get_progress_or_404(request.args.get("site", ""))
    stored, overviews = progress.connection, list_platform_overviews(get_database())
    return render_template(
        "admin/connection.html",
        progress=progress,
        courses=paginate_rows(progress.courses),
        form=TokenForm(kind=stored.kind, address=stored.site),
        features=FEATURES,
        grant_hints=connection_checks.GRANT_HINTS,
        has_scheduler=load_job_status(get_database())[1],
        registration=next((row for row in overviews if row.platform.url == stored.site), None),
    )


@blueprint.route("/courses", methods=["GET", "POST"], endpoint="courses")
def select_courses() -> Response | str:
    stored = _get_progress_or_404(request.args.get("site", "")).connection
    selection = msgspec.convert(stored.selection or {}, Selection)
    form, scopes, rows = SelectionForm(get_form_data(), timezone=selection.timezone), None, None
    if request.method == "POST":
        ids: dict[str, Any] = {f"{kind}_ids": tuple(request.form.getlist(kind)) for kind in _SCOPE_KINDS}
        selection = Selection(timezone=form.timezone.data or "", **ids)
    with report_errors():
        scopes = discovery.fetch_scopes(get_settings(), get_database(), stored.site)
        if validate_on_submit(form):
            if "save" in request.form:
                discovery.save_selection(get_settings(), get_database(), stored.site, selection)
                return redirect_to(".site", site=stored.site, notice="Saved. The sync starts within a minute.")
            rows = discovery.preview_selection(get_settings(), get_database(), stored.site, selection)
    selected_ids = {kind: getattr(selection, f"{kind}_ids") for kind in _SCOPE_KINDS}
    page = {"scopes": scopes, "selected_ids": selected_ids, "status_counts": Counter(row.status for row in rows or ())}
    return render_template("admin/connection_courses.html", connection=stored, form=form, rows=rows, **page)


@blueprint.post("/check", endpoint="check")
def check_connection() -> Response:
    with report_errors():
        result = connection_checks.check_connection(get_settings(), get_database(), request.form["site"])
        add_notice("Checked the token again.", "good" if result.is_ok else "warn")
    return _redirect_to_site()


@blueprint.post("/sync", endpoint="sync")
def queue_sync() -> Response:
    with report_errors():
        if course_key := request.form.get("course"):
            gradebook_sites.request_gradebook_pull(get_database(), course_key)
        else:
            gradebook_sites.request_sync(get_database(), request.form["site"])
        add_notice("The sync starts within a minute.")
    return _redirect_to_site()


@blueprint.post("/deselect", endpoint="deselect")
def clear_selection() -> Response:
    with report_errors():
        discovery.clear_selection(get_settings(), get_database(), request.form["site"])
        add_notice("No course is selected now. The courses stay, and their marks are still pulled.")
    return _redirect_to_site()


@blueprint.post("/remove", endpoint="remove")
def disconnect_site() -> Response:
    with report_errors():
        connections.disconnect_site(get_database(), request.form["site"])
        add_notice("Removed the token. The courses and marks already pulled stay.")
    return redirect_to(".listing")


def _redirect_to_site() -> Response:
    return redirect_to(".site", site=request.form["site"])


def _get_progress_or_404(site: str) -> ConnectionProgress:
    by_site = {progress.connection.site: progress for progress in load_connection_progress(get_database())}
    return by_site.get(site) or abort(404, "There is no such connection.")
