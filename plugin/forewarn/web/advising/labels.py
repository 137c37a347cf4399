"""Translated display labels of an advisor's pages, keyed by code."""

from forewarn.web.i18n import lazy_gettext as _

GROUPS = {
    "referred": _("Referred, or asked for help"),
    "several": _("Slipping in several courses"),
    "due": _("Follow-up due"),
    "one": _("Trouble in one course"),
    "unconfirmed": _("Flagged only where data is unreliable"),
}
PATTERNS = {
    "everywhere": _("Fading in every course"),
    "several": GROUPS["several"],
    "one": GROUPS["one"],
    "unconfirmed": GROUPS["unconfirmed"],
    "unknown": _("Not enough data"),
    "no_courses": _("No running course"),
    "none": _("No warnings"),
}
DATA_PROBLEMS = {"no_data": _("No data"), "stale": _("Out of date"), "warning": _("Data may be missing")}
# Keyed by the fields of TermCounts.
TERM_COUNTS = {
    "students": _("Students in your caseload now"),
    "listed": _("Listed: flagged in a course, or referred"),
    "contacted": _("Of those, contacted by an advisor"),
    "contacted_within_week": _("Contacted within 7 days of being listed"),
    "median_days_to_contact": _("Median days from listing to first contact"),
    "replied_or_met": _("Replied or met"),
    "resolved": _("Resolved"),
    "recovered": _("Back to Low in every course that flagged them"),
    "referrals": _("Referrals received"),
    "referrals_taken_up": _("Referrals taken up"),
    "referrals_closed": _("Referrals closed"),
}
