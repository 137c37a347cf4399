"""The Japanese xAPI e-book profile (ICT CONNECT 21's draft), mapped to BookRoll's actions."""

from typing import Any

from forewarn.common.statement_kind import StatementKind
from forewarn.integrations.xapi.profiles import base
from forewarn.integrations.xapi.statement import Statement

_PROFILE_IRI = "https://w3id.org/xapi/ebook"
# `noted` is a pen stroke or a line (sections 4.3.15 and 4.3.17 of the draft), which BookRoll calls a handwritten memo.
_ACTION_BY_VERB = {"open": "OPEN", "close": "CLOSE", "bookmarked": "ADD_BOOKMARK", "noted": "ADD_HW_MEMO"}
_ACTION_BY_PAGE_DELTA = {1: "NEXT", -1: "PREV"}


def map_statement(statement: Statement, extensions: dict[str, Any]) -> base.MappedStatement | None:
    activities = base.list_activity_ids(statement)
    parts = [part.extensions for part in (statement.context, statement.result) if part and part.extensions]
    names = [statement.object.type, *activities, *(str(key) for part in parts for key in part)]
    if not any(name.startswith(_PROFILE_IRI) for name in names):
        return None
    verb = base.extract_short_name(statement.verb.id)
    start_page = base.coerce_page_number(extensions.get("startposition"))
    end_page = base.coerce_page_number(extensions.get("endposition"))
    if verb == "progressed":
        page_delta = 0 if start_page is None or end_page is None else end_page - start_page
        action = _ACTION_BY_PAGE_DELTA.get(page_delta, "PAGE_JUMP")
    else:
        action = _ACTION_BY_VERB.get(verb) or base.map_verb_to_action(statement.verb.id)
    # As in BookRoll, a page turn is attributed to its start page.
    pages = (base.coerce_page_number(extensions.get("pagenumber")), start_page, end_page)
    return base.MappedStatement(
        meaning=StatementKind.ACTIVITY,
        action=action,
        activities=activities,
        item=statement.object.id,
        title=statement.object.title,
        kind="reading",
        page=next((page for page in pages if page is not None), None),
    )
