"""BookRoll's reading events. Its IRIs are not public, so extensions are matched by short name."""

from typing import Any

from forewarn.analytics.reading_actions import normalize_reading_action, parse_marker_type
from forewarn.common.statement_kind import StatementKind
from forewarn.db.statements.course_statements import build_context_activity_id
from forewarn.integrations.xapi.profiles import base
from forewarn.integrations.xapi.statement import Statement


def map_statement(statement: Statement, extensions: dict[str, Any]) -> base.MappedStatement | None:
    if not (operation := base.coerce_label(extensions.get("operation_name"))):
        return None
    action, account = normalize_reading_action(operation), statement.actor.account
    context_id = base.coerce_label(extensions.get("context_id"))
    course_ids = (build_context_activity_id(account.home_page, context_id),) if account and context_id else ()
    return base.MappedStatement(
        meaning=StatementKind.NOTHING if action == "REGISTER_CONTENTS" else StatementKind.ACTIVITY,
        action=action,
        activities=(*course_ids, *base.list_activity_ids(statement)),
        item=base.coerce_label(extensions.get("contents_id")) or statement.object.id,
        title=base.coerce_label(extensions.get("contents_name")) or statement.object.title,
        kind="reading",
        page=base.coerce_page_number(extensions.get("page_no")),
        detail=parse_marker_type(base.coerce_label(extensions.get("marker") or extensions.get("marker_color"))),
    )
