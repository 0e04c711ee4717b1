"""Learning how each market's traffic is spread over the hours of the week."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats
from autobid.core.base.instants import DAY_US, HOUR_US, WEEK_US
from autobid.core.base.stored import stored

HOURS_A_WEEK = 168

_RELEARN_US = 6 * HOUR_US  # each time rebuilds the plan
_MEMORY_US = 8 * WEEK_US
# How many events it takes to outweigh what each estimate leans on.
_FLEET_PRIOR_EVENTS = 10
_MARKET_PRIOR_EVENTS = 100
_WEEKDAY_PRIOR_EVENTS = 300


def smoothed_shape(observed: Floats, expected: Floats) -> Floats:
    """Events over what even traffic would have brought, by market and hour of the week.

    Each hour of the week leans on its hour of the day, and each market on the fleet.
    """
    observed = observed.reshape(-1, 7, 24)
    expected = expected.reshape(-1, 7, 24)
    fleet = _leaning(
        observed.sum(axis=(0, 1)), expected.sum(axis=(0, 1)), 1, _FLEET_PRIOR_EVENTS
    )
    daily = _leaning(
        observed.sum(axis=1), expected.sum(axis=1), fleet, _MARKET_PRIOR_EVENTS
    )
    weekly = _leaning(observed, expected, daily[:, None], _WEEKDAY_PRIOR_EVENTS)
    return weekly.reshape(-1, HOURS_A_WEEK)


def _leaning(
    observed: Floats, expected: Floats, prior: Floats | float, events: int
) -> Floats:
    return (observed + events * prior) / (expected + events)


def _no_markets() -> Floats:
    return np.zeros((0, HOURS_A_WEEK))


@dataclass
class LearnedShapes:
    """A row for each market, and a column for each hour of the week."""

    markets: list[str] = stored("markets", factory=list)
    observed: Floats = stored("observed", factory=_no_markets)
    expected: Floats = stored("expected", factory=_no_markets)
    shape: Floats = stored("shape", factory=_no_markets)
    next_us: int | None = stored("next_us", None)

    def align(self, markets: list[str]) -> None:
        """Put the rows in this order. A new market starts even."""
        if markets == self.markets:
            return
        old_rows = {market: row for row, market in enumerate(self.markets)}
        rows = [old_rows.get(market, -1) for market in markets]
        self.observed = np.vstack([self.observed, np.zeros(HOURS_A_WEEK)])[rows]
        self.expected = np.vstack([self.expected, np.zeros(HOURS_A_WEEK)])[rows]
        self.shape = np.vstack([self.shape, np.ones(HOURS_A_WEEK)])[rows]
        self.markets = markets

    def relearn(self, now_us: int) -> bool:
        """Renew the shape if it is time, and say so. It takes one whole day to begin."""
        if self.next_us is None:
            self.next_us = now_us + DAY_US
        if now_us < self.next_us:
            return False
        self.next_us = now_us + _RELEARN_US
        self.shape = smoothed_shape(self.observed, self.expected)
        keep = 1 - _RELEARN_US / _MEMORY_US
        self.observed *= keep
        self.expected *= keep
        return True
