"""The list of the courses that the session's user teaches. These views need no role in the session's own course."""

from datetime import UTC, datetime

from flask import Blueprint, g, render_template
from flask.typing import ResponseReturnValue

from forewarn.services.outreach.course_list import load_course_summaries
from forewarn.services.outreach.memberships import list_memberships
from forewarn.web import sessions
from forewarn.web.context import get_database
from forewarn.web.pagination import paginate_rows
from forewarn.web.panel.audit import record_launch, record_user_action

blueprint = Blueprint("my_courses", __name__, url_prefix=f"/{sessions.COURSES_PAGE}")


@blueprint.get("", endpoint="listing")
def show_courses(*, has_refused_course: bool = False) -> str:
    user, session = sessions.authenticate_user(g.token)
    page = paginate_rows(list_memberships(get_database(), user, session.viewer))
    summaries = load_course_summaries(get_database(), page.rows)
    record_user_action(user, "viewed", "my courses")
    context = {"user": user, "page": page, "summaries": summaries, "now": datetime.now(UTC)}
    return render_template("lti/my_courses.html", has_refused_course=has_refused_course, **context)


@blueprint.post("/<int:course_id>", endpoint="open")
def open_course(course_id: int) -> ResponseReturnValue:
    """The new session expires with the current one, so that only a launch extends access."""
    user, session = sessions.authenticate_user(g.token)
    memberships = list_memberships(get_database(), user, session.viewer)
    viewer = next((row.viewer for row in memberships if row.is_verified and row.viewer.course_id == course_id), None)
    if not viewer:
        record_user_action(user, "sign-in-failed", "my courses: no role in the course")
        return show_courses(has_refused_course=True), 403
    cookie = sessions.read_cookie(sessions.SESSION_COOKIE)
    if viewer == session.viewer:
        return sessions.redirect_to_session(g.token, cookie)
    token = sessions.open_session(get_database(), viewer, cookie, session.expires_at)
    record_launch(viewer, "from my courses")
    return sessions.redirect_to_session(token, cookie)
