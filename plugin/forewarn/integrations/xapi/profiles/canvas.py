"""The statements that Canvas Live Events are converted to, where they mean more than the general profile reads."""

from typing import Any

from forewarn.common.statement_kind import PENDING_GRADE_DETAIL, TEAM_SUBMISSION_DETAIL, StatementKind
from forewarn.integrations.xapi.profiles import base, general
from forewarn.integrations.xapi.statement import Statement

PLATFORM_NAME = "Canvas"
# These are categories, because the fingerprint omits categories: a marked statement has the id of an unmarked one.
TEAM_SUBMISSION_CATEGORY = "urn:forewarn:canvas:team-submission"
PENDING_GRADE_CATEGORY = "urn:forewarn:canvas:pending-grade"
CLEARED_GRADE_CATEGORY = "urn:forewarn:canvas:cleared-grade"

_MEANING_AND_DETAIL_BY_CATEGORY = {
    TEAM_SUBMISSION_CATEGORY: (StatementKind.SUBMISSION, TEAM_SUBMISSION_DETAIL),
    PENDING_GRADE_CATEGORY: (StatementKind.GRADE, PENDING_GRADE_DETAIL),
    CLEARED_GRADE_CATEGORY: (StatementKind.GRADE, None),
}


def map_statement(statement: Statement, extensions: dict[str, Any]) -> base.MappedStatement | None:
    if not statement.context or statement.context.platform != PLATFORM_NAME:
        return None
    for category in statement.list_context_activities("category"):
        if category.id in _MEANING_AND_DETAIL_BY_CATEGORY:
            mapped = general.map_statement(statement, extensions)
            mapped.meaning, mapped.detail = _MEANING_AND_DETAIL_BY_CATEGORY[category.id]
            mapped.activities = tuple([activity for activity in mapped.activities if activity != category.id])
            return mapped
    return None
