"""Converts a list's query parameters to a StudentFilter."""

from flask import abort, request

from forewarn.db.outreach import class_list, statuses
from forewarn.services.outreach.worklist import STATUS_FILTERS
from forewarn.web.i18n import gettext as _
from forewarn.web.panel import context, labels
from forewarn.web.panel.overview import compute_class_distribution

FILTER_PARAMS = ("search", "section", "level", "reason", "status", "owner", "sort")
STRUGGLING_REASON = "hard_worker"  # an option of the reason filter, but not a reason code
MAX_SEARCH_LENGTH = 200


def get_filter_params() -> dict[str, str]:
    return {name: text for name in FILTER_PARAMS if (text := request.args.get(name, "").strip())}


def build_student_filter(panel: context.PanelContext, params: dict[str, str]) -> class_list.StudentFilter:
    """Aborts with 400 on an unknown value, because ignoring it would list too many students."""
    viewer_key = panel.staff_context.staff_member.viewer.key
    options: dict[str, dict[str, tuple[str, ...] | None]] = {
        "level": {"flagged": statuses.FLAGGED_LEVELS, **{level: (level,) for level in labels.LEVELS}},
        "status": {**STATUS_FILTERS},
        "owner": {"all": None, "me": (viewer_key,), "nobody": ("",), "free": (viewer_key, "")},
        "reason": dict.fromkeys((*labels.REASONS, STRUGGLING_REASON)),
        "sort": dict.fromkeys(labels.SORT_ORDERS),
    }
    search, reason = params.get("search", ""), params.get("reason")
    if len(search) > MAX_SEARCH_LENGTH or any(params[name] not in options[name] for name in options.keys() & params):
        abort(400, _("That filter is not one of the list's. Go back and choose again."))
    return class_list.StudentFilter(
        search=search,
        sections=panel.staff_context.sections.get(params["section"], ()) if "section" in params else None,
        levels=options["level"].get(params.get("level", "")),
        statuses=options["status"].get(params.get("status", "")),
        owners=options["owner"].get(params.get("owner", "")),
        reason=None if reason == STRUGGLING_REASON else reason,
        ids=[row.id for row in compute_class_distribution(panel).struggling] if reason == STRUGGLING_REASON else None,
        include_non_students=params.get("status") == "paused",
    )
