from forewarn.common.charts import svg
from forewarn.common.localizer import EN_DASH
from forewarn.services.studies.reports import types
from forewarn.services.studies.reports.types import ReportSection, ReportTable, Result, format_percent

METRIC_NAMES = ("AUC", "Sensitivity", "Specificity", "PPV", "NPV", "Phi")  # lowercased, they are the result's keys
METRICS_HEADER = ("Window", "Attempts", *METRIC_NAMES)
WINDOW_UNITS = ("actions", "seconds")
CITATION = (
    "A machine learning-based procedure for leveraging clickstream data to investigate early predictability of failure "
    "on interactive tasks"
)
GLOSSARY = {
    "Window": "The first actions or seconds of an attempt, which are all that a model sees.",
    "AUC": types.AUC_DEFINITION,
    "Sensitivity, specificity": "The share of failures, and the share of successes, that are predicted correctly.",
    "PPV, NPV": "Positive and negative predictive value: the share of predicted failures, and of predicted successes, "
    "that are right.",
    "Phi": "The correlation between prediction and outcome: 0 is guessing, and 1 is always right.",
    "Gain": "A feature's share of the improvement from all splits in the boosted trees.",
}


def build_appendix(result: Result) -> types.ResearchAppendix:
    windows = [window for window in result["windows"] if not window["note"]]
    sections = [_build_accuracy_section(result), *([_build_earliness_section(windows)] if windows else [])]
    return types.ResearchAppendix(CITATION, GLOSSARY, [*sections, _build_gains_section([*windows, result["whole"]])])


def _build_accuracy_section(result: Result) -> ReportSection:
    windows, extended = result["windows"], result["windows_with_added_features"]
    charts, rows = [], []
    for unit in WINDOW_UNITS:
        if any(unit in window and window["auc"] for window in windows):
            series = {
                "the paper's features": [(window[unit], window["auc"]) for window in windows if unit in window],
                "with added features": [(window[unit], window["auc"]) for window in extended if unit in window],
            }
            charts.append(svg.build_line_chart(f"AUC by {unit} seen", unit, series, result["whole"]["auc"]))
    note = "The dashed line is whole attempts with the paper's features. A window can exceed it, because each row "
    note += "has only the attempts that continue beyond its window, and some have added features. "
    note += "Failure is the positive class, called at a chance of one half."
    for window, extended_window in zip(windows, extended, strict=True):
        name = _format_window_name(window)
        rows += [_build_metrics_row(name, window), _build_metrics_row(f"{name}, with added features", extended_window)]
        if window["note"]:
            note += f" After {name} there is no figure: {window['note']}."
    rows.append(_build_metrics_row("whole attempts", result["whole"]))
    table = ReportTable("Means over five folds", METRICS_HEADER, rows)
    return ReportSection("How well the first steps tell", note, [table], charts)


def _build_earliness_section(windows: list[Result]) -> ReportSection:
    rows, tertile_rows = [], []
    for window in windows:
        name = _format_window_name(window)
        quartiles = [_format_quartiles(window[f"earliness_{unit}"]) for unit in WINDOW_UNITS]
        rows.append([name, *quartiles, format_percent(window["utility"]), format_percent(window["share_correct"])])
        tertile_rows += [_build_metrics_row(f"{name}, {row['tertile']} third", row) for row in window["tertiles"]]
    tables = [
        ReportTable("What is still ahead", ["Window", "Actions ahead", "Time ahead", "Utility", "Correct"], rows),
        ReportTable("Figures by how much was still ahead", METRICS_HEADER, tertile_rows, is_collapsed=True),
    ]
    note = (
        "Medians, with the middle half in brackets. Utility is the share of all failing students who are still working."
    )
    return ReportSection("How much time is left to help", note, tables)


def _build_gains_section(windows: list[Result]) -> ReportSection:
    charts, rows = [], []
    for window in windows:
        name = _format_window_name(window)
        if bars := [(gain["words"], gain["gain"], gain["folds"]) for gain in window["gains"]]:
            charts.append(svg.build_bar_chart(name.capitalize(), "share of the gain", bars[:6]))
            rows += [[f"{name}: {label}", mean, *folds] for label, mean, folds in bars]
    header = ["Feature", "Mean", *(f"Fold {number}" for number in range(1, 6))]
    table = ReportTable("Gain by feature and fold", header, rows, is_collapsed=True)
    note = "Each dot is one fold. A long bar means little where the AUC is near 0.5."
    return ReportSection("What the models look at", note, [table], charts)


def _build_metrics_row(label: str, metrics: Result) -> list[types.Cell]:
    return [label, *types.select_cells(metrics, ("attempts", *map(str.lower, METRIC_NAMES)))]


def _format_window_name(window: Result) -> str:
    for unit in WINDOW_UNITS:
        if unit in window:
            return f"{window[unit]} {unit if window[unit] > 1 else unit[:-1]}"
    return "whole attempts"


def _format_quartiles(quartiles: Result) -> str:
    q1, median, q3 = (format_percent(quartiles[key]) for key in ("q1", "median", "q3"))
    return f"{median} ({q1}{EN_DASH}{q3})"
