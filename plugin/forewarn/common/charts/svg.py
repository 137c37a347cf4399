"""The fixed-size charts of study reports, as lists of SVG elements. Colours come from CSS classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from statistics import quantiles
from unicodedata import east_asian_width

from forewarn.common.charts.geometry import NumberScale

Point = Sequence[float]
Series = Mapping[str, Sequence[tuple[float, float | None]]]

WIDTH, HEIGHT, ROW_HEIGHT = 420, 220, 22
ROW_LABEL_WIDTH, MARGIN_BOTTOM = 205, 38
MAX_LABEL_COLUMNS = 34
LEFT, RIGHT, TOP, BOTTOM = 38, WIDTH - 14, 10, HEIGHT - MARGIN_BOTTOM  # edges of the plot area


@dataclass(frozen=True)
class SvgElement:
    tag: str
    attributes: dict[str, float | str]
    text: str = ""


@dataclass(frozen=True)
class ReportChart:
    title: str
    height: int
    elements: list[SvgElement]
    legend: Sequence[str] = ()
    has_dot_legend: bool = False
    width: int = WIDTH


def build_line_chart(
    title: str,
    x_label: str,
    series: Series,
    reference_value: float | None = None,
    *,
    log_scale: bool = False,
    y_range: Point = (0.5, 1),
) -> ReportChart:
    """Plots values against integers, with a dashed line at `reference_value`. The y-axis covers at least `y_range`."""
    lines = [[(x, y) for x, y in points if y is not None] for points in series.values()]
    x_scale = NumberScale.from_values([x for line in lines for x, _ in line] or [0], LEFT, RIGHT, min_step=1)
    if log_scale:
        x_scale = NumberScale([1, 10, 100, 1000], LEFT, RIGHT, is_logarithmic=True)
    y_scale = NumberScale.from_values([*y_range, *(y for line in lines for _, y in line)], BOTTOM, TOP)
    elements = _draw_axes(x_scale, y_scale, x_label)
    if reference_value is not None:
        elements.append(_draw_line(LEFT, y_scale(reference_value), RIGHT, y_scale(reference_value), "level"))
    for index, line in enumerate(lines):
        path = " ".join(f"{x_scale(x)},{y_scale(y)}" for x, y in line)
        elements.append(SvgElement("polyline", {"points": path, "class": f"line series-{index}"}))
        elements += [_draw_circle(x_scale(x), y_scale(y), f"series-{index}") for x, y in line if len(line) <= 12]
    return ReportChart(title, HEIGHT, elements, list(series))


def build_scatter_plot(
    title: str, x_label: str, points: Sequence[Point], x_range: Point, y_range: Point
) -> ReportChart:
    """The axes cover at least `x_range` and `y_range`."""
    x_scale = NumberScale.from_values([*x_range, *(x for x, _ in points)], LEFT, RIGHT)
    y_scale = NumberScale.from_values([*y_range, *(y for _, y in points)], BOTTOM, TOP)
    dots = [_draw_circle(x_scale(x), y_scale(y), "faint series-0") for x, y in points]
    return ReportChart(title, HEIGHT, _draw_axes(x_scale, y_scale, x_label) + dots)


def build_bar_chart(
    title: str, x_label: str, rows: Sequence[tuple[str, float, Sequence[float]]], maximum: float = 0
) -> ReportChart:
    """Each of `rows` is (label, bar length, values to draw as dots). The axis reaches at least `maximum`."""
    values = [0, maximum, *(value for _, length, dots in rows for value in (length, *dots))]
    scale, chart = _build_category_chart(title, x_label, [label for label, _, _ in rows], values)
    for row, (_, length, dots) in enumerate(rows):
        chart.elements.append(_draw_bar(scale(0), scale(length), row))
        chart.elements.extend(_draw_circle(scale(value), _get_row_center(row), "faint series-0") for value in dots)
    return chart


def build_interval_chart(
    title: str, x_label: str, rows: Sequence[tuple[str, float, float, float]], reference_value: float
) -> ReportChart:
    """Each of `rows` is (label, estimate, lower bound, upper bound). A dashed line marks `reference_value`."""
    values = [0, reference_value, *(value for _, *numbers in rows for value in numbers)]
    scale, chart = _build_category_chart(title, x_label, [row[0] for row in rows], values, min_step=1)
    x = scale(reference_value)
    chart.elements.append(_draw_line(x, TOP, x, chart.height - MARGIN_BOTTOM, "level"))
    for row, (_, estimate, low, high) in enumerate(rows):
        y = _get_row_center(row)
        chart.elements.append(_draw_line(scale(low), y, scale(high), y, "whisker"))
        chart.elements.append(_draw_circle(scale(estimate), y, "series-0", 3.6))
    return chart


def build_box_plot(title: str, x_label: str, rows: Mapping[str, Sequence[float]]) -> ReportChart:
    all_values = [value for values in rows.values() for value in values]
    scale, chart = _build_category_chart(title, x_label, list(rows), all_values, min_step=0.02)
    for row, values in enumerate(rows.values()):
        q1, median, q3 = map(scale, quantiles(values, method="inclusive") if len(values) > 1 else [*values] * 3)
        y = _get_row_center(row)
        chart.elements.append(_draw_line(scale(min(values)), y, scale(max(values)), y, "whisker"))
        chart.elements.extend([_draw_bar(q1, q3, row), _draw_line(median, y - 7, median, y + 7, "whisker")])
    return chart


def build_swarm_plot(title: str, x_label: str, rows: Mapping[str, Sequence[Point]]) -> ReportChart:
    """Each point is (z-score, value): the sign of the z-score sets its colour, and the value its x coordinate."""
    values = [value for points in rows.values() for _, value in points]
    scale, chart = _build_category_chart(title, x_label, list(rows), values)
    for row, points in enumerate(rows.values()):
        for index, (z_score, value) in enumerate(points):
            jittered_y = _get_row_center(row) + index * 5 % 13 - 6
            chart.elements.append(_draw_circle(scale(value), jittered_y, f"faint series-{int(z_score > 0)}", 1.8))
    return replace(chart, legend=["usual for the problem, or less", "more than usual"], has_dot_legend=True)


def _build_category_chart(
    title: str, x_label: str, labels: Sequence[str], values: Sequence[float], min_step: float = 0
) -> tuple[NumberScale, ReportChart]:
    """Returns an x scale that covers `values`, and a chart that has only the axes, with a row per label."""
    scale, bottom = NumberScale.from_values(values, ROW_LABEL_WIDTH, RIGHT, min_step), TOP + ROW_HEIGHT * len(labels)
    elements = _draw_x_labels(scale, bottom, x_label)
    elements += [_draw_line(scale(tick), TOP, scale(tick), bottom, "grid") for tick in scale.ticks]
    for row, label in enumerate(labels):
        elements.append(_draw_text(scale.start - 6, _get_row_center(row) + 4, _truncate_label(label), "end"))
    return scale, ReportChart(title, bottom + MARGIN_BOTTOM, elements)


def _truncate_label(label: str) -> str:
    """A wide character, as in Japanese, takes two of MAX_LABEL_COLUMNS."""
    offsets = accumulate(2 if east_asian_width(character) in "WF" else 1 for character in label)
    length = sum(offset <= MAX_LABEL_COLUMNS for offset in offsets)
    return label if length == len(label) else label[: length - 1] + "…"


def _draw_axes(x_scale: NumberScale, y_scale: NumberScale, x_label: str) -> list[SvgElement]:
    elements = _draw_x_labels(x_scale, BOTTOM, x_label)
    for tick in y_scale.ticks:
        y = y_scale(tick)
        elements += [_draw_line(LEFT, y, RIGHT, y, "grid"), _draw_text(LEFT - 6, y + 4, f"{tick:g}", "end")]
    return elements


def _draw_x_labels(scale: NumberScale, bottom: float, x_label: str) -> list[SvgElement]:
    ticks = [_draw_text(scale(tick), bottom + 15, f"{tick:g}") for tick in scale.ticks]
    return [*ticks, _draw_text((scale.start + scale.end) / 2, bottom + 32, x_label)]


def _get_row_center(row: int) -> float:
    return TOP + ROW_HEIGHT * (row + 0.5)


def _draw_line(x1: float, y1: float, x2: float, y2: float, css_class: str) -> SvgElement:
    return SvgElement("line", {"x1": x1, "y1": y1, "x2": x2, "y2": y2, "class": css_class})


def _draw_bar(start: float, end: float, row: int) -> SvgElement:
    y, width = _get_row_center(row) - 7, round(end - start, 1)
    return SvgElement("rect", {"x": start, "y": y, "width": width, "height": 14, "class": "bar"})


def _draw_circle(x: float, y: float, css_class: str, radius: float = 2.8) -> SvgElement:
    return SvgElement("circle", {"cx": x, "cy": y, "r": radius, "class": css_class})


def _draw_text(x: float, y: float, text: str, anchor: str = "middle") -> SvgElement:
    return SvgElement("text", {"x": x, "y": y, "text-anchor": anchor}, text)
