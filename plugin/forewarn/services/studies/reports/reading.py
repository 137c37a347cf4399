from forewarn.common.charts import svg
from forewarn.common.localizer import Localizer
from forewarn.services.studies.reports import common, types
from forewarn.services.studies.reports.research.reading import build_appendix
from forewarn.services.studies.reports.types import ReportSection, ReportTable, Result
from forewarn.studies.words import format_reading_action, format_reading_ngram

TARGETS = ("performance", "engagement")


def summarize_result(result: Result, localizer: Localizer) -> types.StudySummary:
    _, performance = localizer.gettext, result["performance"]
    findings = [_summarize_reliability(target, result, localizer) for target in TARGETS]
    patterns = _summarize_patterns(performance, localizer)
    advice = []
    if (day := performance.get("trusted_from_day")) is not None:
        advice.append(_("From day %(day)s, contact the students who are likely to score low on the test.", day=day))
    elif result["engagement"].get("trusted_from_day") is not None:
        advice.append(_("Contact the students who read less than most, but do not assume that they will score low."))
    else:
        advice.append(_("Do not choose whom to contact from reading patterns alone. Use the work list."))
    if patterns:
        advice.append(_("Tell the class before the test what sets the two groups apart."))
    return types.StudySummary(findings + patterns, advice)


def build_report(result: Result, localizer: Localizer) -> types.StudyReport:
    _, labels = localizer.gettext, _get_target_labels(localizer)
    description = _(
        "%(count)s students sat the test on %(day)s. A low score is under %(mark)s. "
        "Reading engagement compares how much each student read with the rest of the class.",
        count=localizer.format_number(result["students"]),
        day=localizer.format_date(result["test_date"]),
        mark=localizer.format_percent(result["mark"] / 100),
    )
    series = {
        labels[target]: [(day["day"], 10 * day[f"{target}_auc"]) for day in result["days"]]
        for target in TARGETS
        if not result[target]["note"]
    }
    title = _("Times in 10 that the right student of two is picked (5 is guessing)")
    chart = svg.build_line_chart(title, _("day of the course"), series, 5, y_range=(4, 10))
    sections = [_build_habits_section(result, localizer)] if "operations" in result else []
    if result["performance"].get("beats_chance"):
        sections.append(_build_patterns_section(result["performance"], localizer))
    summary, heading = summarize_result(result, localizer), _("Reading before %(test)s", test=result["title"])
    return types.StudyReport(heading, description, summary, chart, sections, build_appendix(result))


def _get_target_labels(localizer: Localizer) -> dict[str, str]:
    return {"performance": localizer.gettext("a low score"), "engagement": localizer.gettext("low reading engagement")}


def _summarize_reliability(target: str, result: Result, localizer: Localizer) -> str:
    _, summary, last_day = localizer.gettext, result[target], result["days"][-1]
    subject = _get_target_labels(localizer)[target]
    if summary["note"]:
        return _("Nothing can be said about %(subject)s: there were too few students to compare.", subject=subject)
    if summary["trusted_from_day"] is None:
        sentence = _("Reading patterns gave no lasting, dependable warning of %(subject)s.", subject=subject)
        if target == "performance" and (auc := last_day["performance_totals"]["auc"]) >= summary["needed_auc"]:
            return f"{sentence} {_('How much students read told it better.')} {common.describe_ranking(auc, localizer)}"
        return sentence
    day = next(day for day in result["days"] if day["day"] == summary["trusted_from_day"])
    sentence = _(
        "Warnings of %(subject)s can be trusted from day %(day)s of the course, with the test on day %(last)s.",
        subject=subject,
        day=day["day"],
        last=last_day["day"],
    )
    auc, recall, precision = (day.get(f"{target}_{name}") for name in ("auc", "low_recall", "low_precision"))
    return f"{sentence} {common.describe_warnings(auc, recall, precision, localizer)}"


def _summarize_patterns(summary: Result, localizer: Localizer) -> list[str]:
    if not summary.get("beats_chance"):
        return []
    _, sentences = localizer.gettext, []
    for group, period in (("high", "before"), ("low", "during")):
        if top := next((pattern for pattern in summary["patterns"][group][period] if pattern["beats_chance"]), None):
            values = {name: localizer.format_percent(top[f"share_of_{name}"]) for name in ("high", "low")}
            values["pattern"] = format_reading_ngram(top["gram"], localizer)
            sentences.append(
                _("Before the test, %(high)s of high scorers and %(low)s of low scorers did “%(pattern)s”.", **values)
                if group == "high"
                else _(
                    "During the test, %(low)s of low scorers and %(high)s of high scorers did “%(pattern)s”.", **values
                )
            )
    return sentences


def _get_group_labels(localizer: Localizer) -> dict[str, str]:
    return {"high": localizer.gettext("High scorers"), "low": localizer.gettext("Low scorers")}


def _get_period_labels(localizer: Localizer) -> dict[tuple[str, str], str]:
    _ = localizer.gettext
    return {
        ("high", "before"): _("High scorers, before the test"),
        ("low", "before"): _("Low scorers, before the test"),
        ("high", "during"): _("High scorers, during the test"),
        ("low", "during"): _("Low scorers, during the test"),
    }


def _build_habits_section(result: Result, localizer: Localizer) -> ReportSection:
    _, columns = localizer.gettext, _get_period_labels(localizer)
    series = {
        label: [(day["day"], day[group]) for day in result["engagement_by_day"]]
        for group, label in _get_group_labels(localizer).items()
    }
    chart = svg.build_line_chart(_("Reading actions a day"), _("day of the course"), series, y_range=(0, 5))
    rows = [
        [
            format_reading_action(row["action"], localizer),
            *(localizer.format_number(row[f"{group}_{period}"], 1) for group, period in columns),
        ]
        for row in result["operations"]
    ]
    table = ReportTable(_("Reading actions by kind"), [_("Action"), *columns.values()], rows)
    return ReportSection(_("How high and low scorers read"), _("Averages for one student."), [table], [chart])


def _build_patterns_section(summary: Result, localizer: Localizer) -> ReportSection:
    _, tables = localizer.gettext, []
    header = [_("Actions in a row"), *_get_group_labels(localizer).values()]
    for (group, period), title in _get_period_labels(localizer).items():
        rows = [
            [
                format_reading_ngram(row["gram"], localizer),
                *(localizer.format_percent(row[key]) for key in ("share_of_high", "share_of_low")),
            ]
            for row in summary["patterns"][group][period]
        ]
        tables += [ReportTable(title, header, rows, is_collapsed=True)] if rows else []
    return ReportSection(_("Typical reading patterns"), common.describe_causality(localizer), tables)
