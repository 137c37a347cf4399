"""Notices, form handling and redirects shared by the console's views."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from flask import Blueprint, Response, abort, g, make_response, redirect, request, url_for
from werkzeug.datastructures import MultiDict
from wtforms import Form

from forewarn.db.database import DatabaseUnavailableError
from forewarn.errors import ForewarnError
from forewarn.services.courses.queries import find_course_by_id
from forewarn.web.context import get_database

INVALID_FORM_MESSAGE = "Nothing was changed: correct the marked fields."

type Action = Callable[..., str]


def add_notice(text: str, level: Literal["good", "warn", "bad"] = "good") -> None:
    """Shows `text` on this page, or on the next after a redirect. It may be stored, so it must contain no secret."""
    g.notices.append((level, text))
    if level == "bad":
        g.has_error = True


@contextmanager
def report_errors() -> Iterator[None]:
    """Converts a ForewarnError raised in the block to an error notice, unless the database is unavailable."""
    try:
        yield
    except DatabaseUnavailableError:
        raise
    except ForewarnError as error:
        add_notice(str(error), "bad")


def get_form_data() -> MultiDict[str, str] | None:
    return request.form if request.method == "POST" else None


def validate_on_submit(form: Form) -> bool:
    """Returns whether the request is a POST and `form` is valid."""
    if request.method != "POST":
        return False
    if not (is_valid := form.validate()):
        add_notice(INVALID_FORM_MESSAGE, "bad")
    return is_valid


def redirect_to(endpoint: str, notice: str | None = None, **values: Any) -> Response:
    if notice is not None:
        add_notice(notice)
    return make_response(redirect(url_for(endpoint, **values), 303))


def register_action(blueprint: Blueprint, rule: str, endpoint: str, next_page: str) -> Callable[[Action], Action]:
    """Registers a POST view that returns a notice. Its notice or error is shown after a redirect to `next_page`."""

    def register(action: Action) -> Action:
        def run_action(**arguments: Any) -> Response:
            with report_errors():
                add_notice(action(**arguments))
            is_course_page = "course" in g and next_page.startswith(".")
            return redirect_to(next_page, course_id=g.course.id if is_course_page else None)

        blueprint.add_url_rule(rule, endpoint, run_action, methods=["POST"])
        return action

    return register


def resolve_course_argument() -> None:
    """Replaces the `course_id` view argument with the `course`, or responds with 404."""
    if request.view_args and "course_id" in request.view_args:
        course = find_course_by_id(get_database(), request.view_args.pop("course_id"))
        g.course = request.view_args["course"] = course or abort(404, "There is no such course.")
