from forewarn.common.charts import svg
from forewarn.common.localizer import Localizer
from forewarn.services.studies.reports import common, types
from forewarn.services.studies.reports.research.persistence import MIN_R2, build_appendix
from forewarn.services.studies.reports.types import ReportSection, ReportTable, Result

MIN_CORRELATION = 0.3
MIN_PERMUTATION_IMPORTANCE = 0.01
MAX_CHART_PROBLEMS, MAX_TABLE_PROBLEMS = 6, 10


def summarize_result(result: Result, localizer: Localizer) -> types.StudySummary:
    _, findings = localizer.gettext, []
    advice = [_("No problem needs changing on this evidence.")]
    if worst := next((row for row in result["problems"] if row["wheel_spinning"] or row["rapid_guessing"]), None):
        counts = {key: localizer.format_number(worst[key]) for key in ("students", "wheel_spinning", "rapid_guessing")}
        finding = _(
            "%(problem)s causes the most trouble: of %(students)s students, %(wheel_spinning)s struggled and never "
            "solved it, and %(rapid_guessing)s guessed rapidly.",
            problem=worst["title"],
            **counts,
        )
        findings.append(finding)
        advice = [_("Go over %(problem)s in class, or add a hint to it.", problem=worst["title"])]
    return types.StudySummary(findings + _summarize_effects(result, localizer), advice)


def build_report(result: Result, localizer: Localizer) -> types.StudyReport:
    _, problems = localizer.gettext, result["problems"]
    description = _(
        "It compares the %(outcome)s of %(count)s students who struggled with a homework problem.",
        outcome=_describe_outcome(result, localizer),
        count=localizer.format_number(result["students"]),
    )
    bars = [
        (row["title"], 100 * (row["wheel_spinning"] + row["rapid_guessing"]) / row["students"], ())
        for row in problems[:MAX_CHART_PROBLEMS]
    ]
    chart = svg.build_bar_chart(_("Cases of being stuck or guessing, for every 100 students"), "", bars, maximum=5)
    sections = [_build_problems_section(problems, localizer)]
    heading, summary = _("Struggle on homework"), summarize_result(result, localizer)
    return types.StudyReport(heading, description, summary, chart, sections, build_appendix(result))


def _describe_outcome(result: Result, localizer: Localizer) -> str:
    _ = localizer.gettext
    return _("final grades") if result.get("outcome") == "final_grade" else _("later quiz scores")


def _summarize_effects(result: Result, localizer: Localizer) -> list[str]:
    _, outcome = localizer.gettext, _describe_outcome(result, localizer)
    if result["r2"] < MIN_R2:
        return [_("How students struggled says next to nothing here about their %(outcome)s.", outcome=outcome)]
    share = localizer.format_percent(result["r2"])
    sentences = [
        _(
            "How students struggled explains %(share)s of the differences in their %(outcome)s.",
            share=share,
            outcome=outcome,
        )
    ]
    for feature in result["features"][:2]:
        correlation = feature["shap_correlation"] or 0
        if abs(correlation) >= MIN_CORRELATION and feature["permutation"] > MIN_PERMUTATION_IMPORTANCE:
            name = _describe_feature(feature["feature"], localizer)
            sentences.append(
                _("“%(feature)s” goes with higher scores.", feature=name)
                if correlation > 0
                else _("“%(feature)s” goes with lower scores.", feature=name)
            )
    return [*sentences, common.describe_causality(localizer)]


def _describe_feature(name: str, localizer: Localizer) -> str:
    _ = localizer.gettext
    descriptions = {
        "solved": _("Solved by the deadline"),
        "rapid_guessing": _("Rapid guessing"),
        "took_break": _("Took a break"),
        "beyond_time": _("Took unusually long"),
        "beyond_attempts": _("Needed unusually many attempts"),
        "submissions": _("More submissions"),
        "total_seconds": _("More time on the problem"),
        "mean_gap": _("More time between submissions"),
        "gap_spread": _("Uneven time between submissions"),
        "interleaved": _("Tried another problem in between"),
    }
    return descriptions[name]


def _build_problems_section(problems: list[Result], localizer: Localizer) -> ReportSection:
    _, rows = localizer.gettext, []
    for row in problems:
        counts = [row[key] for key in ("students", "struggled", "wheel_spinning", "rapid_guessing")]
        numbers = *counts, row["time_threshold"] / 60, row["attempt_threshold"]
        rows.append([row["title"], *(localizer.format_number(number, 1) for number in numbers)])
    header = [_("Problem"), _("Students"), _("Struggled"), _("Stuck"), _("Guessing"), _("Minutes"), _("Attempts")]
    note = _(
        "To struggle is to go beyond the minutes or attempts shown. Stuck students struggled and never solved the "
        "problem. Guessing is three gaps in a row of under 15 seconds between submissions."
    )
    tables = [ReportTable(_("The worst first"), header, rows[:MAX_TABLE_PROBLEMS])]
    if other_rows := rows[MAX_TABLE_PROBLEMS:]:
        tables.append(ReportTable(_("The other problems"), header, other_rows, is_collapsed=True))
    return ReportSection(_("Which problems cause trouble"), note, tables)
