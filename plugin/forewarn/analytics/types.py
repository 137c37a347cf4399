"""The result of one nightly run for one course."""

from datetime import date, datetime
from typing import Literal

import msgspec

Risk = Literal["performance", "engagement"]
RISKS: tuple[Risk, ...] = ("performance", "engagement")

# "unknown": nothing known raises the level, but the student's data is missing or old.
Level = Literal["high", "medium", "low", "unknown"]

# The training data. "prior": only the shipped prior. "term": also running courses, where inactivity gives the labels.
# "history": the institution's finished courses. Only these risks are shown as percentages.
Basis = Literal["prior", "term", "history"]

# What a course's activity consists of. "events": single actions, with their items. "page_views": hourly counts.
# "active_days": only whether a student was active on a day.
ActivityDetail = Literal["events", "page_views", "active_days"]


class Reason(msgspec.Struct, frozen=True, omit_defaults=True):
    """A fact about a student or about a course's data. `code` is a key of reason_registry.REASON_TYPES."""

    code: str
    values: dict[str, int | float | str] = {}
    concurrent: tuple[Reason, ...] = ()  # of a data warning: the run's other warnings, in descending priority
    current: dict[str, str] = {}  # what has changed since the run: see summaries/current_reasons.py

    @property
    def is_outdated(self) -> bool:
        """True if the activity or all of the work that the reason asks for has arrived since the run."""
        is_resolved = self.current.get("change") in ("active", "earlier_activity", "submitted", "waived")
        return is_resolved and "missing" not in self.current

    @property
    def gap_key(self) -> str:
        """Identifies a data warning in `Course.dismissed_gaps`: its code, and its section or source if it has one."""
        subject = self.values.get("section", self.values.get("source"))
        return self.code if subject is None else f"{self.code}:{subject}"

    def flatten(self) -> list[Reason]:
        """This reason and its `concurrent` ones, each on its own."""
        return [Reason(self.code, self.values), *self.concurrent]


class Prediction(msgspec.Struct, frozen=True, kw_only=True):
    learner: str
    performance_risk: float
    engagement_risk: float
    engagement_score: float
    performance_level: Level
    engagement_level: Level
    level: Level
    need: float  # sort key within a level, descending
    reasons: tuple[Reason, ...]
    inputs: tuple[float | None, ...]  # in the order of Forecast.input_names


class Forecast(msgspec.Struct, frozen=True, kw_only=True):
    day: date
    performance_basis: Basis
    engagement_basis: Basis
    warning: Reason | None  # the most important gap in the course's data; the others are in its `concurrent`
    data_until: datetime | None  # the class's latest activity
    input_names: tuple[str, ...]
    predictions: tuple[Prediction, ...]
