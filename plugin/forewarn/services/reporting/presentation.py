"""The sentences, tables and charts of a site report."""

from collections.abc import Callable, Sequence

from forewarn.analytics.reporting import disclosure
from forewarn.analytics.reporting.comparison import MIN_ARM_SIZE
from forewarn.analytics.reporting.matching import FOLLOW_UP_DAYS
from forewarn.analytics.reporting.types import Comparison, Estimate, GroupFigures, SiteReport
from forewarn.common.charts.svg import ReportChart, build_bar_chart, build_interval_chart
from forewarn.common.localizer import EN_DASH
from forewarn.common.rendering import render_standalone
from forewarn.services.reporting.course_sample import UNOPENED_DAYS
from forewarn.services.studies.reports.types import Cell, ReportSection, ReportTable, format_percent

NO_EXPERIMENT_NOTICE = (
    "This is not an experiment. Staff chose whom to contact, and may have known things that Forewarn does not, "
    "so a difference does not prove that contact caused it."
)
ACTIVITY_LABEL, PASSING_LABEL = f"Active within {FOLLOW_UP_DAYS} days", "Passed the course"
HIDDEN = "hidden"
_FAIRNESS_COLUMNS = {"listed": "Listed", "recall": "Recall", "false_alarm_rate": "False-alarm rate"}


def render_report_page(report: SiteReport) -> str:
    """A self-contained HTML file."""
    return render_standalone("site_report/page.html", **build_template_context(report))


def build_template_context(report: SiteReport) -> dict[str, object]:
    sections = [*_build_reach_sections(report), _build_outcomes_section(report), *_build_fairness_sections(report)]
    return {"report": report, "findings": list_findings(report), "sections": sections}


def list_findings(report: SiteReport) -> list[str]:
    reach, outcomes = report.reach, report.contact_outcomes
    findings = [f"{reach.listed_count:,} of {reach.scored_count:,} enrolments were listed at Medium or High."]
    if reach.median_delay_days is not None:
        findings.append(
            f"{reach.contacted_count:,} of those ({reach.contacted_count / reach.listed_count:.0%}) were contacted. "
            f"Median days from listing to first contact: {reach.median_delay_days:g}."
        )
    elif reach.listed_count:
        findings.append("No contact with them is recorded.")
    findings.append(f"Courses whose list nobody opens: {len(report.unopened_courses):,}.")
    findings += [_describe_comparison(ACTIVITY_LABEL, outcomes.activity)]
    return [*findings, _describe_comparison(PASSING_LABEL, outcomes.passing), NO_EXPERIMENT_NOTICE]


def _describe_comparison(label: str, comparison: Comparison | None) -> str:
    if comparison is None:
        return f"{label}: too few contacted students with a known result and a similar classmate to compare."
    difference = comparison.difference
    verdict = "No difference beyond chance was found"
    if not difference.low <= 0 <= difference.high:
        verdict = f"The contacted students did {'better' if difference.low > 0 else 'worse'}"
    return (
        f"{label}: {comparison.contacted_rate:.0%} of contacted students, and {comparison.control_rate:.0%} of similar "
        f"classmates. {verdict}: {_format_points(difference)} percentage points."
    )


def _build_reach_sections(report: SiteReport) -> list[ReportSection]:
    reach = report.reach
    if not reach.scored_count:
        return [ReportSection("Reach", "None of these courses has both stored predictions and a record of contacts.")]
    counts = {
        "Listed": reach.listed_count,
        "Contacted": reach.contacted_count,
        "By course staff": reach.by_instructor_count,
        "By an advisor": reach.by_advisor_count,
    }
    delays = reach.delay_counts | {"Not contacted": reach.listed_count - reach.contacted_count}
    blocks = {"Listed and contacted": counts, "Days from first listing to first contact": delays}
    charts = [
        build_bar_chart(title, "Enrolments", [(label, count, ()) for label, count in values.items()], maximum=5)
        for title, values in blocks.items()
    ]
    tables = [
        ReportTable(
            title,
            (heading, "Enrolments", "Share of the listed"),
            [(label, n, format_percent(n / reach.listed_count if reach.listed_count else None)) for label, n in rows],
        )
        for heading, (title, rows) in zip(("Step", "Days"), ((t, v.items()) for t, v in blocks.items()), strict=True)
    ]
    note = (
        "A student counts once in each course. A contact is a sent message, a meeting or another recorded contact, "
        "on or after the day of the first listing. Course staff and an advisor can both have contacted a student."
    )
    sections = [ReportSection("Reach", note, tables, charts)]
    if courses := report.unopened_courses:
        rows = [(row.title, row.key, row.listed_count, str(row.last_opened or "Never")) for row in courses]
        table = ReportTable("Unopened lists", ("Course", "Key", "Students listed", "Last opened"), rows)
        note = f"Not opened since a student was first listed or, in a running course, for {UNOPENED_DAYS} days."
        sections.append(ReportSection("Courses whose list nobody opens", note, [table]))
    return sections


def _build_outcomes_section(report: SiteReport) -> ReportSection:
    outcomes = report.contact_outcomes
    note = (
        f"{NO_EXPERIMENT_NOTICE} Each first contact with a listed student is compared with classmates who, on that "
        "day, had not been contacted and had the same level, similar risks and an equally long inactivity. "
        f"Contacts that have such a classmate: {outcomes.matched_count:,}. The figures say nothing of the others."
    )
    labelled = {ACTIVITY_LABEL: outcomes.activity, PASSING_LABEL: outcomes.passing}
    if not (comparisons := {label: row for label, row in labelled.items() if row}):
        note += f" A comparison needs {MIN_ARM_SIZE} students with a known result on each side."
        return ReportSection("What followed", note)
    note += (
        " Classmates who were contacted later stay in the comparison, which makes a real effect look smaller. "
        "Brackets are 99% intervals. One that includes 0 does not establish a difference."
    )
    measures: dict[str, Callable[[Comparison], Cell]] = {
        "Contacted students": lambda row: format_percent(row.contacted_rate),
        "Similar classmates": lambda row: format_percent(row.control_rate),
        "Difference, in points": lambda row: _format_points(row.difference),
        "Contacts compared": lambda row: row.contacted_count,
        "Classmates compared": lambda row: row.control_count,
        "Classmates contacted meanwhile": lambda row: format_percent(row.later_contact_share),
    }
    rows = [[name, *map(format_cell, comparisons.values())] for name, format_cell in measures.items()]
    table = ReportTable("Contacted students and similar classmates", ("Measure", *comparisons), rows)
    differences = [(label, row.difference) for label, row in comparisons.items()]
    chart = _build_estimate_chart("Contacted minus similar classmates", "Percentage points", differences, 0)
    return ReportSection("What followed", note, [table], [chart])


def _build_fairness_sections(report: SiteReport) -> list[ReportSection]:
    if not (fairness := report.fairness):
        reason = "Too few students were scored." if report.has_groups else "No file of groups has been imported."
        return [ReportSection("Fairness", reason)]
    note = (
        f"Each enrolment counts once, by the list nearest to a quarter of the way through its course (typically day "
        f"{fairness.median_day}). Courses included: {fairness.course_count:,}. "
    )
    if fairness.has_outcomes:
        note += (
            "Only students with a known outcome count. Recall is the share listed among those who failed or withdrew, "
            "and the false-alarm rate is the share listed among those who passed. Calibration is the mean predicted "
            "risk minus the share who failed or withdrew: below 0, the risk was underestimated. "
        )
    else:
        note += "Recall, false alarms and calibration need final outcomes, which are not known yet. "
    note += (
        f"Brackets are 95% intervals, and counts are rounded to 10. Groups of fewer than {disclosure.MIN_GROUP_SIZE} "
        f"students are merged. A figure is hidden if it would reveal a count below {disclosure.MIN_CELL_SIZE}, "
        "directly or by subtraction."
    )
    sections = [ReportSection("Fairness", note)]
    for attribute, groups in fairness.attributes.items():
        if groups:
            sections.append(_build_attribute_section(attribute, [*groups, fairness.overall], fairness.has_outcomes))
        else:
            sections.append(ReportSection(f"Fairness by {attribute}", "Fewer than two groups are large enough."))
    return sections


def _build_attribute_section(attribute: str, groups: Sequence[GroupFigures], has_outcomes: bool) -> ReportSection:
    """The last of `groups` is the total, which each chart marks with a dashed line."""
    columns = _FAIRNESS_COLUMNS if has_outcomes else {"listed": _FAIRNESS_COLUMNS["listed"]}
    rows: list[list[Cell]] = [
        [row.name, row.enrolment_count, *(_format_rate(getattr(row, name)) for name in columns)] for row in groups
    ]
    tables = [ReportTable(f"The list, by {attribute}", ("Group", "Enrolments", *columns.values()), rows)]
    charted = [("recall" if has_outcomes and groups[-1].recall else "listed", "Percent")]
    if has_outcomes:
        header = ("Group", "Mean risk", "Failed or withdrew", "Calibration, in points")
        tables.append(ReportTable(f"Calibration, by {attribute}", header, [*map(_format_calibration, groups)]))
        charted.append(("calibration_error", "Percentage points"))
    charts = []
    for name, unit in charted:
        estimates = [(row.name, estimate) for row in groups if (estimate := getattr(row, name))]
        if estimates:
            reference = estimates[-1][1].value if name in columns else 0
            charts.append(_build_estimate_chart(columns.get(name, "Calibration"), unit, estimates, reference))
    return ReportSection(f"Fairness by {attribute}", "", tables, charts)


def _format_calibration(group: GroupFigures) -> list[str]:
    if not group.calibration_error:
        return [group.name, HIDDEN, HIDDEN, HIDDEN]
    cells = format_percent(group.mean_risk), _format_rate(group.failure_rate), _format_points(group.calibration_error)
    return [group.name, *cells]


def _build_estimate_chart(
    title: str, unit: str, estimates: Sequence[tuple[str, Estimate]], reference: float
) -> ReportChart:
    rows = [(label, 100 * row.value, 100 * row.low, 100 * row.high) for label, row in estimates]
    return build_interval_chart(title, unit, rows, 100 * reference)


def _format_rate(estimate: Estimate | None) -> str:
    return f"{estimate.value:.0%} ({100 * estimate.low:.0f}{EN_DASH}{100 * estimate.high:.0f})" if estimate else HIDDEN


def _format_points(estimate: Estimate) -> str:
    value, low, high = (round(100 * number) for number in (estimate.value, estimate.low, estimate.high))
    return "{} ({} to {})".format(*(f"{number:+}" if number else "0" for number in (value, low, high)))
