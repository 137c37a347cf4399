"""The CSV export of the student list."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache

import msgspec
from flask import Response

from forewarn.analytics.risk.reason_messages import format_reason
from forewarn.analytics.types import Level, Reason
from forewarn.db.outreach.class_list import StudentRow
from forewarn.web.downloads import build_csv_response
from forewarn.web.i18n import get_current_translations
from forewarn.web.panel.context import PanelContext

CSV_HEADER = (
    *("learner", "name", "email", "section", "level", "performance_level", "engagement_level"),
    *("performance_percent", "engagement_percent", "trend", "reasons"),
    *("status", "state", "owner", "follow_up_date", "as_of", "data_warning"),
)


class StudentExportRow(StudentRow, frozen=True):
    key: str
    name: str
    email: str | None
    section: str | None
    performance_level: Level
    engagement_level: Level
    performance_risk: float | None
    engagement_risk: float | None
    trend: str | None
    reasons_json: str | None
    status: str
    state: str | None
    owner: str | None
    due: date | None


def build_class_download(panel: PanelContext, students: Sequence[StudentExportRow]) -> Response:
    return build_csv_response(f"students-{panel.staff_context.today}.csv", CSV_HEADER, _iter_csv_rows(panel, students))


def _iter_csv_rows(panel: PanelContext, students: Sequence[StudentExportRow]) -> Iterator[Sequence[object]]:
    run, translations = panel.staff_context.run, get_current_translations()
    owner_names = {key: member.name for key, member in panel.staff_members.items()}
    run_fields = (str(run.day), run.warning and format_reason(run.warning, translations)) if run else (None, None)

    @cache  # many students have identical reasons
    def format_reasons(reasons_json: str) -> str:
        reasons = msgspec.json.decode(reasons_json, type=list[Reason])
        return " | ".join(format_reason(reason, translations) for reason in reasons)

    for row in students:
        yield (
            *(row.key, row.name, row.email, row.section, row.level, row.performance_level, row.engagement_level),
            run and _compute_risk_percent(run.performance_basis, row.performance_level, row.performance_risk),
            run and _compute_risk_percent(run.engagement_basis, row.engagement_level, row.engagement_risk),
            *(row.trend, row.reasons_json and format_reasons(row.reasons_json)),
            *(row.status, row.state, owner_names.get(row.owner or ""), row.due, *run_fields),
        )


def _compute_risk_percent(basis: str, level: Level, risk: float | None) -> int | None:
    return round(100 * risk) if basis == "history" and level != "unknown" and risk is not None else None
