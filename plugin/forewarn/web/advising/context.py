"""The request context of an advisor's views."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from flask import abort, g, make_response, render_template
from flask.typing import ResponseReturnValue

from forewarn.db.advising.advisors import Advisor
from forewarn.db.courses.setup import MAX_ID
from forewarn.db.database import Connection
from forewarn.services.advising.caseload import Caseload, load_caseload
from forewarn.services.advising.ranking import Advisee
from forewarn.services.advising.sign_in import find_advisor
from forewarn.services.outreach.memberships import list_memberships
from forewarn.web import audit
from forewarn.web.context import get_database
from forewarn.web.i18n import gettext as _
from forewarn.web.panel.audit import PANEL_AUDIT_RULES
from forewarn.web.sessions import authenticate_user


@dataclass(frozen=True)
class AdvisingContext:
    advisor: Advisor
    connection: Connection  # read-only

    def load_caseload(self, learner_id: int | None = None) -> Caseload:
        """Also sets the time zone in which the response shows dates."""
        caseload = load_caseload(self.connection, self.advisor, learner_id)
        g.zone = caseload.zone
        return caseload

    def get_student_or_404(self, learner_id: int) -> Advisee:
        """The response does not tell a student of another caseload from one who does not exist."""
        if not (students := self.load_caseload(learner_id if learner_id <= MAX_ID else 0).students):
            abort(404, _("That student is not in your caseload."))
        g.learner_ids = [students[0].id]  # for the audit log
        return students[0]


def require_advisor(view: Callable[..., ResponseReturnValue]) -> Callable[..., ResponseReturnValue]:
    """Accepts any session of an advisor. The advisor is looked up on each request, so a removal applies at once."""

    @wraps(view)
    def wrapper(**view_args: Any) -> ResponseReturnValue:
        database, (user, session) = get_database(), authenticate_user(g.token)
        if not (advisor := find_advisor(database, user)):
            abort(make_response(render_template("advising/no_caseload.html"), 403))
        g.advisor, g.is_teaching = advisor, bool(list_memberships(database, user, session.viewer))
        audit.begin_request_audit(advisor.actor, None, PANEL_AUDIT_RULES)
        with database.begin_read() as connection:
            return view(AdvisingContext(advisor, connection), **view_args)

    return wrapper
