"""Authentication, CSRF protection and request size limits for every console page."""

import hmac
from collections.abc import Callable

from flask import Response, abort, current_app, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.common.tokens import generate_token, hash_token
from forewarn.services import admin_accounts
from forewarn.web.audit import SAFE_METHODS
from forewarn.web.context import get_database, is_https

MAX_ANONYMOUS_BODY_BYTES = 10_000

_anonymous_views: set[object] = set()
_upload_limit_megabytes: dict[object, int] = {}


def allow_anonymous[View: Callable[..., ResponseReturnValue]](view: View) -> View:
    _anonymous_views.add(view)
    return view


def allow_uploads[View: Callable[..., ResponseReturnValue]](megabytes: int) -> Callable[[View], View]:
    """Sets the view's request body limit to `megabytes`."""

    def register(view: View) -> View:
        _upload_limit_megabytes[view] = megabytes
        return view

    return register


def authenticate_request() -> ResponseReturnValue | None:
    """Sets `g.admin`, which is None only in views marked `allow_anonymous`."""
    g.admin, g.notices, g.stored_notices = None, [], []
    g.cookie = request.cookies.get(_get_cookie_name()) or generate_token()  # anonymous: seeds the CSRF token
    if session := admin_accounts.find_session(get_database(), hash_token(g.cookie)):
        g.admin, g.stored_notices = session
    view = current_app.view_functions[request.endpoint or ""]
    if not g.admin:
        if view not in _anonymous_views:
            next_url = request.full_path.rstrip("?") if request.method == "GET" else None
            return redirect(url_for("admin.accounts.sign_in", next=next_url), 303)
        request.max_content_length = MAX_ANONYMOUS_BODY_BYTES
    elif view in _upload_limit_megabytes:
        request.max_content_length = _upload_limit_megabytes[view] * 2**20
    if request.method in SAFE_METHODS:
        g.notices = list(g.stored_notices)
    else:
        _verify_csrf_token()
    return None


def save_session_state(response: Response) -> Response:
    """Sets the cookie, and stores notices in the session across a redirect."""
    if "cookie" not in g:
        return response
    if g.cookie != request.cookies.get(_get_cookie_name()):
        response.set_cookie(_get_cookie_name(), g.cookie, secure=is_https(), httponly=True, samesite="Lax")
    pending_notices = g.notices if response.location else []
    if pending_notices != g.stored_notices:
        admin_accounts.save_notices(get_database(), hash_token(g.cookie), pending_notices)
    if request.method not in SAFE_METHODS and response.status_code == 200 and g.get("has_error"):
        response.status_code = 422
    return response


def compute_csrf_token() -> str:
    return hash_token(f"form {g.cookie}")


def _verify_csrf_token() -> None:
    request.max_form_memory_size = request.max_content_length
    if not hmac.compare_digest(request.form.get("csrf", "").encode(), compute_csrf_token().encode()):
        abort(403, "This form has expired, and nothing was changed. Open the page again, with cookies allowed.")


def _get_cookie_name() -> str:
    """The `__Host-` prefix prevents sibling subdomains from setting the cookie."""
    return "__Host-forewarn-admin" if is_https() else "forewarn-admin"
