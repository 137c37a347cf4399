"""Panel sessions. An LTI launch opens a session, which needs both the token in its URL and a cookie."""

from datetime import UTC, datetime, timedelta
from typing import NoReturn

from flask import Response, abort, g, make_response, render_template, request

from forewarn.common.staff import LmsUser, Viewer
from forewarn.db.database import Database
from forewarn.services.outreach.sessions import Session, create_session, find_session
from forewarn.web.context import get_database, is_https

SESSION_TTL = timedelta(hours=8)
SESSION_COOKIE = "forewarn-session"
COURSES_PAGE = "courses"
ADVISING_PAGE = "advising/"
ANY_FRAME_ANCESTOR = ("*",)  # for pages that hold no data and change nothing


def open_session(database: Database, subject: Viewer | LmsUser, cookie: str, expires_at: datetime | None = None) -> str:
    """Returns the session token, which is valid only together with the cookie value `cookie`."""
    return create_session(database, subject, cookie, expires_at or datetime.now(UTC) + SESSION_TTL)


def authenticate_session(token: str, cookie: str | None = None) -> Session:
    """Aborts with 403 unless the session is valid."""
    return find_session(get_database(), token, cookie or read_cookie(SESSION_COOKIE)) or reject_session()


def authenticate_viewer(token: str) -> Viewer:
    """Allows the viewer's LMS to embed the response. Aborts with 403 unless the session is valid for a course."""
    viewer = authenticate_session(token).viewer or reject_session()
    g.frame_ancestors = viewer.frame_ancestors
    return viewer


def authenticate_user(token: str) -> tuple[LmsUser, Session]:
    """Like `authenticate_viewer`, but also accepts a session that has no course."""
    session = authenticate_session(token)
    user = session.user or reject_session()
    g.frame_ancestors, g.locale = user.frame_ancestors, user.locale
    return user, session


def reject_session() -> NoReturn:
    g.frame_ancestors, g.locale = ANY_FRAME_ANCESTOR, request.accept_languages.best
    abort(make_response(render_template("lti/session_ended.html"), 403))


def redirect_to_session(token: str, cookie: str, page: str = "") -> Response:
    response = Response(status=303, headers={"Location": build_panel_path(token) + page})
    set_session_cookie(response, token, cookie)
    return response


def set_session_cookie(response: Response, token: str, cookie: str) -> None:
    set_cookie(response, SESSION_COOKIE, cookie, build_panel_path(token), SESSION_TTL)


def build_panel_path(token: str) -> str:
    return f"/panel/{token}/"


def set_cookie(response: Response, name: str, value: str, path: str, ttl: timedelta) -> None:
    """Sets a partitioned cookie, which works in a cross-site iframe if the browser permits any."""
    response.set_cookie(name, value, ttl, path=path, httponly=True, secure=True, samesite="None", partitioned=True)
    if not is_https():
        # Over plain HTTP, some browsers reject Secure cookies even from loopback.
        response.set_cookie(f"{name}-plain", value, ttl, path=path, httponly=True)


def read_cookie(name: str) -> str:
    return request.cookies.get(name) or request.cookies.get(f"{name}-plain", "")
