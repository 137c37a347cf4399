"""The setup checklist, the background jobs, and the health of ingestion, matching and scoring."""

from datetime import timedelta

from flask import Blueprint, Response, render_template, request

from forewarn.db.courses.checks import refresh_checks
from forewarn.services.courses.links import add_links, search_unclaimed_activities
from forewarn.services.jobs.maintenance import request_rescoring
from forewarn.services.lti.overview import list_platform_overviews
from forewarn.services.operations.checklist import ROUTE_STEPS, compute_setup_progress
from forewarn.services.operations.health import load_cached_health_report, load_job_status
from forewarn.services.outreach.mailer import can_send_mail
from forewarn.services.sync.connection_progress import load_connection_progress
from forewarn.web.admin.helpers import add_notice, redirect_to, register_action, report_errors
from forewarn.web.context import get_database, get_settings
from forewarn.web.pagination import paginate_rows

blueprint = Blueprint("health", __name__, url_prefix="/health")
checklist_blueprint = Blueprint("start", __name__)
jobs_blueprint = Blueprint("jobs", __name__, url_prefix="/jobs")

CHECK_TIME_LIMIT_SECONDS = 0.15
WRITE_LOCK_TIMEOUT_SECONDS = 0.3
MAX_ACTIVITIES_SHOWN = 50


def refresh_checks_inline() -> None:
    """The time limit covers a few courses, so a first setup shows progress at once. The scheduler checks the rest."""
    if get_database().is_writable(WRITE_LOCK_TIMEOUT_SECONDS):  # otherwise the page shows the cached checks
        refresh_checks(get_database(), timedelta(0), CHECK_TIME_LIMIT_SECONDS)


@blueprint.get("", endpoint="overview")
def show_health() -> str:
    refresh_checks_inline()
    health = load_cached_health_report(get_database())
    current = [course for course in health.courses if course.state != "finished"]
    courses = paginate_rows(sorted(current, key=lambda course: (not course.needs_attention, course.state != "running")))
    connections = load_connection_progress(get_database())
    return render_template("admin/health.html", health=health, courses=courses, connections=connections)


@blueprint.get("/activities", endpoint="activities")
def show_unlinked_activities() -> str:
    query = request.args.get("q", "").strip()
    activities, courses = search_unclaimed_activities(get_database(), query, MAX_ACTIVITIES_SHOWN + 1)
    page = {"activities": activities[:MAX_ACTIVITIES_SHOWN], "has_more": len(activities) > MAX_ACTIVITIES_SHOWN}
    return render_template("admin/activities.html", courses=courses, query=query, **page)


@blueprint.post("/activities", endpoint="claim")
def link_activity() -> Response:
    key = request.form["course"].strip()
    with report_errors():
        add_links(get_database(), key, activities=[request.form["activity"]])
        add_notice(f"Linked. Its statements, earlier ones too, now count for {key}.")
    return redirect_to(".activities", q=request.args.get("q"))


@checklist_blueprint.get("/", endpoint="checklist")
def show_checklist() -> str:
    refresh_checks_inline()
    route = next((name for name in ROUTE_STEPS if name == request.args.get("route")), None)
    progress = compute_setup_progress(get_settings(), get_database(), route)
    registrations = [] if progress.step_completion.get("link", True) else list_platform_overviews(get_database())
    page = {"registrations": registrations, "has_mail": can_send_mail(get_settings())}
    return render_template("admin/checklist.html", progress=progress, **page)


@jobs_blueprint.get("", endpoint="listing")
def show_jobs() -> str:
    jobs, has_scheduler = load_job_status(get_database())
    return render_template("admin/jobs.html", jobs=jobs, has_scheduler=has_scheduler)


@register_action(jobs_blueprint, "/score", endpoint="score", next_page=".listing")
def rescore_running_courses() -> str:
    return f"Courses that the scheduler will score again shortly: {request_rescoring(get_database()):,}."
