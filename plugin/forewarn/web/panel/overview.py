"""The class overview page."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, timedelta

from flask import Blueprint, render_template, request

from forewarn.analytics.measures.engagement import LOW_ENGAGEMENT_THRESHOLD
from forewarn.db.outreach.class_list import StudentFilter, StudentRow
from forewarn.web.panel import charts
from forewarn.web.panel.context import PanelContext, require_panel_context

blueprint = Blueprint("overview", __name__)

PASS_MARK_MARGIN = 10  # percentage points
MAX_NAMES_SHOWN = 5


class _EngagementRow(StudentRow, frozen=True):
    key: str
    engagement_score: float | None


@dataclass(frozen=True)
class ClassDistribution:
    level_counts: Counter[str]
    low_score_threshold: float
    points: list[tuple[float, float]]  # (engagement score, average score) of each student with graded work
    quadrant_counts: Counter[tuple[bool, bool]]  # keyed by (is engaged, scores at or above the threshold)
    struggling: list[_EngagementRow]  # engaged, but scoring below the threshold


def compute_class_distribution(panel: PanelContext) -> ClassDistribution:
    students, averages = panel.find_students(StudentFilter(), _EngagementRow), panel.class_summary.averages
    threshold = min(100, panel.staff_context.course.pass_mark + PASS_MARK_MARGIN)
    points, quadrants = [], defaultdict(list)
    for student in students if panel.class_summary.has_engagement_scores else ():
        if student.engagement_score is not None and (average := averages.get(student.key)) is not None:
            points.append((student.engagement_score, average))
            quadrants[student.engagement_score >= LOW_ENGAGEMENT_THRESHOLD, average >= threshold].append(student)
    counts = Counter({quadrant: len(members) for quadrant, members in quadrants.items()})
    return ClassDistribution(Counter(row.level for row in students), threshold, points, counts, quadrants[True, False])


def _group_titles_by_due_date(panel: PanelContext) -> dict[date, list[str]]:
    titles = defaultdict(list)
    for assessment in panel.class_summary.assessments:
        if assessment.due:
            titles[panel.staff_context.course.to_local_date(assessment.due)].append(assessment.title)
    return titles


@blueprint.get("/class", endpoint="overview")
@require_panel_context
def show_class_overview(panel: PanelContext) -> str:
    summary, distribution = panel.class_summary, compute_class_distribution(panel)
    material = dict(enumerate(summary.materials)).get(request.args.get("material", 0, int))
    points, threshold = distribution.points, distribution.low_score_threshold
    return render_template(
        "panel/class.html",
        level_counts=distribution.level_counts,
        distribution=distribution,
        quadrant_chart=points and charts.plot_quadrants(points, LOW_ENGAGEMENT_THRESHOLD, threshold),
        struggling=panel.load_student_details(distribution.struggling[:MAX_NAMES_SHOWN]),
        activity_chart=summary.active_share and charts.plot_class_activity(panel.staff_context.course, summary),
        days=[(summary.first_day + timedelta(offset), share) for offset, share in enumerate(summary.active_share)],
        deadlines=_group_titles_by_due_date(panel),
        material=material,
        readers_chart=material and charts.plot_readers_by_page(material),
    )
