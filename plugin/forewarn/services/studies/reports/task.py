"""In the panel, `result["live_windows"]` lists the live list's models, so that the report agrees with that list."""

from forewarn.common.charts import svg
from forewarn.common.localizer import Localizer
from forewarn.services.studies.reports import common, types
from forewarn.services.studies.reports.research.task import WINDOW_UNITS, build_appendix
from forewarn.services.studies.reports.types import Result
from forewarn.studies.words import describe_feature


def summarize_result(result: Result, localizer: Localizer) -> types.StudySummary:
    _, live_windows = localizer.gettext, result.get("live_windows")
    useful = [window for window in _select_windows(result) if window.get("is_useful")]
    use_live_list = _("Keep the live list open during the task, and go first to those who are likely to fail.")
    if useful:
        earliest = max(useful, key=lambda window: window["earliness_seconds"]["median"])
        advice = [_("Offer a hint after %(window)s.", window=_format_window(earliest, localizer))]
        findings = _describe_window(earliest, localizer)
        if live_windows:
            advice.append(use_live_list)
        elif live_windows is not None:
            findings[0] += " " + _("The live list makes its own check each night, and gives no forecast at present.")
        return types.StudySummary(findings, advice)
    if live_windows:
        window = live_windows[0]
        finding = f"{_describe_onset(window, localizer)} {common.describe_ranking(window['auc'], localizer)}"
        source = _(
            "That is the live list's forecast. It tries more moments than this report and learns from every term. "
            "This report's own checks, in the chart, were not enough to show it."
        )
        return types.StudySummary([finding, source], [use_live_list])
    finding = _("At the moments tested, the first steps do not tell failure from success well enough to act on.")
    return types.StudySummary([finding], [_("Do not judge by how a student starts. Help those who stall or who ask.")])


def build_report(result: Result, localizer: Localizer) -> types.StudyReport:
    _ = localizer.gettext
    description = _(
        "%(count)s first attempts, of which %(share)s earned some credit.",
        count=localizer.format_number(result["attempts"]),
        share=localizer.format_percent(result["share_correct"]),
    )
    windows = [window for window in (*_select_windows(result), result["whole"]) if window["auc"] is not None]
    bars = [(_format_window(window, localizer), 10 * window["auc"], ()) for window in windows]
    title = _("Times in 10 that the right student of two is picked (5 is guessing)")
    chart = svg.build_bar_chart(title, "", bars, maximum=10)
    summary, heading = summarize_result(result, localizer), _("Early failure on %(task)s", task=result["title"])
    return types.StudyReport(heading, description, summary, chart, [], build_appendix(result))


def _select_windows(result: Result) -> list[Result]:
    """Takes the paper's features for each window, unless only the added ones, which the live list uses, are useful."""
    pairs = zip(result["windows"], result["windows_with_added_features"], strict=True)
    return [added if added.get("is_useful") and not paper.get("is_useful") else paper for paper, added in pairs]


def _describe_onset(window: Result, localizer: Localizer) -> str:
    return localizer.gettext("Failure can be seen coming after %(window)s.", window=_format_window(window, localizer))


def _describe_window(window: Result, localizer: Localizer) -> list[str]:
    _ = localizer.gettext
    reliability = common.describe_warnings(window["auc"], window["sensitivity"], window["ppv"], localizer)
    time_left = _(
        "By then %(working)s of those who will fail are still working, and a typical student has %(time)s of "
        "their time ahead.",
        working=localizer.format_percent(window["utility"]),
        time=localizer.format_percent(window["earliness_seconds"]["median"]),
    )
    signs = [describe_feature(gain["feature"], localizer) for gain in window["gains"][:1]]
    sentences = [f"{_describe_onset(window, localizer)} {reliability}", time_left]
    return sentences + [_("The most telling sign is %(sign)s.", sign=sign) for sign in signs]


def _format_window(window: Result, localizer: Localizer) -> str:
    _ = localizer.gettext
    actions, seconds = (window.get(unit) for unit in WINDOW_UNITS)
    if actions:
        return _("the first action") if actions == 1 else _("%(count)s actions", count=actions)
    if seconds:
        return _("the first second") if seconds == 1 else _("%(count)s seconds", count=seconds)
    return _("the whole attempt")
