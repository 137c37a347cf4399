from forewarn.common.charts import svg
from forewarn.services.studies.reports import types
from forewarn.services.studies.reports.types import ReportSection, ReportTable, Result, format_number

MIN_R2 = 0.05
CITATION = (
    "Pinto, Zhang, Paquette and Fan, Investigating Elements of Student Persistence in an Introductory Computer Science "
    "Course (2021)"
)
GLOSSARY = {
    "SHAP": "Shapley additive explanations: how many points one feature adds to, or takes from, one prediction.",
    "Gini": "A feature's share of the error that the forest's splits remove. It favours features with many values.",
    "Permutation": "The fall in R² on unseen students when the feature is shuffled.",
    "R², RMSE": "The share of the outcome's variance that is explained, and the root mean squared error.",
}


def build_appendix(result: Result) -> types.ResearchAppendix:
    unit = "points of the final grade" if result.get("outcome") == "final_grade" else "points on the quiz"
    sections = [_build_features_section(result, unit), _build_dependence_section(result["features"], unit)]
    return types.ResearchAppendix(CITATION, GLOSSARY, sections)


def _build_dependence_section(features: list[Result], unit: str) -> ReportSection:
    x_label = "standard deviations from the problem's mean"
    extremes = [0, *(value for feature in features for _, value in feature["points"])]
    y_range = min(extremes), max(extremes)
    charts = [
        svg.build_scatter_plot(feature["words"].capitalize(), x_label, feature["points"], (0, 0), y_range)
        for feature in features
    ]
    note = f"Each dot is one student's struggle with one problem. Its height is the feature's SHAP value, in {unit}."
    return ReportSection("SHAP dependence", note, charts=charts)


def _build_features_section(result: Result, unit: str) -> ReportSection:
    features = result["features"]
    bars = [(feature["words"], feature["mean_abs_shap"], ()) for feature in features]
    points = {feature["words"]: feature["points"] for feature in features}
    bar_chart = svg.build_bar_chart("Size of each effect", "points (mean |SHAP|)", bars)
    swarm_plot = svg.build_swarm_plot("Effect for each struggle", "points (SHAP)", points)
    columns = ("words", "mean_abs_shap", "gini", "permutation", "shap_correlation")
    rows = [types.select_cells(feature, columns) for feature in features]
    table = ReportTable("Importance", ["Feature", "Mean |SHAP|", "Gini", "Permutation", "Correlation with SHAP"], rows)
    note = (
        f"For students whom it had not seen, the random forest reached R² {format_number(result['r2'], 3)}, "
        f"with an RMSE of {format_number(result['rmse'], 1)} {unit}, over {result['rows']:,} struggles. "
        "The paper reports R² 0.147. "
    )
    warning = "With so little explained, the effects below may be luck."
    note += types.CAUSALITY_DISCLAIMER if result["r2"] >= MIN_R2 else warning
    return ReportSection("What goes with learning", note, [table], [bar_chart, swarm_plot])
