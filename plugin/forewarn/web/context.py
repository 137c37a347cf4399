"""Application state shared by all blueprints."""

from dataclasses import dataclass
from typing import cast

from flask import current_app, request
from werkzeug.datastructures import ImmutableMultiDict

from forewarn.common.text import replace_nul
from forewarn.db.database import Database
from forewarn.services.privacy.audit_writer import AuditWriter
from forewarn.settings import Settings


@dataclass(frozen=True)
class AppContext:
    settings: Settings
    database: Database


def get_app_context() -> AppContext:
    return cast(AppContext, current_app.extensions["forewarn"])


def get_base_url() -> str:
    """Returns the public URL without a trailing slash."""
    return (get_app_context().settings.public_url or request.host_url).rstrip("/")


def is_https() -> bool:
    return get_base_url().startswith("https:")


def sanitize_parameters() -> None:
    """Applies `replace_nul` to the path arguments, query and form. It reads the body, so set the size limit first."""
    request.args, request.form = (
        ImmutableMultiDict((name, replace_nul(value)) for name, value in parameters.items(multi=True))
        for parameters in (request.args, request.form)
    )
    arguments = (request.view_args or {}).items()
    request.view_args = {name: replace_nul(value) if isinstance(value, str) else value for name, value in arguments}


def get_audit_writer() -> AuditWriter:
    return cast(AuditWriter, current_app.extensions["audit"])


def get_database() -> Database:
    return get_app_context().database


def get_settings() -> Settings:
    return get_app_context().settings
