"""The test LMS's pages and launch, JWKS, registration, token and NRPS endpoints, at Moodle's and Canvas's paths."""

import secrets
from importlib.resources import files

import jwt
from flask import Blueprint, Flask, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.demo.lms.canvas import rest_api
from forewarn.demo.lms.messages import build_launch_claims, build_member_entry, sign_claims
from forewarn.demo.lms.moodle import web_service
from forewarn.demo.lms.state import Lms, LmsCourse, Person, get_current_lms
from forewarn.errors import ForewarnError
from forewarn.integrations.lti.claims import ROSTER_SCOPE
from forewarn.integrations.lti.configuration import TOOL_CONFIGURATION_KEY
from forewarn.integrations.lti.jwks import fetch_jwks
from forewarn.integrations.lti.nrps import MEMBERSHIP_MEDIA_TYPE

OFFERED_ROLES = ("instructor", "assistant", "advisor", "student")
STORAGE_FRAME_NAME = "post_message_forwarding"

pages = Blueprint("pages", __name__)
services = Blueprint("services", __name__)

CANVAS_PAGE_SIZE = 50
ENDPOINTS = {  # Moodle's, then Canvas's
    "authorization_endpoint": ("/mod/lti/auth.php", "/api/lti/authorize_redirect"),
    "token_endpoint": ("/mod/lti/token.php", "/login/oauth2/token"),
    "jwks_uri": ("/mod/lti/certs.php", "/api/lti/security/jwks"),
    "registration_endpoint": ("/mod/lti/openid-registration.php", "/api/lti/registrations"),
}


def create_lms_app(lms: Lms) -> Flask:
    templates = files("forewarn.templates")
    app = Flask("lms", template_folder=str(templates / "lms"), static_folder=str(templates / "static"))
    app.extensions["lms"] = lms
    for blueprint in (pages, services, web_service, rest_api):
        app.register_blueprint(blueprint)
    return app


@pages.get("/", endpoint="home")
def redirect_to_first_course() -> ResponseReturnValue:
    return redirect(url_for(".course_page", id=get_current_lms().courses[0].id))


@pages.get("/course/view.php", endpoint="course_page")
def show_course() -> str:
    course, person = _get_course_and_person()
    first_by_role = {member.role: member for member in reversed(course.people)}
    choices = [first_by_role[role] for role in OFFERED_ROLES if role in first_by_role]
    return render_template("course.html", lms=get_current_lms(), course=course, person=person, choices=choices)


@pages.get("/launch", endpoint="begin_launch")
def start_launch() -> str:
    lms, hint = get_current_lms(), secrets.token_urlsafe()
    _, person = lms.pending_launches[hint] = _get_course_and_person()
    fields = {
        "iss": lms.issuer,
        "client_id": lms.client_id,
        "login_hint": lms.get_user_id(person.id),
        "lti_message_hint": hint,
        "target_link_uri": lms.tool_registration["redirect_uris"][0],
        "deployment_id" if lms.is_canvas else "lti_deployment_id": lms.deployment,
    }
    return _render_auto_post_form(lms.tool_registration["initiate_login_uri"], fields)


@pages.get("/mod/lti/auth.php", endpoint="authorize")
@pages.get("/api/lti/authorize_redirect", endpoint="authorize")
def handle_auth_request() -> str:
    lms, params = get_current_lms(), request.args
    if params["redirect_uri"] not in lms.tool_registration["redirect_uris"]:
        abort(400, "The redirect_uri is not registered.")
    course, person = lms.pending_launches.pop(params["lti_message_hint"], (None, None))
    expected = {
        "client_id": lms.client_id,
        "login_hint": person and lms.get_user_id(person.id),
        "scope": "openid",
        "response_type": "id_token",
        "response_mode": "form_post",
        "prompt": "none",
    }
    if course and person and all(params.get(name) == value for name, value in expected.items()):
        fields = {"id_token": sign_claims(lms, build_launch_claims(lms, course, person, params["nonce"]))}
    else:
        fields = {"error": "invalid_request", "error_description": "The launch is malformed or was used already."}
    return _render_auto_post_form(params["redirect_uri"], fields | {"state": params["state"]})


@pages.get("/storage", endpoint="storage")
def show_storage_frame() -> str:
    return render_template("storage.html")


def _get_course_and_person() -> tuple[LmsCourse, Person]:
    course = get_current_lms().find_course(request.args["id"]) or abort(404)
    instructor_id = next((person.id for person in course.people if person.role == "instructor"), "")
    return course, course.find_person(request.args.get("as", instructor_id)) or abort(404)


def _render_auto_post_form(action_url: str, fields: dict[str, str]) -> str:
    storage = {"lti_storage_target": STORAGE_FRAME_NAME} if get_current_lms().is_canvas else {}
    return render_template("post.html", action_url=action_url, fields=fields | storage)


@services.get("/mod/lti/certs.php", endpoint="keys")
@services.get("/api/lti/security/jwks", endpoint="keys")
def get_jwks() -> ResponseReturnValue:
    return {"keys": [get_current_lms().key.jwk]}


@services.get("/mod/lti/openid-configuration.php", endpoint="configuration")
@services.get("/api/lti/security/openid-configuration", endpoint="configuration")
def get_openid_configuration() -> ResponseReturnValue:
    lms = get_current_lms()
    if lms.is_canvas and _get_bearer_token() != lms.registration_token:
        abort(401)
    return {"issuer": lms.issuer} | {name: lms.url + paths[lms.is_canvas] for name, paths in ENDPOINTS.items()}


@services.post("/mod/lti/openid-registration.php", endpoint="register")
@services.post("/api/lti/registrations", endpoint="register")
def register_tool() -> ResponseReturnValue:
    lms = get_current_lms()
    if _get_bearer_token() != lms.registration_token:
        abort(401)
    lms.tool_registration = request.get_json()
    deployment = {} if lms.is_canvas else {"deployment_id": lms.deployment}
    tool_configuration = lms.tool_registration[TOOL_CONFIGURATION_KEY] | deployment
    return {**lms.tool_registration, "client_id": lms.client_id, TOOL_CONFIGURATION_KEY: tool_configuration}


@services.post("/mod/lti/token.php", endpoint="token")
@services.post("/login/oauth2/token", endpoint="token")
def issue_access_token() -> ResponseReturnValue:
    lms, assertion = get_current_lms(), request.form["client_assertion"]
    if jwt.decode(assertion, options={"verify_signature": False}).get("sub") != lms.client_id:
        return {"error": "invalid_client"}, 400
    try:
        tool_keys = jwt.PyJWKSet(fetch_jwks(lms.tool_registration["jwks_uri"]))
    except ForewarnError:
        abort(404)  # Moodle's response when it cannot fetch the tool's keys
    try:
        key = tool_keys[jwt.get_unverified_header(assertion)["kid"]]
        jwt.decode(assertion, key, ["RS256"], {"verify_aud": lms.is_canvas}, audience=request.base_url)
    except (KeyError, jwt.PyJWTError) as error:
        return {"error": "invalid_request", "error_description": str(error)}, 400
    if request.form["scope"] != ROSTER_SCOPE or ROSTER_SCOPE not in lms.tool_registration["scope"]:
        return {"error": "invalid_scope"}, 400
    lms.access_tokens.add(access_token := secrets.token_urlsafe())
    return {"access_token": access_token, "token_type": "Bearer", "expires_in": 3600}


@services.get("/mod/lti/services.php/CourseSection/<course_id>/bindings/1/memberships", endpoint="members")
@services.get("/api/lti/courses/<course_id>/names_and_roles", endpoint="members")
def list_members(course_id: str) -> ResponseReturnValue:
    lms = get_current_lms()
    if _get_bearer_token() not in lms.access_tokens or request.headers.get("Accept") != MEMBERSHIP_MEDIA_TYPE:
        abort(401)
    course = lms.find_course(course_id) or abort(404)
    people = [person for person in course.people if person.role != "administrator" and person.is_enrolled]
    page_size = lms.page_size or (CANVAS_PAGE_SIZE if lms.is_canvas else len(people))
    page, link_id = request.args.get("page", 1, int), request.args.get("rlid", "")
    context_id, page_people = lms.get_context_id(course.id), people[(page - 1) * page_size : page * page_size]
    members = [build_member_entry(lms, course, person, with_message=link_id == context_id) for person in page_people]
    body = {"context": {"id": context_id}, "members": members}
    pages = {"current": page} | ({"next": page + 1} if page * page_size < len(people) else {}) | {"first": 1}
    links = (f'<{request.base_url}?rlid={link_id}&page={number}>; rel="{name}"' for name, number in pages.items())
    return body, {"Content-Type": MEMBERSHIP_MEDIA_TYPE, "Link": ",".join(links)}


def _get_bearer_token() -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")
