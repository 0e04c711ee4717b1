"""What a tick knows of one kind of event: how much of each past time it has reported."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from autobid.core.base.arrays import Floats
from autobid.core.base.instants import LONG_AGO_US, QUARTER_HOUR_US
from autobid.core.feed.delay_shapes import EDGES_US
from autobid.core.feed.lateness import Lateness, Level

_MOSTLY_ON_TIME = 0.8


class Kind(IntEnum):
    """Charges go by their campaign's `Billing`, and have its numbers."""

    CPC = 0
    CPM = 1
    CPA = 2
    IMPRESSIONS = 3
    """Of the campaigns that do not pay for them."""


@dataclass(frozen=True)
class Delivery:
    known: bool
    """Events of this kind have come, or `complete_through` has spoken for them."""
    watermark_us: int
    complete_through_us: int
    arrived_by_edge: Floats
    """The share that has arrived at each age behind the watermark."""
    lag_us: int
    """How far the watermark usually trails, at the median."""
    ahead: bool
    """Some events that came lie beyond the watermark, so what came is not a whole reading."""
    overdue_hours: float
    """For how long events have been missing, or 0."""
    gap_us: tuple[int, int] | None
    """A stretch that has just been written off: it had no traffic, or its events are lost."""
    first_us: int = LONG_AGO_US
    """When the earliest event happened. Before that, there may have been no traffic."""
    lateness: Lateness | None = None
    """What `arrived_by_edge` came from, unless events do not land behind the watermark."""
    dated_on_arrival: bool = False
    """The ledger counts these events when they come, not when they were bought."""

    @property
    def delay_us(self) -> int:
        """The median, from an event to its report."""
        return self.lag_us + int(np.interp(0.5, self.arrived_by_edge, EDGES_US))

    @property
    def straggles(self) -> bool:
        """Many events land behind the watermark."""
        return bool(self.arrived_by_edge[0] < _MOSTLY_ON_TIME)

    def share_within(self, delay_us: int) -> float:
        age_us = delay_us - self.lag_us
        return float(np.interp(age_us, EDGES_US, self.arrived_by_edge, left=0.0))

    def overdue_for(self, hours: float) -> "Delivery":
        """With what other signs say of how long the feed has been held up."""
        return replace(self, overdue_hours=max(self.overdue_hours, hours))

    def given(self, level: Level) -> "Delivery":
        """Judged again, knowing how much was expected."""
        if self.lateness is None:
            return self
        return replace(self, arrived_by_edge=self.lateness.arrived_by_edge(level))

    def reported_shares(self, start_us: Floats, end_us: Floats) -> Floats:
        """How much of each stretch of time has been reported."""
        length_us = end_us - start_us
        passed_us = np.clip(self.watermark_us, start_us, end_us)
        sure_us = np.clip(self.complete_through_us, start_us, passed_us)
        # Ages count from the end of a quarter hour, as the watermark's own do.
        age_us = self.watermark_us - (sure_us + passed_us + QUARTER_HOUR_US) / 2
        arrived = np.interp(age_us, EDGES_US, self.arrived_by_edge)
        reported_us = sure_us - start_us + (passed_us - sure_us) * arrived
        return np.asarray(reported_us / length_us)
