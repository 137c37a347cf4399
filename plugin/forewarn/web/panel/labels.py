"""Translated display labels, keyed by code."""

from forewarn.analytics.risk import reason_messages
from forewarn.analytics.risk.reading_messages import format_actions
from forewarn.analytics.risk.reason_registry import REASON_TYPES, STUDENT_REASON_TYPES
from forewarn.analytics.types import Reason
from forewarn.services.outreach.templates import TEMPLATE_TOPICS
from forewarn.web.i18n import get_current_translations
from forewarn.web.i18n import lazy_gettext as _

LEVELS = {"high": _("High"), "medium": _("Medium"), "low": _("Low"), "unknown": _("No data")}
TRENDS = {"worse": _("Worse"), "better": _("Better"), "steady": _("Steady")}
# Grouped by template topic, so that related reasons are adjacent in the filter.
REASONS = {
    code: _(reason_type.label)
    for topic in TEMPLATE_TOPICS
    for code, reason_type in STUDENT_REASON_TYPES.items()
    if reason_type.template_topic == topic
}
NEXT_STEPS = {code: _(reason_type.next_step) for code, reason_type in REASON_TYPES.items()}
REASON_EVIDENCE = {code: reason_type.evidence for code, reason_type in STUDENT_REASON_TYPES.items()}
SORT_ORDERS = {
    "need": _("By need"),
    "name": _("By name"),
    "engagement": _("By engagement risk"),
    "performance": _("By performance risk"),
    "due": _("By follow-up date"),
}
STATUSES = {
    "to_do": _("Needs attention"),
    "help": _("Asked for help"),
    "new": _("New"),
    "worse": _("Worse"),
    "reopened": _("Reopened"),
    "waiting": _("Still to contact"),
    "due": _("Follow-up due"),
    "improved": _("Improved since contact"),
    "open": _("In hand"),
    "closed": _("Closed"),
    "paused": _("Off the list"),
}
ENTRY_KINDS = {
    "contacted": _("Contacted"),
    "replied": _("Replied"),
    "met": _("Met"),
    "referred": _("Referred"),
    "referral": _("Referred to an advisor"),
    "referral_note": _("Added to the referral"),
    "referral_taken_up": _("Referral taken up"),
    "referral_closed": _("Referral closed"),
    "help_requested": _("Asked for help"),
    "resolved": _("Resolved"),
    "snoozed": _("Snoozed"),
    "extension": _("Has an extension"),
    "extension_withdrawn": _("Extension withdrawn"),
    "wrong_flag": _("Wrong flag"),
    "auditing": _("Auditing"),
    "not_student": _("Not a student"),
    "no_contact": _("Asked not to be contacted"),
    "restored": _("Correction undone"),
    "note": _("Update"),
    "mailed": _("Message"),
    "copied": _("Message, sent by hand"),
    "mail_cancelled": _("Message cancelled"),
    "summary": _("Summary for an advisor opened"),
}
DELIVERY_STATES = {
    "queued": _("Waiting to be sent"),
    "sending": _("Waiting to be sent"),
    "sent": _("Sent"),
    "failed": _("Not delivered"),
    "cancelled": _("Not delivered: cancelled"),
    "uncertain": _("May not have been delivered"),
}
SUBMISSION_STATES = {
    "graded": _("Graded"),
    "ungraded": _("Not graded yet"),
    "excused": _("Excused"),
    "missing": _("Missing"),
    "open": _("Not handed in yet"),
    "not_required": _("Not required"),
    "unrecorded": _("No record"),
    "not_assigned": _("Not assigned"),
}
TOPICS = {
    "never_active": _("Has not started"),
    "silence": _("Has gone quiet"),
    "behind": _("Behind on materials"),
    "little_reading": _("Little reading for a test"),
    "reading_pattern": _("Way of reading for a test"),
    "missed_work": _("Missed work"),
    "low_scores": _("Finding it hard"),
    "again": _("Second message"),
    "improved": _("Has improved"),
    "general": _("General check-in"),
}
ENGAGEMENT_COMPONENTS = {
    "events": _("Actions"),
    "opens": _("Materials opened"),
    "sessions": _("Study sessions"),
    "active_days": _("Active days"),
    "seconds": _("Minutes of study"),
    "long_events": _("Unhurried actions"),
    "short_events": _("Quick actions"),
    "next": _("Pages turned forward"),
    "previous": _("Pages turned back"),
    "jumps": _("Jumps to a page"),
    "pages_share": _("Share of pages read"),
    "important_markers": _("Marked as important"),
    "difficult_markers": _("Marked as difficult"),
    "memos": _("Memos"),
    "bookmarks": _("Bookmarks"),
}
PREPARATION_MEASURES = {
    "jumped_percent": _("Share of pages jumped past and never opened"),
    "opened_percent": _("Share of pages opened"),
    "page_seconds": _("Seconds on a typical page"),
    "search_count": _("Searches"),
    "jump_count": _("Jumps to a page"),
    "note_count": _("Markers, memos and bookmarks"),
    "back_count": _("Pages turned back"),
    "action_count": _("Actions"),
    "day_count": _("Days with reading"),
}
PREDICTION_BASES = {
    "prior": _("Bands rest on patterns from another university's courses, applied to this class."),
    "term": _("Bands rest on patterns from another university's courses and on this term's own activity."),
    "history": _("Percentages rest on this institution's own finished courses."),
}
# Keyed by the `done` query parameter of the redirect after a POST.
RESULT_MESSAGES = {
    "saved": _("Saved."),
    "queued": _("Your messages are on their way. Follow-up is due in a week, unless a date was already set."),
    "recorded": _("Recorded. Follow-up is due in a week, unless a date was already set."),
    "rescoring": _("Saved. Risk levels and reasons are updated within a few minutes."),
    "nobody": _("Tick at least one student first."),
}


def format_reading_actions(actions: str) -> str:
    return format_actions(get_current_translations(), actions)


def format_reason(reason: Reason) -> str:
    return reason_messages.format_reason(reason, get_current_translations())
