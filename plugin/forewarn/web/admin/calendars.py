import msgspec
from flask import Blueprint, Response, abort, render_template, request
from wtforms import StringField

from forewarn.db.courses.calendars import Calendar
from forewarn.services.courses import calendars
from forewarn.services.courses.settings import CourseChangeRequest, update_courses
from forewarn.web.admin import helpers
from forewarn.web.admin.helpers import add_notice, get_form_data, redirect_to, report_errors, validate_on_submit
from forewarn.web.context import get_database
from forewarn.web.course_settings.forms import TermForm

blueprint = Blueprint("calendars", __name__, url_prefix="/calendars")


class NewCalendarForm(TermForm):
    name = StringField("Name", description="Such as Spring 2027.", render_kw={"required": True})


@blueprint.route("", methods=["GET", "POST"], endpoint="listing")
def show_calendars() -> Response | str:
    rows, counts = calendars.list_calendars_with_counts(get_database())
    form = NewCalendarForm(get_form_data(), timezone=rows[0].term.timezone if rows else None)
    if validate_on_submit(form):
        with report_errors():
            calendars.save_calendar(get_database(), form.name.data or "", is_new=True, **form.to_settings())
            return redirect_to(".listing", notice="Added. Open it to choose its courses.")
    return render_template("admin/calendars.html", calendars=rows, course_counts=counts, form=form)


@blueprint.route("/<int:calendar_id>", methods=["GET", "POST"], endpoint="edit")
def edit_calendar(calendar_id: int) -> Response | str:
    calendar = _get_calendar_or_404(calendar_id)
    form = TermForm(get_form_data(), **msgspec.structs.asdict(calendar.term))
    if validate_on_submit(form):
        with report_errors():
            changed_count = calendars.save_calendar(get_database(), calendar.name, is_new=False, **form.to_settings())
            add_notice(f"Saved. Courses that changed with it: {changed_count:,}.")
            return redirect_to(".edit", calendar_id=calendar_id)
    members, candidates = calendars.list_calendar_courses(get_database(), calendar)
    return render_template("admin/calendar.html", calendar=calendar, form=form, members=members, candidates=candidates)


@blueprint.post("/<int:calendar_id>/courses", endpoint="add_courses")
def add_calendar_courses(calendar_id: int) -> Response:
    name, keys = _get_calendar_or_404(calendar_id).name, dict.fromkeys(request.form.getlist("course"))
    with report_errors():
        update_courses(get_database(), [CourseChangeRequest(key, calendar=name) for key in keys])
        add_notice(f"Courses that now follow it too: {len(keys):,}.", "good" if keys else "warn")
    return redirect_to(".edit", calendar_id=calendar_id)


@helpers.register_action(blueprint, "/<int:calendar_id>/remove", endpoint="remove", next_page=".listing")
def delete_shared_calendar(calendar_id: int) -> str:
    calendars.remove_calendar(get_database(), _get_calendar_or_404(calendar_id).name)
    return "Removed. Its courses keep their dates."


def _get_calendar_or_404(calendar_id: int) -> Calendar:
    by_id = {calendar.id: calendar for calendar in calendars.list_calendars(get_database())}
    return by_id.get(calendar_id) or abort(404, "There is no such calendar.")
