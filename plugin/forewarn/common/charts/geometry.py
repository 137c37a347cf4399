"""Scales, ticks and shapes. Independent of the locale: callers format the tick labels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

DAY = timedelta(days=1)
MAX_BAR_WIDTH_PERCENT = 12


class Box(NamedTuple):
    x: float
    width: float
    height: float
    style: str = ""

    def add_padding(self) -> Box:
        width = min(0.76 * self.width, MAX_BAR_WIDTH_PERCENT)
        return self._replace(x=self.x + (self.width - width) / 2, width=width)


class Tick(NamedTuple):
    position: float
    text: str


@dataclass
class PanelChart:
    """Coordinates are percentages, so that the chart fits any width without scaling its text."""

    x_ticks: list[Tick]
    y_ticks: list[Tick]
    boxes: list[Box] = field(default_factory=list)  # drawn in order, upwards from the x-axis
    steps: list[Box] = field(default_factory=list)  # only the top edge is drawn
    line: list[tuple[float, float]] = field(default_factory=list)
    vertical_lines: list[float] = field(default_factory=list)
    horizontal_lines: list[float] = field(default_factory=list)
    dots: list[tuple[float, float, float, str]] = field(default_factory=list)  # x, y, radius in pixels, CSS class


@dataclass(frozen=True)
class NumberScale:
    """Maps values from the first to the last of `ticks` onto pixel coordinates from `start` to `end`."""

    ticks: Sequence[float]
    start: float
    end: float
    is_logarithmic: bool = False

    @classmethod
    def from_values(cls, values: Sequence[float], start: float, end: float, min_step: float = 0) -> NumberScale:
        low, high = min(values), max(values)
        step = _round_up(max((high - low) / 5, min_step) or 1, (1, 2, 5, 10))
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        return cls([round(index * step, 10) for index in range(first, last + 1)], start, end)

    def __call__(self, value: float) -> float:
        value, low, high = map(math.log if self.is_logarithmic else float, (value, self.ticks[0], self.ticks[-1]))
        return round(_interpolate(value, low, high, self.start, self.end), 1)


@dataclass(frozen=True)
class DateScale:
    """Maps the period from the start of `first_day` to the end of `last_day` onto 0 to 100, clamping other dates."""

    first_day: date
    last_day: date

    def __call__(self, day: date) -> float:
        position = _interpolate(day.toordinal(), self.first_day.toordinal(), self.last_day.toordinal() + 1, 0, 100)
        return min(100, max(0, position))

    def list_tick_days(self) -> list[date]:
        day_count = (self.last_day - self.first_day).days + 1
        step = math.ceil(day_count / 4) if day_count < 14 else 7 * math.ceil(day_count / 28)
        return [self.first_day + timedelta(offset) for offset in range(0, day_count - step // 3, step)]

    def build_box(self, first: date, last: date, height: float, style: str = "") -> Box:
        return Box(self(first), self(last + DAY) - self(first), height, style)

    def build_break_boxes(self, breaks: Iterable[tuple[date, date]]) -> list[Box]:
        return [box for first, last in breaks if (box := self.build_box(first, last, 100, "break")).width]

    def compute_day_midpoints(self, days: Iterable[date]) -> list[float]:
        visible = sorted({day for day in days if self.first_day <= day <= self.last_day})
        return [(self(day) + self(day + DAY)) / 2 for day in visible]


def round_axis_maximum(value: float) -> int:
    """Rounds `value` up to an even round number, so that the middle tick is an integer."""
    multipliers = (2, 4, 6, 8, 10) if value < 10 else (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)
    return round(_round_up(max(value, 1), multipliers))


def _round_up(value: float, multipliers: Sequence[float]) -> float:
    """Returns the first of `multipliers`, scaled to the order of magnitude of `value`, that is at least `value`."""
    magnitude: float = 10 ** math.floor(math.log10(value))
    return next(magnitude * multiplier for multiplier in multipliers if magnitude * multiplier >= value - 1e-12)


def _interpolate(value: float, low: float, high: float, start: float, end: float) -> float:
    return start + (value - low) / (high - low) * (end - start)
