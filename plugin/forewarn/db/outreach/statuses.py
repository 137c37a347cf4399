"""Derives each student's work list status and trend from their case and predictions."""

from datetime import date

import sqlalchemy as sa

from forewarn.db.outreach.cases import CONTACT_KINDS, CONVERSATION_KINDS, WAITING_DELIVERIES
from forewarn.db.privacy.restrictions import NO_CONTACT_IDS_QUERY
from forewarn.db.tables.courses import enrolments
from forewarn.db.tables.outreach import case_entries, cases, outbox
from forewarn.db.tables.runs import predictions

FLAGGED_LEVELS = ("high", "medium")
CLOSED_STATES = ("resolved", "wrong_flag")
LEVEL_RANKS = {"high": 2, "medium": 1, "low": 0}

latest_predictions, earlier_predictions = predictions.alias("latest"), predictions.alias("earlier")
no_contact_anywhere = enrolments.c.learner_id.in_(NO_CONTACT_IDS_QUERY)

_rank = sa.case(LEVEL_RANKS, value=latest_predictions.c.level)
_earlier_rank = sa.case(LEVEL_RANKS, value=earlier_predictions.c.level)
_baseline_rank = sa.case(LEVEL_RANKS, value=cases.c.baseline_level, else_=0)
_is_open, _is_flagged = cases.c.state.is_not(None), latest_predictions.c.level.in_(FLAGGED_LEVELS)
_case_entries_query = (
    sa.select(case_entries.c.id)
    .outerjoin_from(case_entries, outbox)
    .where(case_entries.c.course_id == cases.c.course_id, case_entries.c.learner_id == cases.c.learner_id)
    .correlate(cases)
)
_has_waiting_entry = _case_entries_query.where(outbox.c.status.in_(WAITING_DELIVERIES)).exists()
has_waiting_mail = cases.c.learner_id.is_not(None) & _has_waiting_entry


def build_status_expression(today: date | sa.ColumnElement[date]) -> sa.Case[str]:
    """The first matching branch wins."""
    is_paused = cases.c.pause.is_not(None) & (cases.c.pause_until.is_(None) | (cases.c.pause_until >= today))
    return sa.case(
        (cases.c.help_requested_at.is_not(None), "help"),
        (is_paused | cases.c.no_contact | no_contact_anywhere, "paused"),
        (has_waiting_mail, "open"),
        (cases.c.state.in_(CLOSED_STATES) & cases.c.reopened_on.is_not(None), "reopened"),
        (cases.c.undelivered, "due"),
        (cases.c.state.in_(CLOSED_STATES), "closed"),
        (_is_open & (_rank > _baseline_rank), "worse"),
        (_is_open & (_rank < _baseline_rank) & (latest_predictions.c.level == "low"), "improved"),
        (cases.c.due <= today, "due"),
        (_is_open & (_rank < _baseline_rank), "improved"),
        (_is_open, "open"),
        ((latest_predictions.c.level == "high") & (earlier_predictions.c.level == "medium"), "worse"),
        (_is_flagged & earlier_predictions.c.level.in_(FLAGGED_LEVELS), "waiting"),
        (_is_flagged, "new"),
        else_="none",
    )


STATUS_EXPRESSION = build_status_expression(sa.bindparam("today", type_=sa.Date))
TREND_EXPRESSION = sa.case(
    (_rank > _earlier_rank, "worse"), (_rank < _earlier_rank, "better"), (_rank == _earlier_rank, "steady")
)

# Release 0.1.0 also stored `contacted_at` and the state "contacted" for undelivered mail, and the former for referrals.
_has_contact = _case_entries_query.where(
    case_entries.c.kind.in_((*CONTACT_KINDS, *CONVERSATION_KINDS)), sa.func.coalesce(outbox.c.status, "sent") == "sent"
).exists()
CONTACTED_AT_EXPRESSION = sa.case((cases.c.contacted_at.is_not(None) & _has_contact, cases.c.contacted_at))
STATE_EXPRESSION = sa.case(((cases.c.state != "contacted") | (_is_open & _has_contact), cases.c.state))
