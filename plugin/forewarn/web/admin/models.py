"""Model versions, training, rollback, pausing, and the default failure rate."""

from flask import Blueprint, Response, render_template, request
from wtforms import Form

from forewarn.analytics.types import Risk
from forewarn.db.scoring.models import PauseTarget
from forewarn.services.courses.defaults import find_default_failure_rate, set_default_failure_rate
from forewarn.services.scoring import models
from forewarn.web.admin.helpers import get_form_data, redirect_to, register_action, validate_on_submit
from forewarn.web.context import get_database
from forewarn.web.course_settings.forms import build_failure_rate_field
from forewarn.web.pagination import paginate_rows

blueprint = Blueprint("models", __name__, url_prefix="/models")


class FailureRateForm(Form):
    rate = build_failure_rate_field(
        "For courses that have no figure of their own, until there are final results to learn from. "
        "If empty, the prior's own rate applies."
    )


@blueprint.route("", methods=["GET", "POST"], endpoint="versions")
def show_model_versions() -> Response | str:
    database = get_database()
    form = FailureRateForm(get_form_data(), rate=find_default_failure_rate(database))
    if validate_on_submit(form):
        set_default_failure_rate(database, form.rate.data)
        return redirect_to(
            ".versions", notice="Saved. Running courses that use it are scored again within a minute or so."
        )
    versions, active, paused = models.load_model_status(database)
    page = {"active_models": active, "paused": paused, "training_request": models.find_training_request(database)}
    return render_template("admin/models.html", versions=paginate_rows(versions), form=form, **page)


@register_action(blueprint, "/train", endpoint="train", next_page=".versions")
def queue_training() -> str:
    models.request_training(get_database())
    return "Training starts within a minute or so. Its result will show here."


@register_action(blueprint, "/<any(performance, engagement):risk>/rollback", endpoint="rollback", next_page=".versions")
def rollback_active_model(risk: Risk) -> str:
    message = models.rollback_model(get_database(), risk, expected_id=request.form.get("model", 0, int))
    return f"{message} Running courses are scored again within a minute or so, unless predictions are paused."


@blueprint.post("/<any(training, predictions):target>/pause", endpoint="pause")
def update_pause_state(target: PauseTarget) -> Response:
    is_paused = "resume" not in request.form
    models.set_paused(get_database(), target, paused=is_paused)
    return redirect_to(".versions", notice=f"{'Paused' if is_paused else 'Resumed'} {target}.")
