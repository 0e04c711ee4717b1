"""Charts as inline SVG, drawn on the server: no script, no outside asset, and all text escaped.

Text and rules take the page's colour, and the palette reads on light and dark backgrounds. The
markup is also a complete `.svg` file.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from autobid.core.base.arrays import Floats
from autobid.reports import svg
from autobid.reports.axes import Axis, Scale, number

__all__ = ["GREY", "PALETTE", "Axis", "Series", "bars", "chart", "histogram"]

PALETTE = (
    "#3b82f6",
    "#f08a24",
    "#16a575",
    "#d9529c",
    "#9168e8",
    "#c2a014",
    "#22aec9",
    "#e5534b",
)
GREY = "#8a919e"

_PLOT_HEIGHT = 200
_LEFT = 52
_RIGHT = svg.WIDTH - 22
_LINE_HEIGHT = 18
_TICK_LABELS_HEIGHT = 24
_BAR_PITCH = 16
_BAR_LABEL_WIDTH = 34
_MOST_POINTS = 1000

# How a path goes on to its next point.
_SEGMENTS = {
    "line": "L{:.1f} {:.1f}",
    "step": "H{:.1f}V{:.1f}",
    "points": "M{:.1f} {:.1f}h0",
}


@dataclass(frozen=True)
class Series:
    """A `step` holds each value until the next x. `bars` takes bin edges as x, one more than y.

    Values that are missing or infinite are left out.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    kind: Literal["line", "step", "points", "bars"] = "line"
    dashed: bool = False
    color: str | None = None


def chart(
    title: str, series: Sequence[Series], x: Axis | None = None, y: Axis | None = None
) -> Markup:
    """Draw the series on shared axes. The y axis includes zero unless one is given."""
    x = x or Axis()
    y = y or Axis(low=0)
    colors = [one.color or _color(index) for index, one in enumerate(series)]
    legend, top = _legend([one.label for one in series], colors)
    if y.label:
        top += _LINE_HEIGHT
    bottom = top + _PLOT_HEIGHT
    points = [_showable(one, x, y) for one in series]
    across = x.fit(_joined(xs for xs, _ in points), _LEFT, _RIGHT)
    up = y.fit(_joined(ys for _, ys in points), bottom, top)
    parts = [legend, svg.text(0, top - 13, y.label, "start")]
    for value, label in up.ticks.items():
        level = float(up.place(value))
        parts.append(svg.rule(_LEFT, level, _RIGHT, level))
        parts.append(svg.text(_LEFT - 7, level + 4, label, "end"))
    parts.append(_ruler(across, bottom, x.label))
    for one, color, (xs, ys) in zip(series, colors, points, strict=True):
        parts.append(_marks(one, color, across.place(xs), up.place(ys), bottom))
    if not any(len(xs) for xs, _ in points):
        parts = [svg.text(svg.WIDTH / 2, (top + bottom) / 2, "No data", "middle")]
    return svg.drawing(title, _height(bottom, x), parts)


def histogram(
    title: str,
    samples: Mapping[str, ArrayLike],
    x: Axis | None = None,
    bins: int = 30,
    counted: str = "count",
) -> Markup:
    """Count each labelled sample in the same bins: one sample as bars, several as outlines."""
    x = x or Axis()
    arrays = {label: _floats(sample) for label, sample in samples.items()}
    span = x.fit(_joined(arrays.values()), 0, 1)
    spaced = np.geomspace if span.log else np.linspace
    edges = spaced(span.low, span.high, bins + 1)
    series = []
    for label, values in arrays.items():
        counts, _ = np.histogram(values[x.can_show(values)], edges)
        if len(arrays) == 1:
            series.append(Series(label, edges, counts, "bars"))
        else:
            series.append(Series(label, edges, np.append(counts, counts[-1]), "step"))
    return chart(title, series, x, Axis(counted, low=0))


def bars(
    title: str,
    names: Sequence[str],
    values: Mapping[str, ArrayLike],
    x: Axis | None = None,
) -> Markup:
    """Horizontal bars: a group for each name, and in it a bar for each labelled list of values."""
    x = x or Axis(low=0)
    colors = [_color(index) for index in range(len(values))]
    legend, top = _legend(list(values), colors)
    table = np.array([_floats(column) for column in values.values()], ndmin=2)
    left = 14 + max(map(svg.text_width, names), default=0)
    across = x.fit(table.ravel(), left, _RIGHT - _BAR_LABEL_WIDTH)
    group_height = _BAR_PITCH * len(values) + 8
    bottom = top + group_height * len(names)
    parts = [legend, _ruler(across, bottom, x.label)]
    for at in across.place(np.array(list(across.ticks))):
        parts.append(svg.rule(at, top, at, bottom))
    for row, name in enumerate(names):
        middle = top + group_height * (row + 0.5)
        parts.append(svg.text(left - 7, middle + 4, name, "end"))
    for column, row in np.argwhere(np.isfinite(table)).tolist():
        value = table[column, row]
        level = top + group_height * row + _BAR_PITCH * column + 5
        start, end = sorted((float(across.place(0)), float(across.place(value))))
        parts.append(svg.box(start, level, end - start, 14, colors[column]))
        parts.append(svg.text(end + 5, level + 11, _bar_label(value, x), "start"))
    return svg.drawing(title, _height(bottom, x), parts)


def _bar_label(value: float, axis: Axis) -> str:
    if axis.kind == "percent":
        return f"{number(100 * value, digits=3)}%"
    return number(value, digits=3)


def _color(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def _floats(values: ArrayLike) -> Floats:
    return np.asarray(values, np.float64)


def _joined(arrays: Iterable[Floats]) -> Floats:
    return np.concatenate([[], *arrays])


def _height(bottom: float, x: Axis) -> float:
    return bottom + _TICK_LABELS_HEIGHT + (_LINE_HEIGHT if x.label else 0)


def _showable(series: Series, x: Axis, y: Axis) -> tuple[Floats, Floats]:
    xs = _floats(series.x)
    ys = _floats(series.y)
    if series.kind == "bars":
        return xs, np.nan_to_num(ys)
    shown = x.can_show(xs) & y.can_show(ys)
    return xs[shown], ys[shown]


def _marks(series: Series, color: str, xs: Floats, ys: Floats, bottom: float) -> str:
    if series.kind == "bars":
        return _upright_bars(color, xs, ys, bottom)
    if not len(xs):
        return ""
    start = f"M{xs[0]:.1f} {ys[0]:.1f}"
    if series.kind == "points" or len(xs) == 1:
        every = 1 + len(xs) // _MOST_POINTS
        segments = map(_SEGMENTS["points"].format, xs[::every], ys[::every])
        return svg.dots(start + "".join(segments), series.label, color)
    kept = _outline(ys)
    segments = map(_SEGMENTS[series.kind].format, xs[kept], ys[kept])
    return svg.line(start + "".join(segments), series.label, color, series.dashed)


def _upright_bars(color: str, edges: Floats, tops: Floats, bottom: float) -> str:
    boxes = []
    for left, right, top in zip(edges[:-1], edges[1:], tops, strict=True):
        if top < bottom:
            boxes.append(svg.box(left, top, (right - left) * 0.92, bottom - top, color))
    return "".join(boxes)


def _outline(ys: Floats) -> list[int]:
    """The points to draw. A long line keeps each part's extremes, so a spike or a stop shows."""
    if len(ys) <= _MOST_POINTS:
        return list(range(len(ys)))
    kept = {0, len(ys) - 1}
    for part in np.array_split(np.arange(len(ys)), _MOST_POINTS // 2):
        kept.add(int(part[ys[part].argmin()]))
        kept.add(int(part[ys[part].argmax()]))
    return sorted(kept)


def _legend(labels: Sequence[str], colors: Sequence[str]) -> tuple[str, float]:
    """The legend's markup, and the height at which the plot can start. A lone series needs none."""
    if len(labels) < 2:
        return "", 34
    parts = []
    left = 0
    level = 38
    for label, color in zip(labels, colors, strict=True):
        if not label:
            continue
        width = 28 + svg.text_width(label)
        if left + width > svg.WIDTH:
            left = 0
            level += _LINE_HEIGHT
        parts.append(svg.box(left, level - 9, 10, 10, color))
        parts.append(svg.text(left + 15, level, label, "start"))
        left += width
    return "".join(parts), level + 16


def _ruler(across: Scale, bottom: float, label: str) -> str:
    parts = [svg.rule(across.start, bottom, across.end, bottom, opacity=0.4)]
    for value, text in across.ticks.items():
        at = float(across.place(value))
        parts.append(svg.rule(at, bottom, at, bottom + 4, opacity=0.4))
        parts.append(svg.text(at, bottom + _LINE_HEIGHT, text, "middle"))
    middle = (across.start + across.end) / 2
    parts.append(svg.text(middle, bottom + 37, label, "middle", longest=80))
    return "".join(parts)
