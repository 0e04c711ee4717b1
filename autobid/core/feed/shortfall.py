"""Whether so few events have come, for a stretch of time, that some must be missing."""

import math
from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats

SURPRISE = 6.0
"""Minus the log of a chance of 1 in 400."""

SILENT = 0.03
"""The share of its events that a silent feed still lets through: a stray one ends no silence."""
THINNED = 0.5
"""The same where half of the partitions stall."""

# A backlog that has not followed within an hour is not waited for.
_RESUMED_QUARTERS = 4
_RESUMED_ODDS = -4.0


@dataclass(frozen=True)
class Shortfall:
    """By quarter hour, up to the time that is in question."""

    observed: Floats
    expected: Floats
    evidence: float
    """How many events the expectation rests on."""
    faults: tuple[float, ...]
    """`SILENT`, `THINNED` or both."""

    def odds(self) -> float:
        """The log odds that a fault began at the likeliest moment, against none."""
        return max(float(self._odds_since(fault).max()) for fault in self.faults)

    def has_resumed(self) -> bool:
        """Whether the latest events have come as usual for a while, whatever came before."""
        odds = np.max([self._odds_since(fault) for fault in self.faults], axis=0)
        flowing = np.cumsum(self.observed[::-1] > 0)
        long_enough = np.flatnonzero(flowing >= _RESUMED_QUARTERS)
        return bool(long_enough.size and odds[long_enough[0] :].min() < _RESUMED_ODDS)

    def _odds_since(self, share_left: float) -> Floats:
        """For the last quarter hour, the last two, and so on."""
        observed = np.cumsum(self.observed[::-1])
        expected = np.cumsum(self.expected[::-1])
        # The usual rate is only an estimate, so a long silence also casts doubt on it.
        missing = np.maximum(expected - observed, 0)
        doubted = missing - self.evidence * np.log1p(missing / self.evidence)
        odds = (1 - share_left) * (expected - doubted) + math.log(share_left) * observed
        return np.asarray(odds)
