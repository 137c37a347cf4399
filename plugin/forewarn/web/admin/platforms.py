"""The LMSs that may launch Forewarn."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
from flask import Blueprint, Response, abort, render_template, request
from wtforms import BooleanField, Field, Form, SelectChoice, SelectField, StringField, TextAreaField, ValidationError
from wtforms.validators import DataRequired

from forewarn.integrations.lti import keys, urls
from forewarn.integrations.lti.configuration import CUSTOM_VARIABLES, build_canvas_configuration
from forewarn.services.courses.queries import list_courses
from forewarn.services.lti import platforms, registration
from forewarn.services.lti.diagnostics import DiagnosticResult, diagnose_platform
from forewarn.services.lti.overview import PlatformOverview, list_platform_overviews
from forewarn.services.student_page.settings import is_student_page_enabled
from forewarn.web.admin import helpers
from forewarn.web.admin.helpers import add_notice, get_form_data, redirect_to, report_errors, validate_on_submit
from forewarn.web.context import get_database, get_settings
from forewarn.web.course_settings.forms import FormData, TimezoneField, strip_text
from forewarn.web.pagination import paginate_rows

LMS_KIND_CHOICES = [SelectChoice("moodle", "Moodle"), SelectChoice("canvas", "Canvas")]
TIMEZONE_HINT = (
    "For the courses that launches create. Without it, each course's zone is a guess until someone confirms it."
)

blueprint = Blueprint("platforms", __name__, url_prefix="/platforms")


def _build_required_field(label: str, description: str = "") -> StringField:
    return StringField(label, [DataRequired()], filters=[strip_text], description=description)


class InvitationForm(Form):
    kind = SelectField("LMS", choices=LMS_KIND_CHOICES)
    url = _build_required_field("Its address", "As staff browse it, such as https://moodle.example.edu.")
    name = _build_required_field("Short name", "Letters, digits and hyphens. Its courses' keys begin with this.")
    timezone = TimezoneField("Time zone", description=TIMEZONE_HINT)


class ManualRegistrationForm(InvitationForm):
    kind = SelectField("LMS", choices=[*LMS_KIND_CHOICES, SelectChoice("other", "Another")])
    client_id = _build_required_field("Client id")
    deployments = TextAreaField("Deployment ids, one on each line", description="Canvas needs none.")
    self_hosted = BooleanField("This is a Canvas outside Instructure's cloud")
    issuer = StringField("Issuer", filters=[strip_text])
    auth_url = StringField("Authorisation address", filters=[strip_text])
    token_url = StringField("Token address", filters=[strip_text])
    jwks_url = StringField("Public keys' address", filters=[strip_text])

    def validate_deployments(self, field: Field) -> None:
        if self.kind.data != "canvas" and not strip_text(field.data):
            raise ValidationError("Copy the deployment id from the LMS.")

    def validate_kind(self, field: Field) -> None:
        if field.data == "other" and not all(self[name].data for name in platforms.ENDPOINT_FIELDS):
            raise ValidationError("For another LMS, fill in all four endpoints below.")


class PlatformSettingsForm(Form):
    timezone = TimezoneField("Time zone", description=TIMEZONE_HINT)
    admits_administrators = BooleanField("Let in the LMS's administrators who do not teach the course")
    sends_usernames = BooleanField("Moodle's statements name people by username")
    deployments = TextAreaField("Deployment ids, one on each line")
    other_origins = TextAreaField(
        "Other addresses of this LMS, one on each line", description="Such as a vanity domain."
    )
    auth_url = _build_required_field("Authorisation address")
    token_url = _build_required_field("Token address")
    jwks_url = _build_required_field("Public keys' address")

    def validate_deployments(self, field: Field) -> None:
        if field.object_data and not strip_text(field.data):
            raise ValidationError("Keep at least one. To stop all launches, remove the platform.")


@blueprint.route("", methods=["GET", "POST"], endpoint="listing")
def show_platforms() -> str:
    form, link, site_url = InvitationForm(get_form_data()), None, None
    if validate_on_submit(form):
        with report_errors():
            link = registration.create_invitation(get_settings(), get_database(), **form.data)
            site_url = platforms.normalize_site_url(form.data["url"])
    overviews, has_public_url = list_platform_overviews(get_database()), bool(get_settings().public_url)
    page = {"overviews": overviews, "has_public_url": has_public_url, "invitation_ttl": registration.INVITATION_TTL}
    return render_template("admin/platforms.html", form=form, link=link, site_url=site_url, **page)


@blueprint.route("/by-hand", methods=["GET", "POST"], endpoint="by_hand")
def register_manually() -> Response | str:
    form, tool = ManualRegistrationForm(get_form_data()), None
    if validate_on_submit(form):
        with report_errors():
            fields = form.data
            deployments = (fields.pop("deployments") or "").split()
            platform = platforms.add_platform(get_database(), platforms.build_platform(**fields), deployments)
            return redirect_to(".edit", name=platform.settings.name, notice="Added. Check the connection next.")
    with report_errors():
        tool = _build_tool_config(urls.require_public_url(get_settings()))
    return render_template("admin/platform_manual.html", form=form, tool=tool)


@blueprint.route("/key", methods=["GET", "POST"], endpoint="key")
def edit_signing_key() -> Response | str:
    current_key = keys.load_current_key(get_settings())
    if request.method == "POST":
        # Comparing `kid` makes a repeated POST a no-op: rotating twice would activate a key that no LMS has fetched.
        if request.form.get("kid") == current_key.jwk["kid"]:
            keys.rotate_key(get_settings())
        add_notice("Forewarn now signs with a new key. An LMS into which the key was pasted needs the one below.")
        return redirect_to(".key")
    return render_template("admin/platform_key.html", key=current_key)


@blueprint.route("/named/<name>", methods=["GET", "POST"], endpoint="edit")
def edit_platform(name: str) -> Response | str:
    overview = _get_overview_or_404(name)
    form = _build_settings_form(overview, get_form_data())
    if validate_on_submit(form):
        with report_errors():
            deployments = (form.deployments.data or "").split()
            # Setting `deployments` turns off `learns_deployments`, so an unchanged list is not passed.
            lists: dict[str, Any] = {"deployments": deployments if deployments != overview.deployments else ()}
            lists["other_origins"] = tuple((form.other_origins.data or "").split())
            platforms.reconfigure_platform(get_database(), name, **form.data | lists)
            return redirect_to(".edit", name=name, notice="Saved.")
    return _render_platform_page(overview, form)


@blueprint.post("/named/<name>/check", endpoint="check")
def check_platform_connection(name: str) -> str:
    overview = _get_overview_or_404(name)
    results = diagnose_platform(get_settings(), get_database(), name)
    return _render_platform_page(overview, _build_settings_form(overview, None), results)


@helpers.register_action(blueprint, "/named/<name>/remove", endpoint="remove", next_page=".listing")
def delete_registration(name: str) -> str:
    platforms.remove_platform(get_database(), name)
    return f"Removed {name}. Delete the tool in the LMS too."


def _render_platform_page(
    overview: PlatformOverview, form: PlatformSettingsForm, diagnostics: Sequence[DiagnosticResult] = ()
) -> str:
    course_ids = {course.settings.key: course.id for course in list_courses(get_database())}
    courses = paginate_rows(sorted(overview.courses, key=lambda course: not (course.sync and course.sync.error)))
    page = {"platform": overview.platform, "courses": courses, "course_ids": course_ids, "diagnostics": diagnostics}
    return render_template("admin/platform.html", form=form, **page)


def _get_overview_or_404(name: str) -> PlatformOverview:
    by_name = {overview.platform.name: overview for overview in list_platform_overviews(get_database())}
    return by_name.get(name) or abort(404, "There is no such platform.")


def _build_settings_form(overview: PlatformOverview, form_data: FormData) -> PlatformSettingsForm:
    lists = {"deployments": overview.deployments, "other_origins": overview.platform.other_origins}
    values = msgspec.structs.asdict(overview.platform) | {name: "\n".join(items) for name, items in lists.items()}
    return PlatformSettingsForm(form_data, data=values)


def _build_tool_config(url: str) -> dict[str, Any]:
    """Returns the values that an admin copies into the LMS's tool registration form."""
    return {
        "launch": url + urls.LAUNCH_PATH,
        "login": url + urls.LOGIN_PATH,
        "keys": url + urls.JWKS_PATH,
        "moodle_parameters": "\n".join(f"{name}={value}" for name, value in CUSTOM_VARIABLES["moodle"].items()),
        "canvas_json": json.dumps(build_canvas_configuration(url, is_student_page_enabled(get_database())), indent=2),
    }
