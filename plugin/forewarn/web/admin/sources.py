"""Statement sources and set-aside statements."""

from flask import Blueprint, Response, render_template, request

from forewarn.services.jobs.maintenance import REPROCESS_JOB_NAME, RETRY_JOB_NAME
from forewarn.services.statements import sources
from forewarn.web.admin.helpers import add_notice, redirect_to, register_action, report_errors
from forewarn.web.context import get_base_url, get_database
from forewarn.web.pagination import paginate_rows

blueprint = Blueprint("sources", __name__, url_prefix="/sources")


@blueprint.route("", methods=["GET", "POST"], endpoint="senders")
def edit_sources() -> str:
    name, credentials = request.form.get("name", "").strip(), None
    if request.method == "POST":
        with report_errors():
            credentials = sources.add_source(get_database(), name, request.form.get("sites", "").split()).split(":")
    page = {"sources": sources.list_sources(get_database()), "endpoint": f"{get_base_url()}/xapi"}
    return render_template("admin/sources.html", name=name, credentials=credentials, **page)


@register_action(blueprint, "/revoke", endpoint="revoke", next_page=".senders")
def revoke_credentials() -> str:
    sources.revoke_source(get_database(), request.form["name"])
    return f"Revoked the credentials of {request.form['name']}. Its statements stay."


@register_action(blueprint, "/limit", endpoint="limit", next_page=".senders")
def update_allowed_sites() -> str:
    name, sites = request.form["name"], request.form["sites"].split()
    sources.set_source_sites(get_database(), name, sites)
    return f"From now on, {name} may speak of {', '.join(sites) or 'any site'}."


@blueprint.get("/set-aside", endpoint="set_aside")
def show_set_aside() -> str:
    rows, requests, has_scheduler = sources.load_set_aside_status(get_database())
    jobs = {"retry_job": requests.get(RETRY_JOB_NAME), "reprocess_job": requests.get(REPROCESS_JOB_NAME)}
    return render_template("admin/set_aside.html", summaries=paginate_rows(rows), has_scheduler=has_scheduler, **jobs)


@blueprint.post("/retry", endpoint="retry")
@blueprint.post("/reread", endpoint="reread")
def queue_job() -> Response:
    job_name = RETRY_JOB_NAME if request.endpoint == "admin.sources.retry" else REPROCESS_JOB_NAME
    sources.request_job(get_database(), job_name)
    add_notice("The scheduler does this in the background. This page shows the result when it has ended.")
    return redirect_to(".set_aside")
