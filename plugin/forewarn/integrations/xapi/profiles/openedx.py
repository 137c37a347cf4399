"""Open edX sends several statements per answer. Only the one with the score counts as a submission."""

from typing import Any

from forewarn.common.statement_kind import StatementKind
from forewarn.integrations.xapi.profiles import base, general
from forewarn.integrations.xapi.statement import Statement


def map_statement(statement: Statement, extensions: dict[str, Any]) -> base.MappedStatement | None:
    if "transformer-version" not in extensions:
        return None
    mapped, verb = general.map_statement(statement, extensions), base.extract_short_name(statement.verb.id)
    mapped.page = base.coerce_page_number(extensions.get("starting-position"))
    is_gradebook_update = verb == "earned" or (verb == "attempted" and statement.result and statement.result.score)
    if is_gradebook_update and mapped.meaning != StatementKind.OUTCOME:
        # Not learner activity: a rescore by staff also triggers it.
        mapped.meaning, mapped.score = StatementKind.NOTHING, None
    elif mapped.meaning == StatementKind.SUBMISSION and not base.extract_score(statement):
        # A sub-question has only `success`, and an ungraded problem has a maximum of 0.
        mapped.meaning, mapped.score = StatementKind.ACTIVITY, None
    elif mapped.score and mapped.score[0] == 0 and _may_have_external_grader(statement):
        mapped.score = None, mapped.score[1]
    return mapped


def _may_have_external_grader(statement: Statement) -> bool:
    """An answer that is queued for an external grader is evaluated as 0, and its result sends no `evaluated`."""
    definition = statement.object.definition
    return bool(definition and definition.interaction_type == "other")
