"""The Flask application factory."""

import hmac
from collections.abc import Iterable
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, abort, current_app, g, request

from forewarn.db.database import Database, DatabaseUnavailableError
from forewarn.services.operations.liveness import check_database_connection
from forewarn.services.operations.metrics import generate_metrics
from forewarn.services.privacy.audit_writer import AuditWriter
from forewarn.services.statements.ingest import StatementIngester
from forewarn.settings import Settings
from forewarn.web import i18n
from forewarn.web.admin import routes as admin
from forewarn.web.api import canvas, lti, xapi
from forewarn.web.api.v1 import routes as api
from forewarn.web.api.v1.errors import install_routing_error_handlers
from forewarn.web.audit import release_request_audit
from forewarn.web.context import AppContext, get_database, get_settings
from forewarn.web.panel import routes as panel

# A view that an LMS may embed sets flask.g.frame_ancestors to that LMS's origins.
CONTENT_SECURITY_POLICY = "default-src 'self'; base-uri 'none'; object-src 'none'; frame-ancestors {}"


class _App(Flask):
    xapi_app: WSGIApplication

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        is_xapi = environ.get("PATH_INFO", "").startswith(xapi.URL_PREFIX)
        return self.xapi_app(environ, start_response) if is_xapi else self.wsgi_app(environ, start_response)

    def log_exception(self, exc_info: Any) -> None:
        """Logs the URL rule instead of the path, which can contain a token."""
        self.logger.error("%s %s failed.", request.method, request.url_rule, exc_info=exc_info)


def create_app(settings: Settings, *, parallel: bool = False) -> Flask:
    """With `parallel`, a subprocess shares the work on large batches of statements."""
    templates = files("forewarn.templates")
    app = _App("forewarn", template_folder=str(templates), static_folder=str(templates / "static"))
    app.config["MAX_CONTENT_LENGTH"] = settings.max_body_megabytes * 2**20
    context = app.extensions["forewarn"] = AppContext(settings, Database(settings))
    ingester = app.extensions["ingester"] = StatementIngester(settings, context.database, parallel=parallel)
    app.xapi_app = xapi.XapiApp(context, ingester)
    app.extensions["audit"] = AuditWriter(settings)
    if settings.public_url:
        app.wsgi_app = _wrap_with_public_url(settings.public_url, app.wsgi_app)  # type: ignore[assignment, method-assign]
    i18n.install_i18n(app)
    for routes in (canvas, lti, panel, admin, api):
        app.register_blueprint(routes.blueprint)
    install_routing_error_handlers(app)
    app.add_url_rule("/healthz", endpoint="_health", view_func=_check_health)
    app.add_url_rule("/metrics", endpoint="_metrics", view_func=_serve_metrics)
    app.register_error_handler(DatabaseUnavailableError, _handle_database_unavailable)
    app.after_request(_add_security_headers)
    app.teardown_request(release_request_audit)
    return app


def _wrap_with_public_url(public_url: str, app: WSGIApplication) -> WSGIApplication:
    """Takes the scheme and host from `public_url`, because any client can forge X-Forwarded-* headers."""
    url = urlsplit(public_url)

    def middleware(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ.update({"wsgi.url_scheme": url.scheme, "HTTP_HOST": url.netloc})
        return app(environ, start_response)

    return middleware


def _check_health() -> dict[str, str]:
    check_database_connection(get_database())
    return {"status": "ok"}


def _serve_metrics() -> Response:
    token = get_settings().metrics_token or abort(404)
    if not hmac.compare_digest(request.headers.get("Authorization", "").encode(), f"Bearer {token}".encode()):
        abort(401)
    return Response(generate_metrics(get_database()), content_type="text/plain; version=0.0.4; charset=utf-8")


def _handle_database_unavailable(error: DatabaseUnavailableError) -> Response:
    current_app.logger.error("%s", error)
    message = "Forewarn cannot reach its database just now. Please try again in a minute.\n"
    return Response(message, 503, {"Retry-After": "30"}, mimetype="text/plain")


def _add_security_headers(response: Response) -> Response:
    response.headers["X-Content-Type-Options"] = "nosniff"
    if response.mimetype == "text/html":
        ancestors = " ".join(g.get("frame_ancestors") or ["'none'"])
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY.format(ancestors))
        response.headers["Referrer-Policy"] = "no-referrer"
    if request.endpoint != "static":
        response.headers.setdefault("Cache-Control", "no-store")
    return response
