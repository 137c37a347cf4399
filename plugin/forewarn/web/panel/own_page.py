"""The student's own page. Its template receives no prediction, score or figure about the class."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, Response, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from forewarn.analytics.summaries.types import LearnerSummary
from forewarn.common.tokens import generate_token
from forewarn.db.lti.platforms import StoredPlatform
from forewarn.integrations.lti.claims import LaunchClaims
from forewarn.services.outreach.snapshot import PanelSnapshot
from forewarn.services.privacy.audit_log import get_course_key
from forewarn.services.student_page import access, facts
from forewarn.services.student_page.access import STUDENT_ACTOR
from forewarn.web import sessions
from forewarn.web.context import get_audit_writer, get_database, get_settings
from forewarn.web.panel import charts, student_summary

blueprint = Blueprint("own_page", __name__)

PAGE_PATH = "me"


def open_student_session(platform: StoredPlatform, launch: LaunchClaims) -> Response | None:
    """Returns None if the launch gets no student page."""
    database, expires_at = get_database(), datetime.now(UTC) + sessions.SESSION_TTL
    if not (session := access.authorize_student_launch(get_settings(), database, platform, launch, expires_at)):
        return None
    cookie, course_key = generate_token(), get_course_key(database, session.course_id)
    token = access.create_student_session(database, session, cookie)
    get_audit_writer().add(
        STUDENT_ACTOR.build_entries("signed-in", "launch as student", course_key, [session.learner_id])
    )
    return sessions.redirect_to_session(token, cookie, PAGE_PATH)


@blueprint.route(f"/{PAGE_PATH}", methods=["GET", "POST"], endpoint="page")
def show_own_page() -> ResponseReturnValue:
    """A POST asks for help. The session alone selects the student."""
    database, cookie = get_database(), sessions.read_cookie(sessions.SESSION_COOKIE)
    session = access.find_student_session(database, g.token, cookie) or sessions.reject_session()
    with access.open_student_access(database, session) as student_access:
        if not student_access:
            sessions.reject_session()
        panel, student = student_access
        course = panel.staff_context.course
        g.frame_ancestors, g.locale, g.zone = session.frame_ancestors, session.locale, course.zone
        if request.method == "POST":
            facts.request_help(student_access)
            return redirect(url_for(".page"), 303)
        summary = panel.load_current_summaries([student]).get(student.id)
        entries = STUDENT_ACTOR.build_entries("viewed", "their own page", course.key, [student.id])
        get_audit_writer().add_unless_repeated(entries)
        return render_template(
            "panel/own_page.html",
            course_name=course.name,
            student_name=student.name,
            help_requested_at=student.help_requested_at,
            is_contactable=student.is_contactable,
            is_stale=panel.staff_context.is_stale,
            is_incomplete=panel.staff_context.has_unreliable_data or not summary,
            coursework=facts.load_own_coursework(student_access, summary),
            contacts=facts.list_named_contacts(student_access),
            **_build_activity_context(panel, summary),
        )


def _build_activity_context(panel: PanelSnapshot, summary: LearnerSummary | None) -> dict[str, Any]:
    """Omits the weeks while the data is unreliable, because an outage would look like absence."""
    context, class_summary = panel.staff_context, panel.class_summary
    last_active = summary.last_active if summary else None
    is_unknown = not summary or student_summary.has_unknown_days_since(context.course, summary, last_active)
    has_weeks = not context.has_unreliable_data and context.run and context.run.data_until
    weeks = student_summary.summarize_weekly_activity(class_summary, summary if has_weeks else None)
    weeks = [replace(week, median=0, is_median_partial=True) for week in weeks]  # not even in the axis's scale
    return {
        "last_active": last_active,
        "may_be_active_later": is_unknown or context.has_unreliable_data,
        "weeks": weeks,
        "counts_days": class_summary.activity_detail == "active_days",
        "activity_chart": weeks and charts.plot_student_activity(context.course, class_summary, weeks, ()),
    }
