"""Charts as inline SVG, drawn on the server: no script, no outside asset, and all text escaped.

Text and rules take the page's colour, and the palette reads on light and dark backgrounds. The markup is
also a complete `.svg` file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from autobid.core.base.arrays import Floats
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

_WIDTH = 560
_PLOT_HEIGHT = 200
_LEFT, _RIGHT = 52, _WIDTH - 22
_LETTER_WIDTH = 7
_LONGEST_LABEL = 32
_MOST_POINTS = 1000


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
    x, y = x or Axis(), y or Axis(low=0)
    colors = [
        one.color or PALETTE[index % len(PALETTE)] for index, one in enumerate(series)
    ]
    legend, top = _legend(
        [(one.label, color) for one, color in zip(series, colors, strict=True)]
    )
    top += 18 * bool(y.label)
    bottom = top + _PLOT_HEIGHT
    points = [_showable(one, x, y) for one in series]
    across = x.fit(np.concatenate([[], *(xs for xs, _ in points)]), _LEFT, _RIGHT)
    up = y.fit(np.concatenate([[], *(ys for _, ys in points)]), bottom, top)
    parts = [legend, _text(0, top - 13, y.label, "start")]
    for value, label in up.ticks.items():
        level = float(up.place(value))
        parts += [
            _rule(_LEFT, level, _RIGHT, level),
            _text(_LEFT - 7, level + 4, label, "end"),
        ]
    parts.append(_ruler(across, bottom, x.label))
    for one, color, (xs, ys) in zip(series, colors, points, strict=True):
        parts.append(_marks(one, color, across.place(xs), up.place(ys), bottom))
    if not any(len(xs) for xs, _ in points):
        parts = [_text(_WIDTH / 2, (top + bottom) / 2, "No data", "middle")]
    return _svg(title, bottom + 24 + 18 * bool(x.label), parts)


def histogram(
    title: str,
    samples: Mapping[str, ArrayLike],
    x: Axis | None = None,
    bins: int = 30,
    counted: str = "count",
) -> Markup:
    """Count each labelled sample in the same bins: one sample as bars, several as outlines."""
    x = x or Axis()
    arrays = {
        label: np.asarray(sample, np.float64) for label, sample in samples.items()
    }
    span = x.fit(np.concatenate([[], *arrays.values()]), 0, 1)
    edges = (np.geomspace if span.log else np.linspace)(span.low, span.high, bins + 1)
    series = []
    for label, values in arrays.items():
        counts = np.histogram(values[x.can_show(values)], edges)[0]
        outline = Series(label, edges, np.append(counts, counts[-1]), "step")
        series.append(
            Series(label, edges, counts, "bars") if len(arrays) == 1 else outline
        )
    return chart(title, series, x, Axis(counted, low=0))


def bars(
    title: str,
    names: Sequence[str],
    values: Mapping[str, ArrayLike],
    x: Axis | None = None,
) -> Markup:
    """Horizontal bars: a group for each name, and in it a bar for each labelled list of values."""
    x = x or Axis(low=0)
    colors = [PALETTE[index % len(PALETTE)] for index in range(len(values))]
    legend, top = _legend(list(zip(values, colors, strict=True)))
    table = np.array(
        [np.asarray(column, np.float64) for column in values.values()], ndmin=2
    )
    left = 14 + _LETTER_WIDTH * max((len(_shorten(name)) for name in names), default=0)
    across = x.fit(table.ravel(), left, _RIGHT - 34)
    group = 16 * len(values) + 8
    bottom = top + group * len(names)
    parts = [legend, _ruler(across, bottom, x.label)]
    parts += [
        _rule(at, top, at, bottom) for at in across.place(np.array(list(across.ticks)))
    ]
    parts += [
        _text(left - 7, top + group * (row + 0.5) + 4, name, "end")
        for row, name in enumerate(names)
    ]
    for column, row in np.argwhere(np.isfinite(table)).tolist():
        value, level = table[column, row], top + group * row + 16 * column + 5
        start, end = sorted((float(across.place(0)), float(across.place(value))))
        label = (
            f"{number(100 * value, 3)}%" if x.kind == "percent" else number(value, 3)
        )
        parts += [
            _box(start, level, end - start, 14, colors[column]),
            _text(end + 5, level + 11, label, "start"),
        ]
    return _svg(title, bottom + 24 + 18 * bool(x.label), parts)


def _showable(series: Series, x: Axis, y: Axis) -> tuple[Floats, Floats]:
    xs, ys = np.asarray(series.x, np.float64), np.asarray(series.y, np.float64)
    if series.kind == "bars":
        return xs, np.nan_to_num(ys)
    shown = x.can_show(xs) & y.can_show(ys)
    return xs[shown], ys[shown]


def _marks(series: Series, color: str, xs: Floats, ys: Floats, bottom: float) -> str:
    if series.kind == "bars":
        boxes = zip(xs[:-1], xs[1:], ys, strict=True)
        return "".join(
            _box(a, y, (b - a) * 0.92, bottom - y, color)
            for a, b, y in boxes
            if y < bottom
        )
    if not len(xs):
        return ""
    dots = series.kind == "points" or len(xs) == 1
    kept = np.arange(0, len(xs), 1 + len(xs) // _MOST_POINTS) if dots else _outline(ys)
    segment = (
        "M{:.1f} {:.1f}h0"
        if dots
        else {"line": "L{:.1f} {:.1f}", "step": "H{:.1f}V{:.1f}"}[series.kind]
    )
    path = f"M{xs[0]:.1f} {ys[0]:.1f}" + "".join(
        map(segment.format, xs[kept], ys[kept])
    )
    dashes = ' stroke-dasharray="5 5"' if series.dashed and not dots else ""
    return (
        f'<path d="{path}" fill="none" stroke="{escape(color)}" stroke-width="{6 if dots else 1.8}"{dashes} '
        f'stroke-linecap="round" stroke-linejoin="round" opacity="{0.75 if dots else 1}">'
        f"<title>{escape(series.label)}</title></path>"
    )


def _outline(ys: Floats) -> list[int]:
    """The points to draw. A long line keeps each stretch's extremes, so a spike or a stop still shows."""
    if len(ys) <= _MOST_POINTS:
        return list(range(len(ys)))
    kept = {0, len(ys) - 1}
    for stretch in np.array_split(np.arange(len(ys)), _MOST_POINTS // 2):
        kept.update(
            (int(stretch[ys[stretch].argmin()]), int(stretch[ys[stretch].argmax()]))
        )
    return sorted(kept)


def _legend(entries: Sequence[tuple[str, str]]) -> tuple[str, float]:
    """The legend's markup, and the height at which the plot can start. A lone series needs none."""
    if len(entries) < 2:
        return "", 34
    parts, left, level = [], 0.0, 38
    for label, color in (entry for entry in entries if entry[0]):
        width = 28 + _LETTER_WIDTH * len(_shorten(label))
        if left + width > _WIDTH:
            left, level = 0, level + 18
        parts += [
            _box(left, level - 9, 10, 10, color),
            _text(left + 15, level, label, "start"),
        ]
        left += width
    return "".join(parts), level + 16


def _ruler(across: Scale, bottom: float, label: str) -> str:
    parts = [_rule(across.start, bottom, across.end, bottom, opacity=0.4)]
    for value, text in across.ticks.items():
        at = float(across.place(value))
        parts += [
            _rule(at, bottom, at, bottom + 4, opacity=0.4),
            _text(at, bottom + 18, text, "middle"),
        ]
    return "".join(
        [
            *parts,
            _text((across.start + across.end) / 2, bottom + 37, label, "middle", 80),
        ]
    )


def _svg(title: str, height: float, parts: Sequence[str]) -> Markup:
    return Markup(
        f'<svg xmlns="http://www.w3.org/2000/svg" class="chart" viewBox="0 0 {_WIDTH} {height:.0f}" '
        f'role="img" aria-label="{escape(title)}" font-family="system-ui,sans-serif" font-size="12" '
        'fill="currentColor">'
        f'<text y="15" font-size="14" font-weight="600">{escape(_shorten(title, 72))}</text>'
        f"{''.join(parts)}</svg>"
    )


def _text(
    x: float, y: float, text: str, anchor: str, longest: int = _LONGEST_LABEL
) -> str:
    shown = escape(_shorten(text, longest))
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" opacity=".72">{shown}</text>'
        if text
        else ""
    )


def _rule(x1: float, y1: float, x2: float, y2: float, opacity: float = 0.1) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="currentColor" opacity="{opacity}"/>'


def _box(x: float, y: float, width: float, height: float, color: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} rx="1.5" fill="{escape(color)}"/>'


def _shorten(text: str, longest: int = _LONGEST_LABEL) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
