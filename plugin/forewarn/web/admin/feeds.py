"""Feeds of statements: LRS pulls and Canvas Live Events."""

from datetime import date

from flask import Blueprint, Response, render_template, request
from wtforms import BooleanField, DateField, Form, PasswordField, StringField, URLField
from wtforms.validators import InputRequired, Optional

from forewarn.services.statements import sources
from forewarn.services.sync import feeds
from forewarn.web.admin import helpers
from forewarn.web.admin.helpers import get_form_data, redirect_to, report_errors, validate_on_submit
from forewarn.web.context import get_database, get_settings
from forewarn.web.course_settings.forms import strip_text

blueprint = Blueprint("feeds", __name__, url_prefix="/feeds")

_NAME_HINT = "Give a name again to change that feed."


class LrsForm(Form):
    name = StringField("Name", [InputRequired()], [strip_text], description=_NAME_HINT)
    endpoint = URLField(
        "xAPI endpoint", [InputRequired()], [strip_text], description="Such as https://lrs.example/xapi"
    )
    user = StringField("Key or user name", [InputRequired()], [strip_text])
    password = PasswordField("Secret or password", [InputRequired()], render_kw={"autocomplete": "new-password"})
    since = DateField("From", [Optional()], description="Leave it empty to fetch everything.")


class CanvasForm(Form):
    name = StringField("Name", [InputRequired()], [strip_text], id="canvas-name", description=_NAME_HINT)
    url = URLField("Canvas's address", [InputRequired()], [strip_text], description="Such as https://canvas.example")
    signed = BooleanField("Accept only events that Instructure has signed", default=True)


@blueprint.post("/lrs", endpoint="add_lrs")
def create_lrs_feed() -> Response | str:
    form = LrsForm(get_form_data())
    if validate_on_submit(form):
        with report_errors():
            feeds.add_lrs_feed(get_settings(), get_database(), **form.data)
            return redirect_to(".index", notice=f"{form.name.data} answers. The first pull starts within a minute.")
    return show_feeds(form)


@blueprint.post("/canvas", endpoint="add_canvas")
def create_canvas_feed() -> str:
    form = CanvasForm(get_form_data())
    if validate_on_submit(form):
        with report_errors():
            keys_url = feeds.INSTRUCTURE_JWKS_URL if form.signed.data else None
            url = feeds.add_canvas_feed(get_settings(), get_database(), form.data["name"], form.data["url"], keys_url)
            return show_feeds(webhook_url=url)
    return show_feeds(canvas=form)


@helpers.register_action(blueprint, "/pull", endpoint="pull", next_page=".index")
def queue_feed_pull() -> str:
    name = request.form["name"]
    feeds.request_lrs_pull(get_database(), name, date.min if "everything" in request.form else None)
    return f"The pull from {name} starts within a minute."


@helpers.register_action(blueprint, "/remove", endpoint="remove", next_page=".index")
def disconnect_feed() -> str:
    name = request.form["name"]
    sources.remove_feed(get_database(), name)
    return f"Removed {name}. Its statements stay."


@blueprint.get("/", endpoint="index")
def show_feeds(lrs: LrsForm | None = None, canvas: CanvasForm | None = None, webhook_url: str = "") -> str:
    lrs_feeds, canvas_feeds = sources.list_feeds(get_database())
    page = {"lrs_form": lrs or LrsForm(), "canvas_form": canvas or CanvasForm(), "webhook_url": webhook_url}
    return render_template("admin/feeds.html", lrs_feeds=lrs_feeds, canvas_feeds=canvas_feeds, **page)
