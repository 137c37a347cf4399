from forewarn.common.charts import svg
from forewarn.common.localizer import Localizer
from forewarn.services.studies.reports import common, types
from forewarn.services.studies.reports.research.sequences import build_appendix, list_significant_ngrams
from forewarn.services.studies.reports.types import ReportSection, ReportTable, Result
from forewarn.studies.words import format_action_path

OUTCOMES = ("success", "failure")
MAX_SUMMARY_ITEMS = 3


def summarize_result(result: Result, localizer: Localizer) -> types.StudySummary:
    _, findings, advice = localizer.gettext, [], []
    for item in _rank_items(result)[:MAX_SUMMARY_ITEMS]:
        ngrams = _find_top_ngrams(item)
        for outcome, ngram in ngrams.items():
            values = {key: localizer.format_percent(ngram[f"share_of_{key}"]) for key in ("successes", "failures")}
            values |= {"task": item["title"], "path": format_action_path(ngram["gram"], localizer)}
            shares = _("%(successes)s of those who succeeded did it, and %(failures)s of those who failed.", **values)
            if outcome == "success":
                findings.append(_("On %(task)s, “%(path)s” is typical of success.", **values) + " " + shares)
                advice.append(_("Show the class “%(path)s” on %(task)s.", **values))
            else:
                findings.append(_("On %(task)s, “%(path)s” is typical of failure.", **values) + " " + shares)
                advice.append(_("Look out for “%(path)s” on %(task)s.", **values))
        if not ngrams:
            task = item["title"]
            findings.append(_("On %(task)s, no run of actions tells success from failure better than luck.", task=task))
    if titles := ", ".join(item["title"] for item in result["items"] if item["note"]):
        findings.append(
            _("Nothing can be said about %(subject)s: there were too few students to compare.", subject=titles)
        )
    return types.StudySummary(findings, advice or [_("Do not teach any one path as the right one.")])


def build_report(result: Result, localizer: Localizer) -> types.StudyReport:
    _, items = localizer.gettext, _rank_items(result)
    description = _(
        "%(count)s first attempts at %(tasks)s.",
        count=localizer.format_number(sum(item["attempts"] for item in items)),
        tasks=", ".join(item["title"] for item in items),
    )
    sections = [_build_item_section(item, localizer) for item in items]
    sections.append(_build_class_section(result, len(items), localizer))
    summary, chart = summarize_result(result, localizer), _build_chart(items[0], localizer)
    return types.StudyReport(_("Paths to success"), description, summary, chart, sections, build_appendix(result))


def _find_top_ngrams(item: Result) -> dict[str, Result]:
    return {outcome: ngram for outcome in OUTCOMES for ngram in list_significant_ngrams(item, outcome)[:1]}


def _rank_items(result: Result) -> list[Result]:
    return sorted((item for item in result["items"] if not item["note"]), key=lambda item: not _find_top_ngrams(item))


def _build_chart(item: Result, localizer: Localizer) -> svg.ReportChart:
    """Shows the success rate with each telling n-gram or, if there is none, each outcome's similarity."""
    _, success_share = localizer.gettext, item["share_correct"]
    bars = []
    for ngram in (ngram for outcome in OUTCOMES for ngram in list_significant_ngrams(item, outcome)[:3]):
        successes, failures = (
            ngram["share_of_successes"] * success_share,
            ngram["share_of_failures"] * (1 - success_share),
        )
        bars.append((format_action_path(ngram["gram"], localizer), 100 * successes / (successes + failures), ()))
    if bars:
        title = _("%(task)s: success among those who did this", task=item["title"])
        bars.append((_("All students"), 100 * success_share, ()))
    else:
        title = _("%(task)s: similarity to the reference paths", task=item["title"])
        labels = {"success": _("Succeeded"), "failure": _("Did not succeed")}
        bars = [(label, 100 * item[outcome]["similarity"], ()) for outcome, label in labels.items()]
    return svg.build_bar_chart(title, "%", bars, maximum=100)


def _build_item_section(item: Result, localizer: Localizer) -> ReportSection:
    _ = localizer.gettext
    references = [[format_action_path(row["path"], localizer)] for row in item["references"]]
    title = _("Reference paths") if item["references_given"] else _("Reference paths: the commonest successful ones")
    tables = [ReportTable(title, [_("Path")], references)]
    for outcome, title in (("success", _("Commonest paths to success")), ("failure", _("Commonest paths to failure"))):
        rows = [
            [format_action_path(row["path"], localizer), localizer.format_number(row["students"])]
            for row in item[outcome]["paths"]
        ]
        tables.append(ReportTable(title, [_("Path"), _("Students")], rows, is_collapsed=outcome == "success"))
    note = common.describe_causality(localizer)
    if count := item.get("without_actions"):
        note = _("Attempts without any action: %(count)s.", count=localizer.format_number(count)) + " " + note
    if "sections" in item:
        tables += _build_section_tables(item["sections"], localizer)
    return ReportSection(item["title"], note, tables)


def _build_class_section(result: Result, item_count: int, localizer: Localizer) -> ReportSection:
    _, tables = localizer.gettext, []
    labels = {"low": _("Low similarity"), "moderate": _("Moderate similarity"), "high": _("High similarity")}
    if rows := [
        [labels[row["similarity"]], *(localizer.format_number(row[key]) for key in ("students", "mean_score"))]
        for row in result.get("proficiency", [])
    ]:
        tables.append(
            ReportTable(
                _("Overall score by similarity"), [_("Group"), _("Students"), _("Average score") + " (%)"], rows
            )
        )
    if item_count > 1 or not tables:  # one item's own table is the same
        tables += _build_section_tables(result["sections"], localizer)
    note = _(
        "Similarity is the share of a good path that the student followed. "
        "Efficiency is the share of their actions that lay on it."
    )
    return ReportSection(_("Across the tasks"), note, tables)


def _build_section_tables(sections: Result, localizer: Localizer) -> list[ReportTable]:
    _ = localizer.gettext
    if not sections["hidden"] and not any(row["section"] for row in sections["shown"]):
        return []
    rows = [
        [
            row["section"] or _("No section"),
            localizer.format_number(row["students"]),
            *(localizer.format_percent(row[key]) for key in ("similarity", "efficiency", "success")),
        ]
        for row in sections["shown"]
    ]
    title = _("By section")
    if sections["hidden"]:
        title = _("By section (%(count)s hidden, so that nobody can be singled out)", count=sections["hidden"])
    return [ReportTable(title, [_("Section"), _("Students"), _("Similarity"), _("Efficiency"), _("Succeeded")], rows)]
