"""A course's overview, settings, assessments, track record, and links to activities, LTI contexts and actors."""

from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, Response, g, render_template, request
from wtforms import Form, StringField, TextAreaField

from forewarn.course import Course
from forewarn.db.courses.catalog import StoredCourse
from forewarn.services.courses import links, queries
from forewarn.services.courses.assessments import load_assessment_catalog
from forewarn.services.courses.settings import CourseChangeRequest, remove_course, update_course
from forewarn.services.jobs.maintenance import request_rescoring
from forewarn.services.lti.courses import link_course
from forewarn.services.scoring.models import load_track_record, request_track_record
from forewarn.services.sync.roster import sync_roster
from forewarn.web.admin import helpers
from forewarn.web.admin.courses import build_course_choices
from forewarn.web.admin.helpers import add_notice, get_form_data, redirect_to, report_errors, validate_on_submit
from forewarn.web.context import get_database, get_settings
from forewarn.web.course_settings.assessments import AssessmentsEditor
from forewarn.web.course_settings.forms import CourseForm, FormData
from forewarn.web.edit_tracker import EditTracker
from forewarn.web.pagination import paginate_rows
from forewarn.web.panel.track_record import build_report_context

blueprint = Blueprint("course_pages", __name__, url_prefix="/courses/<int:course_id>")
track_record_blueprint = Blueprint("track_record", __name__, url_prefix="/courses/<int:course_id>/track-record")
links_blueprint = Blueprint("course_links", __name__, url_prefix="/courses/<int:course_id>")

SAVED_MESSAGE = "Saved. A running course is scored again within a minute or so."

CONTEXT_FIELDS = ("platform", "context", "deployment")


class AdminCourseForm(CourseForm):
    series = StringField("Series", description="The same for every term of one course, such as stat101.")

    def _parse_settings(self) -> dict[str, Any]:
        return super()._parse_settings() | {"series": self.series.data or ""}


@blueprint.get("", endpoint="overview")
def show_course(course: StoredCourse) -> str:
    overview = queries.load_course_overview(get_database(), course)
    return render_template("admin/course.html", course=course, **overview._asdict())


@blueprint.route("/settings", methods=["GET", "POST"], endpoint="settings")
def edit_course_settings(course: StoredCourse) -> Response | str:
    options = queries.load_settings_options(get_database(), course)
    form = AdminCourseForm(get_form_data(), course.settings, options.assessments)
    if validate_on_submit(form):
        with report_errors():
            update_course(get_database(), CourseChangeRequest(course.settings.key, form.to_settings()))
            return redirect_to(".settings", course_id=course.id, notice=SAVED_MESSAGE)
    sources = build_course_choices(options.other_courses)
    return render_template("admin/course_settings.html", course=course, form=form, options=options, sources=sources)


@helpers.register_action(blueprint, "/calendar", endpoint="follow", next_page=".settings")
def set_course_calendar(course: StoredCourse) -> str:
    update_course(get_database(), CourseChangeRequest(course.settings.key, calendar=request.form["calendar"]))
    return SAVED_MESSAGE


@blueprint.post("/copy", endpoint="copy")
def copy_course_settings(course: StoredCourse) -> Response:
    source = request.form["source"]
    with report_errors():
        plan = update_course(get_database(), CourseChangeRequest(course.settings.key, copy_from=source))
        add_notice(f"Copied from {source}. {plan.note}", "warn" if plan.note else "good")
    return redirect_to(".settings", course_id=course.id)


@blueprint.route("/assessments", methods=["GET", "POST"], endpoint="assessments")
def edit_assessments(course: StoredCourse) -> Response | str:
    g.zone = course.settings.zone
    editor = AssessmentsEditor(load_assessment_catalog(get_database(), course), get_form_data())
    if request.method == "POST":
        with report_errors():
            if editor.save(get_database()):
                add_notice(SAVED_MESSAGE)
                return redirect_to(".assessments", course_id=course.id, page=request.args.get("page"))
            add_notice(helpers.INVALID_FORM_MESSAGE, "bad")
    return render_template("admin/course_assessments.html", course=course, editor=editor)


@helpers.register_action(blueprint, "/score", endpoint="score", next_page=".overview")
def rescore_course(course: StoredCourse) -> str:
    request_rescoring(get_database(), course.settings.key)
    return "The scheduler will score it again within a minute or so."


@helpers.register_action(blueprint, "/roster", endpoint="sync", next_page=".overview")
def sync_course_roster(course: StoredCourse) -> str:
    report = sync_roster(get_settings(), get_database(), course.settings.key)
    counts = f"{report.student_count:,} on it, {report.joined_count:,} joined, {report.left_count:,} left."
    return f"Fetched the roster: {counts}"


@helpers.register_action(blueprint, "/remove", endpoint="remove", next_page="admin.courses.listing")
def delete_course(course: StoredCourse) -> str:
    remove_course(get_database(), course.settings.key)
    return f"Removed {course.settings.key}."


@track_record_blueprint.get("", endpoint="page")
def show_track_record(course: StoredCourse) -> str:
    today = course.settings.to_local_date(datetime.now(UTC))
    report = build_report_context(load_track_record(get_database(), course.id))
    return render_template("track_record/admin.html", course=course, today=today, **report)


@track_record_blueprint.post("", endpoint="ask")
def queue_track_record(course: StoredCourse) -> Response:
    request_track_record(get_database(), course.id)
    return redirect_to(".page", course_id=course.id)


class LinksForm(Form):
    activities = TextAreaField(
        "Activities, one on each line",
        description="A statement that names any of these counts for the course, even if it came before the link.",
    )
    account_homes = TextAreaField(
        "Account homes, one on each line",
        description="An account from one of these sites is the learner whose key on the roster is its name.",
    )
    tracker = EditTracker()

    def __init__(self, formdata: FormData, course: Course) -> None:
        current = {name: getattr(course, name) for name in ("activities", "account_homes")}
        super().__init__(formdata, data={name: "\n".join(values) for name, values in current.items()})
        self.tracker.track_values(current, {name: (self[name].data or "").splitlines() for name in current})


@links_blueprint.route("/links", methods=["GET", "POST"], endpoint="edit")
def edit_course_links(course: StoredCourse) -> Response | str:
    form = LinksForm(get_form_data(), course.settings)
    if validate_on_submit(form):
        with report_errors():
            update_course(get_database(), CourseChangeRequest(course.settings.key, form.tracker.edits))
            return redirect_to(".edit", course_id=course.id, notice="Saved.")
    overlapping, platforms, contexts = links.load_course_links(get_database(), course)
    page = {"overlapping_courses": overlapping, "platforms": platforms, "contexts": contexts}
    return render_template("admin/course_links.html", course=course, form=form, **page)


@helpers.register_action(links_blueprint, "/context", endpoint="context", next_page=".edit")
def link_lti_context(course: StoredCourse) -> str:
    name, context_id, deployment = (request.form.get(field, "").strip() for field in CONTEXT_FIELDS)
    link_course(get_database(), name, context_id, course.settings.key, deployment or None)
    return f"Launches from course {context_id} of {name} now open this course."


@links_blueprint.get("/people", endpoint="people")
def show_course_actors(course: StoredCourse) -> str:
    mode = request.args.get("show")
    actors = links.load_course_actors(get_database(), course, linked=mode == "linked", whole_course=mode == "all")
    results = paginate_rows([*actors.linked, *actors.unmatched])
    page = {"actors": actors, "results": results, "mode": mode, "can_be_staff": links.can_be_staff}
    return render_template("admin/course_actors.html", course=course, **page)


@links_blueprint.post("/people", endpoint="change_people")
def update_course_actors(course: StoredCourse) -> Response:
    database, key = get_database(), course.settings.key
    home, name, learner = (request.form.get(field, "") for field in ("home", "name", "learner"))
    with report_errors():
        match request.form["action"]:
            case "link":
                links.link_actor(database, key, home, name, learner.strip())
                add_notice(f"{name} is now the learner {learner}, in all of their courses.")
            case "unlink":
                links.unlink_actor(database, home, name)
                add_notice(f"Unlinked {name}.")
            case "home":
                links.add_links(database, key, homes=[home])
                add_notice(f"{home} is now one of the course's account homes.")
            case "teacher":
                links.mark_account_as_staff(database, key, home, name)
                add_notice(f"{name} now counts as staff.")
            case "staff" | "student" as role:
                links.set_staff_status(database, key, learner.strip(), is_staff=role == "staff")
                add_notice(f"{learner} {'now counts' if role == 'staff' else 'no longer counts'} as staff.")
    return redirect_to(".people", course_id=course.id, show=request.args.get("show"), page=request.args.get("page"))
