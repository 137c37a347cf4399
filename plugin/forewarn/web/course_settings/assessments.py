from collections.abc import Mapping
from typing import Any

from forewarn.db.database import Database
from forewarn.services.courses import assessments
from forewarn.web.course_settings.forms import AssessmentsForm, FormData, NewAssessmentForm
from forewarn.web.pagination import paginate_rows


class AssessmentsEditor:
    """Handles three buttons: `save` the table, `add` an assessment, and `reset` one row while saving the others."""

    def __init__(self, catalog: assessments.AssessmentCatalog, form_data: FormData) -> None:
        self.course, self.assessments_by_key, self.suggested_titles = catalog
        self._form_data: Mapping[str, str] = form_data or {}
        self.page = paginate_rows(list(self.assessments_by_key.values()))
        table_data = form_data if "add" not in self._form_data else None
        page_keys = [config.key for config in self.page.rows]
        self.table_form = AssessmentsForm(table_data, self.assessments_by_key, page_keys, self.course.zone)
        self.add_form = NewAssessmentForm(form_data if "add" in self._form_data else None, prefix="new")

    def save(self, database: Database) -> bool:
        """Returns False if validation fails, in which case the form holds the errors."""
        if (overrides := self._parse_overrides()) is None:
            return False
        assessments.adjust_assessments(database, self.course.key, overrides)
        return True

    def _parse_overrides(self) -> Mapping[str, Mapping[str, Any] | None] | None:
        if "add" in self._form_data:
            return self.add_form.to_overrides(self.course.zone) if self.add_form.validate() else None
        reset = {self._form_data["reset"]: None} if "reset" in self._form_data else {}
        return self.table_form.to_overrides() | reset if self.table_form.check_rows() else None
