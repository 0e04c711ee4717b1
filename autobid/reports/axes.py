"""Chart axes: where a value falls, and which round values to label."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from autobid.core.base.arrays import Bools, Floats
from autobid.core.base.instants import DAY_US, HOUR_US, MINUTE_US, SECOND_US, from_us

_MOST_TICKS = 6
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
        shown = np.append(
            values, [bound for bound in (self.low, self.high) if bound is not None]
        )
        shown = shown[self.can_show(shown)]
        low, high = (
            (float(shown.min()), float(shown.max())) if len(shown) else (1.0, 1.0)
        )
        ticks = {"time": _time_ticks, "log": _log_ticks}.get(self.kind, _round_ticks)(
            low, high
        )
        if self.kind == "percent":
            ticks = {value: f"{number(100 * value)}%" for value in ticks}
        return Scale(
            min([low, *ticks]),
            max([high, *ticks]),
            start,
            end,
            self.kind == "log",
            ticks,
        )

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
        value, low, high = (
            np.log(v) if self.log else v for v in (inside, self.low, self.high)
        )
        return np.asarray(
            self.start + (value - low) / (high - low) * (self.end - self.start)
        )


def number(value: float, digits: int = 4) -> str:
    """A short label: 1250000 is `1.25M`."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= max(size, 1e4):
            return f"{value / size:.{digits}g}{suffix}"
    return (
        f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:,.{digits}g}"
    )


def _round_ticks(low: float, high: float) -> dict[float, str]:
    if high - low <= 1e-3 * abs(high):
        pad = abs(high) / 100
        low, high = low - pad, high + (pad or 1.0)
    power = 10.0 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(
        power * factor
        for factor in (1, 2, 5, 10, 20)
        if (high - low) / power / factor <= _MOST_TICKS
    )
    counts = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return {count * step: number(count * step) for count in counts}


def _log_ticks(low: float, high: float) -> dict[float, str]:
    first, last = math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1
    factors = (1, 2, 5) if high / low <= 100 else (1,)
    values = [
        factor * 10.0**power for power in range(first, last + 1) for factor in factors
    ]
    below = max(index for index, value in enumerate(values) if value <= low)
    above = max(
        min(index for index, value in enumerate(values) if value >= high), below + 1
    )
    return {
        value: number(value)
        for value in values[below : above + 1 : 1 + (above - below) // 9]
    }


def _time_ticks(low: float, high: float) -> dict[float, str]:
    if high - low < SECOND_US:
        low, high = low - HOUR_US, high + HOUR_US
    fitting = (
        step for step in _TIME_STEPS_US if (high - low) / step <= _MOST_TICKS + 1
    )
    step = next(fitting, math.ceil((high - low) / _MOST_TICKS / DAY_US) * DAY_US)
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
