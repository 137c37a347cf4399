import math

from forewarn.common.charts import svg
from forewarn.common.localizer import Localizer
from forewarn.services.studies.reports import common, types
from forewarn.services.studies.reports.research.grade_bands import build_appendix
from forewarn.services.studies.reports.types import Result

MIN_RELIABLE_SUCCESS_RATE = 0.7
CRITICAL_Z_SCORE = 2.33  # one-sided p < 0.01, as for the other studies


def summarize_result(result: Result, localizer: Localizer) -> types.StudySummary:
    _, rows = localizer.gettext, _list_rows(result)
    better = [row for row in rows if _beats_commonest_band(result, row)]
    dependable = next((row for row in better if _get_success_rate(result, row) >= MIN_RELIABLE_SUCCESS_RATE), None)
    headline = dependable or rows[-1]
    findings = [_describe_row(result, headline, localizer)]
    if headline is not rows[0]:
        findings.append(_describe_row(result, rows[0], localizer))
    if dependable:
        advice = _(
            "Once %(count)s tasks are graded, talk to the students whose likely band is low.", count=dependable["known"]
        )
    elif better:
        advice = _("The band is never dependable here, so take it as a hint and not as a verdict.")
    else:
        findings[0] += " " + _("At no point does the forecast clearly beat that.")
        advice = _("Do not act on the likely band in this course. Use the work list.")
    return types.StudySummary(findings, [advice])


def build_report(result: Result, localizer: Localizer) -> types.StudyReport:
    _, rows, offerings = localizer.gettext, _list_rows(result), ", ".join(result["trained_on"])
    if result["tested_on_this_course"]:
        description = _("Learned from %(offerings)s, and tested on this term.", offerings=offerings)
    else:
        description = _(
            "This term had not ended, so the figures describe earlier terms: %(offerings)s.", offerings=offerings
        )
    series = {
        _("the forecast"): [(row["known"], 100 * _get_success_rate(result, row)) for row in rows],
        _("always the commonest band"): [(row["known"], 100 * row["commonest_band_success"]) for row in rows],
    }
    chart = svg.build_line_chart(_("In the right band") + " (%)", _("tasks graded"), series, y_range=(0, 100))
    heading, summary = _("The final grade from the first tasks"), summarize_result(result, localizer)
    return types.StudyReport(heading, description, summary, chart, [], build_appendix(result))


def _list_rows(result: Result) -> list[Result]:
    return [row for row in result["tasks"] if not row["note"]]


def _get_success_rate(result: Result, row: Result) -> float:
    return float(row[row["best_on_past"]]["success" if result["tested_on_this_course"] else "past_success"])


def _beats_commonest_band(result: Result, row: Result) -> bool:
    baseline = row["commonest_band_success"]
    count = row["students" if result["tested_on_this_course"] else "past_students"]
    standard_error = math.sqrt(baseline * (1 - baseline) / count)
    return bool(_get_success_rate(result, row) - baseline > CRITICAL_Z_SCORE * standard_error)


def _describe_row(result: Result, row: Result, localizer: Localizer) -> str:
    _ = localizer.gettext
    right, baseline = map(common.round_to_tenths, (_get_success_rate(result, row), row["commonest_band_success"]))
    values = {"count": row["known"], "right": right}
    if result.get("row_unit") == "teams":
        sentence = _("After %(count)s tasks, the final grade band is right for about %(right)s teams in 10.", **values)
    else:
        sentence = _(
            "After %(count)s tasks, the final grade band is right for about %(right)s students in 10.", **values
        )
    return sentence + " " + _("Always naming the commonest band is right for about %(right)s in 10.", right=baseline)
