"""LTI endpoints: JWKS, OIDC login, launch and Dynamic Registration."""

import logging
from datetime import timedelta

from flask import Blueprint, Response, g, make_response, render_template, request
from flask.typing import ResponseReturnValue

from forewarn.common.staff import Viewer
from forewarn.common.tokens import generate_token
from forewarn.db.lti.platforms import StoredPlatform
from forewarn.errors import ForewarnError
from forewarn.integrations.lti import oidc
from forewarn.integrations.lti.claims import LEARNER_ROLE
from forewarn.integrations.lti.configuration import build_canvas_configuration
from forewarn.integrations.lti.keys import build_jwks
from forewarn.integrations.lti.oidc import LaunchRejectedError
from forewarn.integrations.lti.urls import JWKS_PATH, LAUNCH_PATH, LOGIN_PATH, REGISTER_PATH, list_platform_origins
from forewarn.services.advising.sign_in import record_advisor_launch
from forewarn.services.lti.authorization import authorize_launch
from forewarn.services.lti.registration import register_platform
from forewarn.services.outreach.memberships import list_memberships
from forewarn.services.student_page.settings import is_student_page_enabled
from forewarn.web import sessions
from forewarn.web.context import get_base_url, get_database, get_settings
from forewarn.web.panel.audit import record_launch, record_registration, record_rejected_launch, record_user_action
from forewarn.web.panel.own_page import open_student_session
from forewarn.web.sessions import build_panel_path, read_cookie, set_cookie

log = logging.getLogger(__name__)
blueprint = Blueprint("lti", __name__)

LOGIN_TTL = timedelta(minutes=10)
PROBE_COOKIE = "forewarn-probe"
MAX_REQUEST_BYTES = 256 * 2**10


@blueprint.before_request
def _prepare_request() -> None:
    request.max_content_length = MAX_REQUEST_BYTES
    g.locale = request.accept_languages.best


@blueprint.errorhandler(LaunchRejectedError)
def _handle_rejected_launch(error: LaunchRejectedError) -> ResponseReturnValue:
    log.warning("A launch was refused: %s.", error.reason)
    record_rejected_launch(error.reason)
    g.frame_ancestors = sessions.ANY_FRAME_ANCESTOR
    status = {"not_a_launch": 400, "lms_unreachable": 502}.get(error.reason, 403)
    return render_template("lti/refused.html", reason=error.reason, detail=str(error)), status


@blueprint.get(JWKS_PATH, endpoint="jwks")
def show_jwks() -> ResponseReturnValue:
    return build_jwks(get_settings())


@blueprint.get("/lti/canvas.json", endpoint="canvas_configuration")
def show_canvas_configuration() -> ResponseReturnValue:
    return build_canvas_configuration(get_base_url(), is_student_page_enabled(get_database()))


@blueprint.route(LOGIN_PATH, methods=["GET", "POST"], endpoint="login")
def handle_login() -> ResponseReturnValue:
    """Probes for cookie support first, because Moodle and Canvas accept each login request only once."""
    fields = request.values.to_dict()
    if not fields.get("iss") or not fields.get("login_hint"):
        raise LaunchRejectedError("not_a_launch")
    platform = oidc.resolve_platform(get_database(), fields["iss"], fields.get("client_id") or None).settings
    g.frame_ancestors = list_platform_origins(platform)
    has_cookies = bool(read_cookie(PROBE_COOKIE))
    if not has_cookies and not fields.pop("probed", None):
        query = "&".join(filter(None, [request.query_string.decode(errors="replace"), "probed=1"]))
        response = _build_redirect(f"{LOGIN_PATH}?{query}", 307)
        set_cookie(response, PROBE_COOKIE, "1", LOGIN_PATH, LOGIN_TTL)
        return response
    if not has_cookies:
        # LTI platform storage could complete the launch in the frame, but only the URL would then hold the session.
        return render_template("lti/without_cookies.html", fields=fields)
    login = oidc.start_login(platform, fields, get_base_url() + LAUNCH_PATH)
    response = _build_redirect(login.auth_url)
    set_cookie(response, login.state, login.secret, LAUNCH_PATH, LOGIN_TTL)
    return response


@blueprint.route(LAUNCH_PATH, methods=["GET", "POST"], endpoint="launch")
def handle_launch() -> ResponseReturnValue:
    if error := request.form.get("error"):
        raise LaunchRejectedError("lms_error", f"{error} {request.form.get('error_description', '')}")
    id_token, state = request.form.get("id_token"), request.form.get("state", "")
    if not id_token or not oidc.STATE_PATTERN.fullmatch(state):
        raise LaunchRejectedError("not_a_launch")
    platform = oidc.resolve_token_platform(get_database(), id_token)
    g.frame_ancestors = list_platform_origins(platform.settings)
    response = _complete_launch(platform, id_token, state, read_cookie(state))
    set_cookie(response, state, "", LAUNCH_PATH, timedelta(0))
    return response


@blueprint.post(build_panel_path("<token>") + "window-key", endpoint="window_key")
def get_window_key(token: str) -> ResponseReturnValue:
    """A Partitioned cookie is not sent outside its frame, so the page posts its value to the new window."""
    sessions.authenticate_session(token)
    return {"key": read_cookie(sessions.SESSION_COOKIE)}


@blueprint.post(build_panel_path("<token>") + "window", endpoint="window")
def open_panel_window(token: str) -> ResponseReturnValue:
    key = request.form.get("key") or read_cookie(sessions.SESSION_COOKIE)
    session = sessions.authenticate_session(token, key)
    page = sessions.ADVISING_PAGE if "advising" in request.form else "" if session.viewer else sessions.COURSES_PAGE
    return sessions.redirect_to_session(token, key, page)


@blueprint.get(f"{REGISTER_PATH}/<invitation>", endpoint="registration")
def handle_registration(invitation: str) -> ResponseReturnValue:
    g.frame_ancestors, g.locale = sessions.ANY_FRAME_ANCESTOR, "en"
    configuration_url, lms_token = request.args.get("openid_configuration"), request.args.get("registration_token", "")
    try:
        if not configuration_url:
            raise ForewarnError("This address is not for a browser: paste it into your LMS's registration form.")
        platform = register_platform(get_database(), get_base_url(), invitation, configuration_url, lms_token)
    except ForewarnError as error:
        return render_template("lti/registration.html", error=error), 400
    record_registration(platform.name)
    return render_template("lti/registration.html", platform=platform)


def _complete_launch(platform: StoredPlatform, id_token: str, state: str, secret: str) -> Response:
    database = get_database()
    launch = oidc.verify_launch(database, platform.settings, id_token, state, secret)
    g.locale = launch.locale
    subject, cookie = authorize_launch(get_settings(), database, platform, launch), generate_token()
    user = subject.to_user() if isinstance(subject, Viewer) else subject
    advisor = record_advisor_launch(database, user) if user else None
    if isinstance(subject, Viewer):
        token = sessions.open_session(database, subject, cookie)
        record_launch(subject)
        return sessions.redirect_to_session(token, cookie)
    if subject and advisor:
        record_user_action(subject, "signed-in", "launch as advisor")
        token = sessions.open_session(database, subject, cookie)
        return sessions.redirect_to_session(token, cookie, sessions.ADVISING_PAGE)
    if student_page := open_student_session(platform, launch):
        return student_page
    notice = {
        "user_id": launch.user_id,
        "is_student": LEARNER_ROLE in launch.roles,
        "is_in_course": bool(launch.course_context),
    }
    if not subject or not list_memberships(database, subject):
        return make_response(render_template("lti/notice.html", **notice))
    token = sessions.open_session(database, subject, cookie)
    record_user_action(subject, "signed-in", "launch without a course")
    if not launch.course_context:
        return sessions.redirect_to_session(token, cookie, sessions.COURSES_PAGE)
    # The user teaches only other courses, and is still owed this course's notice.
    response = make_response(render_template("lti/notice.html", courses_token=token, **notice))
    sessions.set_session_cookie(response, token, cookie)
    return response


def _build_redirect(url: str, status: int = 303) -> Response:
    return Response(status=status, headers={"Location": url})
