"""The track record page: a backtest of a finished course's warnings."""

from datetime import timedelta
from typing import Any

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from forewarn.analytics.risk.backtest_result import TrackRecord
from forewarn.analytics.risk.backtest_verdict import format_verdict
from forewarn.common.charts.geometry import PanelChart, Tick
from forewarn.db.scoring.track_records import StoredTrackRecord
from forewarn.services.outreach import courses
from forewarn.web import i18n
from forewarn.web.panel import charts, context

blueprint = Blueprint("track_record", __name__)

RANDOM_BASELINE_AUC = 0.5


@blueprint.get("/track-record", endpoint="page")
@context.require_panel_context
def show_track_record(panel: context.PanelContext) -> str:
    panel.require_instructor()
    return render_template("track_record/panel.html", **build_report_context(courses.load_track_record(panel)))


@blueprint.post("/track-record", endpoint="ask")
@context.require_panel_context
def queue_track_record(panel: context.PanelContext) -> ResponseReturnValue:
    panel.require_instructor()
    courses.request_track_record(panel)
    return redirect(url_for(".page"), 303)


def build_report_context(stored: StoredTrackRecord) -> dict[str, Any]:
    """Returns the variables of track_record/report.html."""
    if not (record := stored.record):
        return {"stored": stored}
    return {"stored": stored, "chart": _plot_weekly_auc(record), "verdict": format_verdict(record, i18n.gettext)}


def _plot_weekly_auc(record: TrackRecord) -> PanelChart:
    axis = charts.DateAxis(record.weeks[0].day, record.weeks[-1].day + timedelta(days=6))
    bars, steps = [], []
    for week in record.weeks:
        bars.append(axis.build_box(week.day + timedelta(days=1), week.day + timedelta(days=5), _scale_auc(week.auc)))
        baseline_auc = week.rank_sum_auc if record.has_rank_sum else week.rule_auc
        steps.append(axis.build_box(week.day, week.day + timedelta(days=6), _scale_auc(baseline_auc)))
    y_ticks = [Tick(_scale_auc(auc), i18n.format_percent(auc)) for auc in (0.5, 0.75, 1)]
    return PanelChart(axis.build_ticks(), y_ticks, boxes=bars, steps=steps)


def _scale_auc(auc: float | None) -> float:
    """Maps RANDOM_BASELINE_AUC..1 to a chart height of 0..100."""
    return max(0, 100 * ((auc or RANDOM_BASELINE_AUC) - RANDOM_BASELINE_AUC) / (1 - RANDOM_BASELINE_AUC))
