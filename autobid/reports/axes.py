"""Chart axes: where a value falls, and which round values to label."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from autobid.core.base.arrays import Bools, Floats
from autobid.core.base.instants import DAY_US, HOUR_US, MINUTE_US, SECOND_US, from_us

_MOST_TICKS = 6
_MOST_LOG_TICKS = 9
_TIME_STEPS_US = (
    *(seconds * SECOND_US for seconds in (1, 5, 15)),
    *(minutes * MINUTE_US for minutes in (1, 5, 15, 30)),
    *(hours * HOUR_US for hours in (1, 2, 3, 6, 12)),
    *(days * DAY_US for days in (1, 2, 4, 7, 14, 28, 91, 365)),
)


@dataclass(frozen=True)
class Axis:
    """`time` takes microseconds since 1970 and shows UTC; `percent` takes shares, so 0.5 is 50%.

    `low` and `high` are values that the axis must include, such as zero.
    """

    label: str = ""
    kind: Literal["number", "percent", "time", "log"] = "number"
    low: float | None = None
    high: float | None = None

    def fit(self, values: Floats, start: float, end: float) -> "Scale":
        """Spread the axis over `values`, between two coordinates of the drawing."""
        bounds = [bound for bound in (self.low, self.high) if bound is not None]
        shown = np.append(values, bounds)
        shown = shown[self.can_show(shown)]
        low = float(shown.min()) if len(shown) else 1.0
        high = float(shown.max()) if len(shown) else 1.0
        ticks = self._ticks(low, high)
        low = min([low, *ticks])
        high = max([high, *ticks])
        return Scale(low, high, start, end, self.kind == "log", ticks)

    def _ticks(self, low: float, high: float) -> dict[float, str]:
        if self.kind == "time":
            return _time_ticks(low, high)
        if self.kind == "log":
            return _log_ticks(low, high)
        ticks = _round_ticks(low, high)
        if self.kind == "percent":
            return {value: f"{number(100 * value)}%" for value in ticks}
        return ticks

    def can_show(self, values: Floats) -> Bools:
        return np.isfinite(values) & (values > (0 if self.kind == "log" else -np.inf))


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float
    log: bool
    ticks: dict[float, str]

    def place(self, values: Floats | float) -> Floats:
        inside = np.clip(values, self.low, self.high)
        low = self._warp(self.low)
        share = (self._warp(inside) - low) / (self._warp(self.high) - low)
        return np.asarray(self.start + share * (self.end - self.start))

    def _warp(self, values: Floats | float) -> Floats | float:
        return np.log(values) if self.log else values


def number(value: float, digits: int = 4) -> str:
    """A short label: 1250000 is `1.25M`."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= max(size, 1e4):
            return f"{value / size:.{digits}g}{suffix}"
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"


def _round_ticks(low: float, high: float) -> dict[float, str]:
    if high - low <= 1e-3 * abs(high):
        pad = abs(high) / 100
        low -= pad
        high += pad or 1.0
    power = 10.0 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(
        power * factor
        for factor in (1, 2, 5, 10, 20)
        if (high - low) / power / factor <= _MOST_TICKS
    )
    counts = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return {count * step: number(count * step) for count in counts}


def _log_ticks(low: float, high: float) -> dict[float, str]:
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    factors = (1, 2, 5) if high / low <= 100 else (1,)
    values = [factor * 10.0**power for power, factor in product(powers, factors)]
    below = bisect_right(values, low) - 1
    above = max(bisect_left(values, high), below + 1)
    every = 1 + (above - below) // _MOST_LOG_TICKS
    return {value: number(value) for value in values[below : above + 1 : every]}


def _time_ticks(low: float, high: float) -> dict[float, str]:
    if high - low < SECOND_US:
        low -= HOUR_US
        high += HOUR_US
    span_us = high - low
    fitting = (step for step in _TIME_STEPS_US if span_us / step <= _MOST_TICKS + 1)
    step = next(fitting, math.ceil(span_us / _MOST_TICKS / DAY_US) * DAY_US)
    instants = range(math.ceil(low / step) * step, int(high) + 1, step)
    return {
        float(instant): from_us(instant).strftime(_time_format(instant, step))
        for instant in instants
    }


def _time_format(instant_us: int, step_us: int) -> str:
    if step_us >= 91 * DAY_US:
        return "%b %Y"
    if instant_us % DAY_US == 0:
        return "%b %d"
    return "%H:%M" if step_us >= MINUTE_US else "%H:%M:%S"
