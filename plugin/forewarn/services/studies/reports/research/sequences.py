from itertools import batched

from forewarn.common.charts import svg
from forewarn.services.studies.reports import types
from forewarn.services.studies.reports.types import ReportSection, ReportTable, Result, format_number, format_percent

OUTCOME_PLURALS = {"success": "successes", "failure": "failures"}
MEASURE_LABELS = {"chi_square": "chi-square", "wllr": "weighted log-likelihood ratio"}
PREDICTOR_LABELS = {"responses": "Answers alone", "process": "Actions and times alone", "responses_and_process": "Both"}
CITATION = "Qiwei He, Exploring Sequence-Based Approaches Using Process Data in Large-Scale Assessments (2019)"
GLOSSARY = {
    "Chi-square": "How far a run of actions is from being equally frequent among successes and failures.",
    "WLLR": "Weighted log-likelihood ratio: a run's frequency in one group, times the logarithm of how many times more "
    "frequent it is there than in the other.",
    "Beyond luck": "Whether more students of one group did it, at p < 0.05 after a Bonferroni correction.",
    "AUC": types.AUC_DEFINITION,
    "LASSO": "A linear regression that drops the features that add little.",
}


def build_appendix(result: Result) -> types.ResearchAppendix:
    items = [item for item in result["items"] if not item["note"]]
    sections = [section for item in items for section in (_build_ngram_section(item), _build_paths_section(item))]
    sections += [
        ReportSection(item["title"], f"No figure: {item['note']}.") for item in result["items"] if item["note"]
    ]
    sections += [_build_consistency_section(result["groups"]), _build_lasso_section(result["lasso"])]
    return types.ResearchAppendix(CITATION, GLOSSARY, sections)


def list_significant_ngrams(item: Result, outcome: str) -> list[Result]:
    ngrams = [ngram for ngram in item[outcome]["chi_square"] if ngram["beats_chance"]]
    return sorted(ngrams, key=lambda ngram: -abs(ngram["share_of_successes"] - ngram["share_of_failures"]))


def _build_ngram_section(item: Result) -> ReportSection:
    header, tables, charts = ["Actions", "Chi-square", "WLLR", "Of successes", "Of failures", "Beyond luck"], [], []
    for outcome in OUTCOME_PLURALS:
        if ngrams := sorted(list_significant_ngrams(item, outcome), key=lambda ngram: -ngram["chi_square"])[:8]:
            bars = [(ngram["words"], ngram["chi_square"], ()) for ngram in ngrams]
            charts.append(svg.build_bar_chart(f"Typical of {outcome}", "chi-square", bars))
        for measure, label in MEASURE_LABELS.items():
            rows = [_build_ngram_row(ngram) for ngram in item[outcome][measure]]
            tables.append(ReportTable(f"Typical of {outcome}, by {label}", header, rows, is_collapsed=True))
    note = f"{format_percent(item['share_correct'])} of {item['attempts']:,} students succeeded. "
    return ReportSection(f"{item['title']}: telling actions", note + types.CAUSALITY_DISCLAIMER, tables, charts)


def _build_ngram_row(ngram: Result) -> list[str | float]:
    significance = "yes" if ngram["beats_chance"] else "no"
    return [ngram["words"], format_number(ngram["chi_square"], 1), ngram["wllr"], *_format_shares(ngram), significance]


def _format_shares(ngram: Result) -> tuple[str, str]:
    return format_percent(ngram["share_of_successes"]), format_percent(ngram["share_of_failures"])


def _build_paths_section(item: Result) -> ReportSection:
    means = [
        [plural.title(), *types.select_cells(item[outcome], ("similarity", "efficiency"))]
        for outcome, plural in OUTCOME_PLURALS.items()
    ]
    tables = [ReportTable("Nearness to the reference paths", ["Students", "Similarity", "Efficiency"], means)]
    auc = format_number(item["similarity_auc"])
    note = (
        "Similarity is the share of a reference path that a student followed, in order. Efficiency is the share of "
        f"their own actions that lay on it. Similarity alone tells success with AUC {auc}."
    )
    note += "" if item["references_given"] else " The commonest paths to success serve as the references."
    return ReportSection(f"{item['title']}: whole paths", note, tables)


def _build_consistency_section(groups: list[Result]) -> ReportSection:
    title = "Consistency across tasks"
    if not groups:
        return ReportSection(title, "This needs students who attempted two tasks or more.")
    grid = list(batched(groups, 3))  # a row per similarity group, a column per consistency group
    rows = [[f"{row[0]['similarity'].title()} similarity", *(group["students"] for group in row)] for row in grid]
    table = ReportTable("Students in each group", ["Group", *(group["consistency"].title() for group in grid[0])], rows)
    return ReportSection(title, "The groups are cut one standard deviation either side of the class's mean.", [table])


def _build_lasso_section(lasso: Result) -> ReportSection:
    title = "Do actions say more than answers?"
    if lasso["note"]:
        return ReportSection(title, f"No figure can be given from {lasso['note']}.")
    rows = [[name, *types.select_cells(lasso[key], ("r", "mse", "features"))] for key, name in PREDICTOR_LABELS.items()]
    note = (
        "LASSO predicts the overall score for the 30% of students whom it has not seen. "
        "Where these tasks are all the graded work, the answers give the score away."
    )
    header = ["From", "Correlation", "Mean squared error", "Features kept"]
    return ReportSection(title, note, [ReportTable("Predicting the overall score", header, rows)])
