from forewarn.common.charts import svg
from forewarn.common.localizer import EN_DASH
from forewarn.services.studies.reports import types
from forewarn.services.studies.reports.types import ReportSection, ReportTable, Result, format_percent

METHOD_LABELS = {
    "band_depths": "depth within each band",
    "one_depth": "one depth, as in the paper",
    "raw_grades": "the grades themselves",
    "mean_so_far": "band of the mean so far",
}
CITATION = "A Method to Automate the Prediction of Student Academic Performance from Early Stages of the Course"
GLOSSARY = {
    "Band": "A range of the final weighted average, such as 50 to 60%.",
    "Depth": "How central a student's early grades are among those of past students.",
    "Nested folds": "Cross-validation in which the bandwidth and the method are chosen without the rows that test "
    "them. Students who share grades are held out together.",
}


def build_appendix(result: Result) -> types.ResearchAppendix:
    rows = [row for row in result["tasks"] if not row["note"]]
    sections = [_build_success_section(result, rows)]
    if result["tested_on_this_course"]:
        sections.append(_build_confusion_section(rows, result["bands"]))
    return types.ResearchAppendix(CITATION, GLOSSARY, sections)


def _build_success_section(result: Result, rows: list[Result]) -> ReportSection:
    metric = "success" if result["tested_on_this_course"] else "past_success"
    series = {label: [(row["known"], row[method][metric]) for row in rows] for method, label in METHOD_LABELS.items()}
    count_key = "students" if metric == "success" else "past_students"
    cells = []
    for row in rows:
        rates = [format_percent(row[method][metric]) for method in METHOD_LABELS]
        cells.append(
            [
                row["known"],
                row[count_key],
                *rates,
                format_percent(row["commonest_band_success"]),
                METHOD_LABELS[row["best_on_past"]],
            ]
        )
    unit = result.get("row_unit", "students").title()
    header = ["Tasks", unit, *map(str.capitalize, METHOD_LABELS.values()), "Commonest band", "Best on the past"]
    note = "Only the exact band counts as a success. The last two methods are the baselines."
    if metric == "past_success" and "row_unit" in result:  # release 0.1.0 had neither that key nor nested folds
        note += " The figures are from nested folds on the earlier offerings."
    chart = svg.build_line_chart("Share in the right band", "tasks known", series)
    return ReportSection("How often the band is right", note, [ReportTable("Success rate", header, cells)], [chart])


def _build_confusion_section(rows: list[Result], bands: list[Result]) -> ReportSection:
    exact, widened = ([_format_range(*band[form]) for band in bands] for form in ("exact", "widened"))
    tables = []
    for row in rows:
        for method in dict.fromkeys(("band_depths", row["best_on_past"])):
            matrix = zip(exact, row[method]["confusion"], strict=True)
            cells = [[label, *(count or "" for count in counts)] for label, counts in matrix]
            title = f"{row['known']} tasks, {METHOD_LABELS[method]}"
            tables.append(ReportTable(title, ["Real", *widened], cells, is_collapsed=row is not rows[0]))
    note = (
        "A row for each real band and a column for each predicted one, widened as in the paper. The diagonal is right."
    )
    return ReportSection("Where it goes wrong", note, tables)


def _format_range(low: float, high: float) -> str:
    return f"{low:g}" if low == high else f"{low:g}{EN_DASH}{high:g}"
