"""A site report as CSV, with one figure per row. Shares and their differences are fractions of 1."""

from collections.abc import Iterator
from typing import TextIO

from msgspec.structs import asdict

from forewarn.analytics.reporting.types import Estimate, SiteReport
from forewarn.common.csv_writer import write_csv
from forewarn.services.reporting.presentation import HIDDEN, NO_EXPERIMENT_NOTICE

HEADER = ("section", "subject", "group", "measure", "value", "low", "high")

type _Figure = tuple[str, str, str, str, object]


def write_report_csv(output: TextIO, report: SiteReport) -> None:
    write_csv(output, HEADER, ((*key, *_format_value(value)) for *key, value in _iter_figures(report)))


def _iter_figures(report: SiteReport) -> Iterator[_Figure]:
    created_at = report.created_at.isoformat(timespec="seconds")
    facts = {"scope": report.scope, "created_at": created_at, "course_count": report.course_count}
    yield from (("report", "", "", *fact) for fact in (*facts.items(), *(("note", note) for note in report.notes)))
    reach = asdict(report.reach)
    delay_counts = reach.pop("delay_counts")
    yield from (("reach", "", "", *item) for item in reach.items())
    yield from (("reach", "delay_days", label, "contacted_count", count) for label, count in delay_counts.items())
    for course in report.unopened_courses:
        yield "unopened_lists", course.key, "", "listed_count", course.listed_count
        yield "unopened_lists", course.key, "", "last_opened", course.last_opened or "never"
    outcomes = report.contact_outcomes
    yield "what_followed", "", "", "note", NO_EXPERIMENT_NOTICE
    yield "what_followed", "", "", "matched_count", outcomes.matched_count
    for name, comparison in (("activity", outcomes.activity), ("passing", outcomes.passing)):
        figures = asdict(comparison) if comparison else {"difference": "too few students"}
        yield from (("what_followed", name, "", measure, value) for measure, value in figures.items())
    yield from _iter_fairness_figures(report)


def _iter_fairness_figures(report: SiteReport) -> Iterator[_Figure]:
    if not (fairness := report.fairness):
        return
    yield from (("fairness", "", "", name, getattr(fairness, name)) for name in ("course_count", "median_day"))
    for attribute, groups in [("", [fairness.overall]), *fairness.attributes.items()]:
        if not groups:
            yield "fairness", attribute, "", "enrolment_count", HIDDEN
        for group in groups:
            for measure, value in asdict(group).items():
                if measure in ("enrolment_count", "listed") or (fairness.has_outcomes and measure != "name"):
                    yield "fairness", attribute, group.name, measure, HIDDEN if value is None else value


def _format_value(value: object) -> list[object]:
    cells = [value.value, value.low, value.high] if isinstance(value, Estimate) else [value, None, None]
    return [round(cell, 4) if isinstance(cell, float) else cell for cell in cells]
