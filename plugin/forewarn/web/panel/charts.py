"""The panel's charts, with tick labels in the request's locale."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import groupby

from forewarn.analytics.summaries.types import ClassSummary, MaterialSummary
from forewarn.analytics.types import Risk
from forewarn.common.charts.geometry import DAY, Box, DateScale, PanelChart, Tick, round_axis_maximum
from forewarn.course import Course
from forewarn.db.outreach.statuses import LEVEL_RANKS
from forewarn.db.scoring.run_history import DailyRisk
from forewarn.web import i18n
from forewarn.web.panel import labels
from forewarn.web.panel.student_summary import ActivityWeek

WEEK = timedelta(weeks=1)
LOOK_AHEAD = 3 * WEEK  # extends the class activity chart to show upcoming deadlines


class DateAxis(DateScale):
    def build_ticks(self) -> list[Tick]:
        return [Tick(self(day), i18n.format_short_date(day)) for day in self.list_tick_days()]

    def build_unobserved_boxes(self, summary: ClassSummary) -> list[Box]:
        runs = groupby(enumerate(summary.unobserved_days), lambda pair: pair[1] - pair[0])
        days_by_run = ([summary.first_day + timedelta(offset) for _, offset in run] for _, run in runs)
        return [self.build_box(days[0], days[-1], 100, "unobserved") for days in days_by_run]


def plot_student_activity(
    course: Course, summary: ClassSummary, weeks: Sequence[ActivityWeek], contacts: Iterable[date]
) -> PanelChart:
    axis = DateAxis(weeks[0].first_day, weeks[-1].last_day + DAY)  # the extra day shows a contact made today
    peak = max(max(week.action_count, week.median) for week in weeks)
    y_max = round_axis_maximum(WEEK.days if summary.activity_detail == "active_days" else peak)
    chart = PanelChart(axis.build_ticks(), _build_count_ticks(y_max), axis.build_break_boxes(course.breaks))
    chart.boxes += axis.build_unobserved_boxes(summary)
    for week in weeks:
        bar = axis.build_box(week.first_day, week.last_day, 100 * week.action_count / y_max).add_padding()
        chart.boxes.append(bar)
        if not week.is_median_partial:
            chart.line.append((bar.x + bar.width / 2, 100 * week.median / y_max))
    chart.dots = [(x, y, 2.5, "step") for x, y in chart.line]
    chart.vertical_lines = axis.compute_day_midpoints(contacts)
    return chart


def plot_risk_history(history: Sequence[DailyRisk], risk: Risk) -> PanelChart:
    """Plots probabilities only if every day's model was trained on local outcomes, and otherwise risk levels."""
    axis = DateAxis(min(history[0].day, history[-1].day - 2 * WEEK), history[-1].day)
    is_calibrated = all(getattr(entry, f"{risk}_basis") == "history" for entry in history)
    heights = {level: 100 * (rank + 1) / len(LEVEL_RANKS) for level, rank in LEVEL_RANKS.items()}
    boxes = []
    for previous, entry in zip([None, *history], history, strict=False):
        level = getattr(entry, f"{risk}_level")
        height = 100 * getattr(entry, f"{risk}_risk") if is_calibrated else heights.get(level, 0)
        first_day = max(entry.day - WEEK, previous.day) + DAY if previous else entry.day
        if level in LEVEL_RANKS:
            boxes.append(axis.build_box(first_day, entry.day, max(height, 2), level))
    level_ticks = [Tick(height, labels.LEVELS[level]) for level, height in heights.items()]
    return PanelChart(axis.build_ticks(), _build_percent_ticks() if is_calibrated else level_ticks, boxes, steps=boxes)


def plot_class_activity(course: Course, summary: ClassSummary) -> PanelChart:
    shares = {summary.first_day + timedelta(offset): share for offset, share in enumerate(summary.active_share)}
    last_day = max(shares)
    axis = DateAxis(summary.first_day, max(last_day, min(course.end, last_day + LOOK_AHEAD)))
    boxes = axis.build_break_boxes(course.breaks) + axis.build_unobserved_boxes(summary)
    boxes += [axis.build_box(day, day, 100 * share).add_padding() for day, share in shares.items()]
    due_days = [course.to_local_date(assessment.due) for assessment in summary.assessments if assessment.due]
    deadlines = axis.compute_day_midpoints(due_days)
    return PanelChart(axis.build_ticks(), _build_percent_ticks(), boxes, vertical_lines=deadlines)


def plot_quadrants(points: Iterable[tuple[float, float]], min_engagement: float, max_score: float) -> PanelChart:
    """Bins (engagement score, average) `points`, highlighting those over `min_engagement` and under `max_score`."""
    bins = Counter(
        (2.5 * min(39, int(40 * engagement)) + 1.25, max_score + 4 * ((min(max(average, 2), 98) - max_score) // 4) + 2)
        for engagement, average in points
    )
    corner = Box(100 * min_engagement, 100 - 100 * min_engagement, max_score, "corner")
    max_count = max(6, *bins.values())
    dots = [
        (x, y, 2 + 4.5 * math.sqrt(count / max_count), "notable" if x > corner.x and y < max_score else "")
        for (x, y), count in sorted(bins.items())
    ]
    x_ticks, y_ticks = [Tick(x, i18n.format_number(x)) for x in (0, 25, 50, 75)], _build_percent_ticks()
    return PanelChart(x_ticks, y_ticks, [corner], vertical_lines=[corner.x], horizontal_lines=[max_score], dots=dots)


def plot_readers_by_page(material: MaterialSummary) -> PanelChart:
    pages, y_max = material.pages, round_axis_maximum(material.readers)
    width = 100 / len(pages)
    bars = [Box(index * width, width, 100 * page.reached / y_max).add_padding() for index, page in enumerate(pages)]
    ticks = [Tick(bar.x, i18n.format_number(page.number)) for bar, page in zip(bars, pages, strict=True)]
    return PanelChart(ticks[:: math.ceil(len(ticks) / 8)], _build_count_ticks(y_max), bars)


def _build_count_ticks(y_max: int) -> list[Tick]:
    return [Tick(y, i18n.format_number(y_max * y / 100)) for y in (0, 50, 100)]


def _build_percent_ticks() -> list[Tick]:
    return [Tick(y, i18n.format_percent(y / 100)) for y in (0, 50, 100)]
