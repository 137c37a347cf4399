"""The findings that the panel shows. They are stored as JSON, so the encoded field names must not change."""

from datetime import date

import msgspec


class ProblemStats(msgspec.Struct, frozen=True):
    title: str
    students: int
    wheel_spinning: int
    rapid_guessing: int


class TaskSummary(msgspec.Struct, frozen=True):
    title: str
    actions: list[str]  # most frequent first
    references: list[list[str]] = []  # the reference paths in use


class LiveWindow(msgspec.Struct, frozen=True):
    unit: str  # "actions" or "seconds"
    size: int
    auc: float


class ReadingForecastSummary(msgspec.Struct, frozen=True):
    title: str
    mark: float
    past_aucs: dict[str, float]  # by target: "performance" and "engagement"
    predictable_targets: list[str] = msgspec.field(name="told")  # those with a significant AUC


class BandForecastSummary(msgspec.Struct, frozen=True):
    tasks: int
    method: str
    past_success: float


class ClassFindings(msgspec.Struct, frozen=True, kw_only=True):
    day: date
    failed: bool = False
    tests: dict[str, str] = {}  # titles of the assessments that the reading study can predict, by key
    tasks: dict[str, TaskSummary] = {}
    problems: list[ProblemStats] = []
    has_live_models: bool = False
    live_windows: dict[str, list[LiveWindow]] = {}  # those that have a live model, by item
    reading: ReadingForecastSummary | None = None
    bands: BandForecastSummary | None = None


class PathMatch(msgspec.Struct, frozen=True):
    title: str
    similarity: float
    efficiency: float


class LearnerFindings(msgspec.Struct, omit_defaults=True):
    low_probabilities: dict[str, float] = msgspec.field(default_factory=dict, name="chance_of_low")  # by target
    band: tuple[float, float, float] | None = None  # (widened lower bound, lower bound, upper bound)
    paths: list[PathMatch] = []
