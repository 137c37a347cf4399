"""The course list and the new-course form."""

from typing import Any

from flask import Blueprint, Response, render_template, request
from wtforms import Form, SelectChoice
from wtforms.fields import DateField, SelectField, StringField
from wtforms.validators import DataRequired, Optional

from forewarn.db.admin.health import get_course_state
from forewarn.db.courses.catalog import StoredCourse
from forewarn.services.courses.queries import list_courses_with_calendars, load_new_course_options
from forewarn.services.courses.settings import CourseChangeRequest, create_course
from forewarn.web.admin.helpers import add_notice, get_form_data, redirect_to, report_errors, validate_on_submit
from forewarn.web.context import get_database
from forewarn.web.course_settings.forms import TimezoneField, build_failure_rate_field
from forewarn.web.pagination import paginate_rows

blueprint = Blueprint("courses", __name__, url_prefix="/courses")

COURSE_STATES = ("running", "coming", "finished")


class NewCourseForm(Form):
    key = StringField("Key", [DataRequired()], description="Such as stat101-2027s. It cannot be changed later.")
    title = StringField("Title")
    calendar = SelectField("Calendar", default="")
    start = DateField("First day", [Optional()])
    end = DateField("Last day", [Optional()])
    timezone = TimezoneField("Time zone")
    activity = StringField(
        "Address in the LMS",
        description="Such as https://moodle.example/course/view.php?id=7. Its statements count for the course.",
    )
    expected_failure_rate = build_failure_rate_field("A rough figure is enough. If empty, the site's default applies.")
    platform = SelectField("Roster from", default="", description="It cannot be changed later.")
    copy_from = SelectField(
        "Copy from", default="", description="Its series, pass mark, failure rate, target and choices for assessments."
    )

    def populate_choices(self) -> None:
        platforms, calendars, courses = load_new_course_options(get_database())
        self.calendar.choices = [SelectChoice("", "Its own dates"), *(SelectChoice(name) for _, name, _ in calendars)]
        rosters = [SelectChoice(name, f"The platform {name}") for name in platforms]
        self.platform.choices = [*rosters, SelectChoice("", "A file")]
        self.copy_from.choices = [SelectChoice("", "No earlier course"), *build_course_choices(courses)]
        if platforms and not self.platform.raw_data:
            self.platform.data = platforms[0]

    def to_change_request(self) -> CourseChangeRequest:
        settings: dict[str, Any] = {name: self[name].data for name in ("title", "start", "end", "timezone")}
        settings["expected_failure_rate"] = self.expected_failure_rate.data
        settings["activities"] = (self.activity.data or "").split()
        settings = {name: value for name, value in settings.items() if value}
        key = self.key.data or ""
        return CourseChangeRequest(key, settings, self.calendar.data, self.copy_from.data, self.platform.data)


def build_course_choices(courses: list[StoredCourse]) -> list[SelectChoice]:
    return [SelectChoice(course.settings.key, f"{course.settings.name} ({course.settings.key})") for course in courses]


def _filter_courses(courses: list[StoredCourse]) -> list[StoredCourse]:
    """Applies the `q` and `state` query parameters, and sorts running courses first."""
    words, state = request.args.get("q", "").casefold().split(), request.args.get("state")

    def matches_query(course: StoredCourse) -> bool:
        text = f"{course.settings.key} {course.settings.title} {course.settings.series}".casefold()
        return all(word in text for word in words) and (state not in COURSE_STATES or get_course_state(course) == state)

    return sorted(filter(matches_query, courses), key=lambda course: COURSE_STATES.index(get_course_state(course)))


@blueprint.get("", endpoint="listing")
def show_courses() -> str:
    courses, calendar_names = list_courses_with_calendars(get_database())
    page = {"results": paginate_rows(_filter_courses(courses)), "has_courses": bool(courses)}
    return render_template("admin/courses.html", calendar_names=calendar_names, get_state=get_course_state, **page)


@blueprint.route("/new", methods=["GET", "POST"], endpoint="new")
def add_course() -> Response | str:
    form = NewCourseForm(get_form_data(), activity=request.args.get("activity"))
    form.populate_choices()
    if validate_on_submit(form):
        with report_errors():
            course, plan = create_course(get_database(), form.to_change_request())
            add_notice(f"Created {course.settings.name}. {plan.note}")
            return redirect_to("admin.course_pages.overview", course_id=course.id)
    return render_template("admin/new_course.html", form=form)
