"""How late one kind of event comes, learned from the events themselves.

The *watermark* is the time up to which the feed has reported. An event is late in two ways:

- The watermark itself lags, as under a steady delay or in batches.
- The event lands behind the watermark, as conversions do. A chain ladder learns by how much the
  events of each age still grow, which needs no event to have been waited for to the end.
"""

import math
from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats, Ints, Reals
from autobid.core.base.instants import DAY_US
from autobid.core.base.stored import stored
from autobid.core.feed import delay_shapes
from autobid.core.feed.delay_shapes import BINS, EDGES_US, WIDTHS_US, bins_of

_LAG_MEMORY_US = 2 * DAY_US  # short, so that a feed that turns late is soon accepted
_GROWTH_MEMORY_US = 14 * DAY_US
_USUAL_LAG_QUANTILE = 0.9  # a rare backlog must not set the patience
_PRIOR_EVENTS = 30.0  # in each bin, before its own growth outweighs the shapes'
# No shape is exactly right, so each bin counts for this many late events at most.
_MOST_TELLING_EVENTS = 300.0
_TELLING_BINS = 8  # the oldest ages seen say the most about those still older
_FIRST_BIN_WEIGHT = 0.05
_SEEN_AT_ALL_WEIGHT = 1.5
# Unseen ages may well grow this many times as fast as the last few bins that were seen.
_TAIL_DOUBT = 4.0
_RECENT_BINS = 4
_RUSH_EDGE = 5  # an hour. Only delays that begin with a rush are expected to pause
_GUESS_VARIANCE = 1.0  # a level as vague as this is no reason to expect more


@dataclass(frozen=True)
class Level:
    """What has come of what was expected. Early on, that says the most about the rest."""

    expected_by_age: Floats
    came: float
    variance: float
    """Of the log of the expectation."""
    may_pause: bool
    """Real conversions come in a rush, then hardly at all, and then go on for weeks."""

    def share_for(self, variance: float) -> float:
        """The share of a misfit that falls on another estimate, of this variance."""
        return variance / (variance + self.variance)

    def log_likelihood(self) -> Floats:
        """For each shape."""
        due = delay_shapes.ARRIVED_BY_BIN @ self.expected_by_age
        misfit: Floats = np.log(self.came / due)
        return -(misfit**2) / (2 * self.variance)


def _zeros() -> Floats:
    return np.zeros(BINS)


@dataclass
class Lateness:
    on_time: float = stored("on_time", 0.0)
    """Events ahead of the watermark that came with the first tick after them."""
    lagged: Floats = stored("lagged", factory=_zeros)
    """The others ahead of it, by how long before the tick before they had happened."""
    gained: Floats = stored("gained", factory=_zeros)
    """Events that landed behind the watermark, by their age then."""
    waited: Floats = stored("waited", factory=_zeros)
    """The events that had already come, times the share of each bin that they aged through."""

    def fade(self, elapsed_us: int) -> None:
        keep = math.exp(-elapsed_us / _GROWTH_MEMORY_US)
        self.gained = keep * self.gained
        self.waited = keep * self.waited

    def note_lags(self, lags_us: Ints, weights: Reals, elapsed_us: int) -> None:
        """Take events ahead of the watermark. `elapsed_us` is since the last such."""
        keep = math.exp(-elapsed_us / _LAG_MEMORY_US)
        late = lags_us >= 0
        self.on_time = keep * self.on_time + float(weights.sum(where=~late))
        by_bin = np.bincount(bins_of(lags_us[late]), weights[late], BINS)
        self.lagged = keep * self.lagged + by_bin.astype(np.float64)

    def note_stragglers(self, ages_us: Ints, weights: Reals) -> Floats:
        """Take events behind the watermark. Returns them by bin."""
        by_bin = np.bincount(bins_of(ages_us), weights, BINS)
        self.gained = self.gained + by_bin
        return by_bin.astype(np.float64)

    def note_wait(self, arrived_by_age: Floats, moved_us: int) -> None:
        self.waited = self.waited + arrived_by_age * moved_us / WIDTHS_US

    def lag_us(self, quantile: float = _USUAL_LAG_QUANTILE) -> int:
        """How far the watermark may trail before the feed is overdue."""
        totals = self.on_time + np.append(0, np.cumsum(self.lagged))
        edge = np.searchsorted(totals, quantile * totals[-1])
        return int(EDGES_US[edge])

    def arrived_by_edge(self, level: Level | None = None) -> Floats:
        """The share of events that has arrived at each age behind the watermark."""
        if level is None and not self.gained.any():
            return np.ones(BINS + 1)
        prior = self._growth_of_shapes(level)
        growth = (self.gained + _PRIOR_EVENTS * prior) / (self.waited + _PRIOR_EVENTS)
        if level is not None:
            self._fit_unseen_ages(growth, level)
        return _arrived(growth)

    @property
    def _oldest_bin(self) -> int:
        return int(np.flatnonzero(self.waited + self.gained).max(initial=0))

    def _fit_unseen_ages(self, growth: Floats, level: Level) -> None:
        """No shape need hold beyond the ages seen, so the level moves the growth there."""
        unseen = self._oldest_bin + 1
        if unseen == BINS:
            return
        arrived = _arrived(growth)
        due = (arrived[:-1] + arrived[1:]) / 2 @ level.expected_by_age
        shortfall = math.log(due / level.came)
        tail = growth[unseen:].sum()
        recent = growth[max(unseen - _RECENT_BINS, 0) : unseen].mean()
        doubt = _TAIL_DOUBT * recent * (BINS - unseen)
        if shortfall < 0:
            cut = shortfall * level.share_for(doubt**2 + (tail / 2) ** 2)
            growth[unseen:] *= max(1 + cut / tail, 0)
        elif level.may_pause and level.variance < _GUESS_VARIANCE:
            rush = arrived[min(_RUSH_EDGE, unseen)] / arrived[unseen]
            added = shortfall * level.share_for((doubt * rush) ** 2)
            growth[unseen:] += added / (BINS - unseen)

    def _growth_of_shapes(self, level: Level | None) -> Floats:
        """The growth in each bin, by the shapes that fit what has been seen."""
        oldest = self._oldest_bin
        weight = 1 / (1 + self.gained / _MOST_TELLING_EVENTS)
        weight *= np.exp(-np.maximum(oldest - np.arange(BINS), 0) / _TELLING_BINS)
        # The first bin also holds the events that the watermark has only just overtaken.
        weight[0] *= _FIRST_BIN_WEIGHT
        fit = delay_shapes.LOG_GROWTH @ (weight * self.gained)
        fit -= delay_shapes.GROWTH @ (weight * self.waited)
        if level is None:
            # That any event has come speaks against the shapes by which hardly one should have.
            fit += _SEEN_AT_ALL_WEIGHT * np.log(delay_shapes.ARRIVED[:, oldest + 1])
        else:
            fit += level.log_likelihood()
        growth: Floats = delay_shapes.chances_given(fit) @ delay_shapes.GROWTH
        return growth


def _arrived(growth: Floats) -> Floats:
    still_to_come = np.cumsum(growth[::-1])[::-1]
    return np.asarray(np.exp(-np.append(still_to_come, 0)))
