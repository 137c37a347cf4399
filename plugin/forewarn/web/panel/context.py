"""The request context of the panel's views."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from flask import abort, g, request
from flask.typing import ResponseReturnValue

from forewarn.db.courses.setup import MAX_ID
from forewarn.db.outreach.class_list import Student, StudentFilter
from forewarn.services.outreach.snapshot import PanelSnapshot
from forewarn.web.context import get_app_context
from forewarn.web.i18n import gettext as _
from forewarn.web.panel.audit import begin_panel_request
from forewarn.web.sessions import authenticate_viewer

MAX_SELECTED_STUDENTS = 100


class PanelContext(PanelSnapshot):
    """Adds the access checks that abort a request."""

    def get_students_or_404(self, ids: Iterable[int]) -> list[Student]:
        """Aborts unless the viewer may see every student in `ids`."""
        requested_ids = set(ids)
        if len(requested_ids) > MAX_SELECTED_STUDENTS:
            abort(400, _("Choose at most %(count)s students at a time.") % {"count": MAX_SELECTED_STUDENTS})
        valid_ids = [learner_id for learner_id in requested_ids if 0 < learner_id <= MAX_ID]
        students = self.find_students(StudentFilter(ids=valid_ids, include_non_students=True), Student)
        if len(students) < len(requested_ids):
            abort(404, _("That student is not in your class, or has left it."))
        g.learner_ids = sorted(requested_ids)  # for the audit log
        return students

    def get_selected_students(self) -> list[Student]:
        return self.get_students_or_404(request.values.getlist("student", type=int))

    def require_instructor(self) -> None:
        if not self.staff_context.staff_member.is_instructor:
            abort(403, _("Only an instructor can change this."))


def require_panel_context(view: Callable[..., ResponseReturnValue]) -> Callable[..., ResponseReturnValue]:
    """Authenticates the session and passes `view` a PanelContext, which templates see as `panel`."""

    @wraps(view)
    def wrapper(**view_args: Any) -> ResponseReturnValue:
        viewer = authenticate_viewer(g.token)
        g.locale = viewer.locale
        with PanelContext.open(get_app_context().database, viewer) as panel:
            g.panel, g.zone = panel, panel.staff_context.course.zone
            begin_panel_request()
            return view(panel, **view_args)

    return wrapper
