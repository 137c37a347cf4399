"""The structure of a study report, and its number formats."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from forewarn.common.charts.svg import ReportChart
from forewarn.common.localizer import EN_DASH

Result = dict[str, Any]
Cell = str | int | float | None


@dataclass(frozen=True)
class ReportTable:
    """The first column holds the row labels. Floats are formatted with three decimals."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    is_collapsed: bool = False

    def format_rows(self) -> list[list[str]]:
        return [[cell if isinstance(cell, str) else format_number(cell, 3) for cell in row] for row in self.rows]


@dataclass(frozen=True)
class ReportSection:
    title: str
    note: str
    tables: Sequence[ReportTable] = ()
    charts: Sequence[ReportChart] = ()


@dataclass(frozen=True)
class StudySummary:
    findings: list[str]  # the first is the headline on the Insights page
    advice: list[str]


@dataclass(frozen=True)
class ResearchAppendix:
    """In English only."""

    citation: str
    glossary: Mapping[str, str]
    sections: list[ReportSection]


@dataclass(frozen=True)
class StudyReport:
    title: str
    description: str
    summary: StudySummary
    chart: ReportChart
    sections: list[ReportSection]
    appendix: ResearchAppendix


def format_number(value: float | None, decimals: int = 2) -> str:
    if value is None:
        return EN_DASH
    return f"{value:,}" if isinstance(value, int) else f"{value:,.{decimals}f}"


def format_percent(share: float | None) -> str:
    return EN_DASH if share is None else f"{share:.0%}"


def format_p_value(p: float | None) -> str:
    return "p < 0.001" if p is not None and p < 0.001 else f"p = {format_number(p, 3)}"


def select_cells(row: Result, names: Iterable[str]) -> list[Cell]:
    return [row.get(name) for name in names]


AUC_DEFINITION = (
    "The area under the ROC curve: the chance of putting two students with different outcomes in the right order. "
    "0.5 is guessing, and 1 is always right."
)
CAUSALITY_DISCLAIMER = "These are things that go together, not proof that one causes the other."
