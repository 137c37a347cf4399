"""The weekly digest for subscribed staff: counts and a link, never a student's name."""

from datetime import UTC, datetime, timedelta

from forewarn.common.i18n import load_translations, resolve_language
from forewarn.course import Course
from forewarn.db.courses.catalog import list_courses
from forewarn.db.database import Database
from forewarn.db.outreach.class_list import StudentFilter
from forewarn.db.outreach.outbox import Mail, queue_mail
from forewarn.db.outreach.staff_members import claim_digest, list_digest_subscribers
from forewarn.services.outreach import mailer, staff_context, worklist
from forewarn.settings import Settings

SEND_TIME_OFFSET = timedelta(hours=7)


def queue_due_digests(settings: Settings, database: Database) -> None:
    """Queues each subscriber's digest once a week, from Monday morning in the course's time zone."""
    if not mailer.can_send_mail(settings):
        return
    with database.begin_read() as connection:
        subscribers = [staff_context.StaffMember.from_stored(stored) for stored in list_digest_subscribers(connection)]
        courses = {course.id: course.settings for course in list_courses(connection)} if subscribers else {}
    for subscriber in subscribers:
        if subscriber.viewer.sections == () or not _is_due(subscriber, courses[subscriber.viewer.course_id]):
            continue
        with database.begin_read() as connection:
            context = staff_context.load_staff_context(connection, subscriber)
            student_filter = StudentFilter(owners=("", subscriber.viewer.key))
            kind_counts = worklist.load_work_list(connection, context, student_filter).kind_counts
        with database.begin_write() as connection:
            if claim_digest(connection, subscriber.viewer.course_id, subscriber.viewer.key, context.week_start):
                queue_mail(connection, _build_digest(context, kind_counts))


def _is_due(subscriber: staff_context.StaffMember, course: Course) -> bool:
    now = datetime.now(UTC)
    today = course.to_local_date(now)
    monday = staff_context.get_week_start(today)
    in_term = course.is_running(today) and course.is_teaching_day(today)
    is_send_time = now >= course.get_day_start(monday) + SEND_TIME_OFFSET
    return in_term and is_send_time and subscriber.preferences.digest_week != monday and subscriber.has_valid_email


def _build_digest(context: staff_context.StaffContext, kind_counts: dict[str, int]) -> Mail:
    _ = load_translations(resolve_language(context.staff_member.viewer.locale)).gettext
    labels = {
        "new": _("New"),
        "worse": _("Worse"),
        "waiting": _("Still to contact"),
        "due": _("Follow-up due"),
        "improved": _("Improved since contact"),
    }
    if kind_counts["help"]:
        labels = {"help": _("Asked for help")} | labels
    subject = _("This week in %(course)s") % {"course": context.course.name}
    paragraphs = [
        subject,
        _("The data is missing or out of date, so these counts may be too low.") if context.has_unreliable_data else "",
        "\n".join(f"{label}: {kind_counts[name]}" for name, label in labels.items()),
        _("Open Forewarn from your course to see the names."),
        context.staff_member.viewer.course_url,
        _("To stop this mail, open Settings in Forewarn."),
    ]
    body = "\n\n".join(filter(None, paragraphs))
    return Mail(course_id=context.scope.course_id, recipient=context.staff_member.email, subject=subject, body=body)
