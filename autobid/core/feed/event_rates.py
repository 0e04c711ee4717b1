"""How many events of one kind each campaign usually has, for what it bids."""

import math
from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Reals
from autobid.core.base.columns import Columns, estimate
from autobid.core.base.instants import DAY_US, QUARTER_HOUR_US

_BURSTINESS = 0.1  # the relative variance of a busy campaign's events in a quarter hour
_MOST_WEIGHT = 3 / _BURSTINESS  # so that one campaign's flood cannot hide a stall
_LEAST_EXPOSURE = 1e-20  # it is divided by
_MEMORY_US = 2 * DAY_US


@dataclass
class EventRates(Columns):
    events: Reals = estimate(0.0, stored="events")
    exposure: Reals = estimate(0.0, stored="exposure")
    """Traffic times bid, with which a campaign's events should scale."""
    unheard: Reals = estimate(0.0, stored="unheard")
    """Exposure since the watermark last moved."""

    def expected(self, exposure: Reals) -> Reals:
        return self.events * (exposure / (self.exposure + _LEAST_EXPOSURE))

    def learn(self, events: Reals, elapsed_us: int) -> None:
        keep = rate_memory(elapsed_us)
        self.events = keep * self.events + events * (self.unheard > 0)
        self.exposure = keep * self.exposure + self.unheard
        self.forget_unheard()

    def forget_unheard(self) -> None:
        self.unheard.fill(0.0)


def rate_memory(elapsed_us: int) -> float:
    return math.exp(-elapsed_us / _MEMORY_US)


def event_weights(expected: Reals, elapsed_us: int) -> Reals:
    """What one event of each campaign counts for, so that a count's variance is its mean."""
    quarters = max(elapsed_us, 1) / QUARTER_HOUR_US
    return 1 / (1 + _BURSTINESS / quarters * expected)


def capped_weights(weights: Reals, events: Reals, span_us: int) -> Reals:
    quarters = max(span_us / QUARTER_HOUR_US, 1)
    return np.minimum(weights, _MOST_WEIGHT * quarters / np.maximum(events, 1))
