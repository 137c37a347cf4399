"""The wording of every warning about a course's data. `analytics.gaps` decides when each is raised."""

from forewarn.analytics.risk.reason_types import ReasonType, _

_CHECK_ACTIVITY_SOURCE = _(
    "Today's activity counts from tomorrow. If the course has begun and nobody shows as active, "
    "ask your administrator whether its activity reaches Forewarn."
)
_REPORT_GAP = _("Nobody is listed for this. Tell your administrator.")
_DAYS_NOT_COUNTED = _("These days do not count against anyone.")

WARNING_TYPES = {
    "no_data": ReasonType(
        _("No activity has arrived for this course's earlier days"),
        next_step=_CHECK_ACTIVITY_SOURCE,
    ),
    "scores_only": ReasonType(
        _("No activity has arrived for this course's earlier days, so levels rest on scores alone"),
        next_step=_CHECK_ACTIVITY_SOURCE,
    ),
    "feed_stopped": ReasonType(
        lambda translations, values: translations.ngettext(
            "No activity has arrived for anyone in %(days)s day, so levels rest on the days before",
            "No activity has arrived for anyone in %(days)s days, so levels rest on the days before",
            values["days"],
        ),
        next_step=_("If the class has been active, tell your administrator."),
    ),
    "polling_stopped": ReasonType(
        lambda translations, values: translations.ngettext(
            "Activity has not been read from the LMS for %(days)s day, so levels rest on the days before",
            "Activity has not been read from the LMS for %(days)s days, so levels rest on the days before",
            values["days"],
        ),
        next_step=_REPORT_GAP,
    ),
    "class_silent": ReasonType(
        lambda translations, values: translations.ngettext(
            "Almost the whole class has been silent for %(days)s teaching day",
            "Almost the whole class has been silent for %(days)s teaching days",
            values["days"],
        ),
        next_step=_DAYS_NOT_COUNTED,
    ),
    "class_away": ReasonType(
        lambda translations, values: translations.ngettext(
            "Much of the class has been away for %(days)s teaching day",
            "Much of the class has been away for %(days)s teaching days",
            values["days"],
        ),
        next_step=_DAYS_NOT_COUNTED,
    ),
    "section_stopped": ReasonType(
        lambda translations, values: translations.ngettext(
            "Almost no activity has arrived for section %(section)s in %(days)s teaching day",
            "Almost no activity has arrived for section %(section)s in %(days)s teaching days",
            values["days"],
        ),
        next_step=_REPORT_GAP,
    ),
    "source_stopped": ReasonType(
        lambda translations, values: translations.ngettext(
            "Almost no activity has arrived from “%(source)s” in %(days)s teaching day",
            "Almost no activity has arrived from “%(source)s” in %(days)s teaching days",
            values["days"],
        ),
        next_step=_REPORT_GAP,
    ),
    "unmatched_accounts": ReasonType(
        _("%(accounts)s active accounts match nobody on the roster, while %(count)s students show no activity"),
        next_step=_REPORT_GAP,
    ),
}
