from forewarn.common.charts import svg
from forewarn.services.studies.reports import types
from forewarn.services.studies.reports.types import ReportSection, ReportTable, Result, format_number, format_percent

TARGET_LABELS = {"performance": "a low score", "engagement": "low reading engagement"}
GROUP_LABELS = {"performance": "scorers", "engagement": "reading engagement"}
METRIC_LABELS = {
    "auc": "AUC",
    "low_precision": "Precision, low",
    "low_recall": "Recall, low",
    "precision": "Precision, high",
    "recall": "Recall, high",
    "f1": "F1, high",
    "accuracy": "Accuracy",
}
PLOTTED_METRICS = ("auc", "f1", "accuracy")
CITATION = (
    "Early-warning prediction of student performance and engagement in open book assessment by reading behavior "
    "analysis"
)
GLOSSARY = {
    "AUC": types.AUC_DEFINITION,
    "Precision, recall": "The share of a class's predictions that are right, and the share of the class that is found. "
    "“Low” judges the warnings. “High” is the paper's positive class, and says little about them.",
    "F1": "The harmonic mean of precision and recall.",
    "Weight": "A pattern's coefficient in the linear support vector machine. A positive one favours the high group.",
    "Shapiro-Wilk": "A test of whether the trials' AUCs are normally distributed, as the t-test assumes. "
    "A p under 0.05 says that they are not.",
    "r, p": "Pearson's correlation, from -1 to 1, and the probability of so strong a result by chance.",
}


def build_appendix(result: Result) -> types.ResearchAppendix:
    targets = [target for target in TARGET_LABELS if not result[target]["note"]]
    sections = [
        _build_daily_auc_section(result, targets),
        *(_build_patterns_section(target, result[target]) for target in targets),
        _build_ablation_section(result, targets),
        _build_engagement_section(result),
    ]
    return types.ResearchAppendix(CITATION, GLOSSARY, sections)


def _build_daily_auc_section(result: Result, targets: list[str]) -> ReportSection:
    days, charts, tables = result["days"], [], []
    for target in targets:
        series = {
            "selected patterns": [day[f"{target}_auc"] for day in days],
            "all patterns": [day[f"{target}_all_features"]["auc"] for day in days],
        }
        if target == "performance":
            series["reading totals"] = [day["performance_totals"]["auc"] for day in days]
        points = {name: list(zip((day["day"] for day in days), aucs, strict=True)) for name, aucs in series.items()}
        title, threshold = f"AUC for {TARGET_LABELS[target]}", result[target]["needed_auc"]
        charts.append(svg.build_line_chart(title, "day of the course", points, threshold))
        keys = ["day", *(f"{target}_{name}" for name in (*METRIC_LABELS, "features"))]
        rows = [[*types.select_cells(day, keys), *aucs[1:]] for day, *aucs in zip(days, *series.values(), strict=True)]
        header = ["Day", *METRIC_LABELS.values(), "Patterns kept", *(f"AUC, {name}" for name in list(series)[1:])]
        tables.append(ReportTable(f"Figures for {TARGET_LABELS[target]}, day by day", header, rows, is_collapsed=True))
    note = (
        f"From {result['events']:,} reading events, in five folds repeated {result['trials']} times. "
        "Each day's model knows only the reading before that day. The dashed line is where trust begins."
    )
    for target, label in TARGET_LABELS.items():
        note += f" There is no figure for {label}: {result[target]['note']}." if result[target]["note"] else ""
    return ReportSection("How early reading tells", note, tables, charts)


def _build_patterns_section(target: str, summary: Result) -> ReportSection:
    noun, header, tables = GROUP_LABELS[target], ["Five actions in a row", "Weight", "Of high", "Of low"], []
    for group, periods in summary["patterns"].items():
        for period, patterns in periods.items():
            rows = [
                [row["words"], row["weight"], format_percent(row["share_of_high"]), format_percent(row["share_of_low"])]
                for row in patterns
            ]
            tables.append(ReportTable(f"{group.title()} {noun}, {period} the test", header, rows, is_collapsed=True))
    warning = "The model did no better than chance, so these may be luck."
    caveat = types.CAUSALITY_DISCLAIMER if summary["beats_chance"] else warning
    note = f"{summary['high']} students were high and {summary['low']} low. {caveat}"
    return ReportSection(f"Patterns of high and low {noun}", note, tables)


def _build_ablation_section(result: Result, targets: list[str]) -> ReportSection:
    note = "On all the reading, the test included. Dashed: the AUC with all patterns."
    charts, trial_aucs, model_rows, curve_rows = [], {}, [], []
    for target in targets:
        summary, subject = result[target], TARGET_LABELS[target]
        curve, baseline = summary["ablation"], summary["all_features"]["auc"]
        series = {METRIC_LABELS[key]: [(row["features"], row[key]) for row in curve] for key in PLOTTED_METRICS}
        charts.append(svg.build_line_chart(f"Predicting {subject}", "patterns kept", series, baseline, log_scale=True))
        for row in curve:
            curve_rows.append([f"{subject.capitalize()}, {row['features']}", *types.select_cells(row, METRIC_LABELS)])
        for model in ("selected", "all_features"):
            name = f"{subject.capitalize()}, {model.removesuffix('_features')}"
            trial_aucs[name] = summary[model]["trial_aucs"]
            model_rows.append([name, *types.select_cells(summary[model], (*METRIC_LABELS, "shapiro_w", "shapiro_p"))])
        t_test = f"t = {format_number(summary['t'])}, {types.format_p_value(summary['p'])}"
        note += f" For {subject}, selected against all patterns gives {t_test}."
    charts.append(svg.build_box_plot("AUC of each trial", "AUC", trial_aucs))
    metrics = METRIC_LABELS.values()
    tables = [
        ReportTable("Selected against all patterns", ["Model", *metrics, "Shapiro-Wilk W", "Its p"], model_rows),
        ReportTable("Figures by the number of patterns kept", ["Patterns", *metrics], curve_rows, is_collapsed=True),
    ]
    return ReportSection("Does choosing patterns help?", note, tables, charts)


def _build_engagement_section(result: Result) -> ReportSection:
    correlation = result["engagement_against_score"]
    note = (
        f"The correlation is r = {format_number(correlation['r'])} ({types.format_p_value(correlation['p'])}). "
        "Students at the lower right read much and still scored low: they need a better method, not more effort."
    )
    chart = svg.build_scatter_plot("Score in percent", "reading engagement", correlation["points"], (0, 1), (0, 100))
    rows = [[row["total"].replace("_", " "), row["r"], row["p"]] for row in result.get("totals_against_score", [])]
    tables = [ReportTable("Each reading total against the score", ["Total", "r", "p"], rows)] if rows else []
    return ReportSection("Reading engagement against score", note, tables, [chart])
