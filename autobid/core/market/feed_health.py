"""Whether the event feed can be believed. Missing events look like underspend, but so does a quiet hour."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from autobid.core.base.arrays import Bools, Reals
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import DAY_US, HOUR_US, LONG_AGO_US


class FeedStatus(IntEnum):
    FLOWING = 0
    """Events came, so what did not come did not happen."""
    QUIET = 1
    """Nothing came, which chance explains. Evidence waits for the next event."""
    LONG_QUIET = 2
    """As `QUIET`, but for days. The feed may be dead, so no bid rises."""
    THINNED = 3
    """Far less comes than did, as when some partitions stall."""
    STALLED = 4
    NEVER_SPOKE = 5


_SURPRISE = 6.0  # minus the log of a chance of 1 in 400
_BURSTINESS = 0.1  # the relative variance of a busy campaign's events from tick to tick
_MIN_FLOWING_CAMPAIGNS = 4
_MEMORY_US = 2 * DAY_US
_WARM_UP_US = HOUR_US
_MAX_THINNED_US = (
    8 * HOUR_US
)  # after this, less traffic is taken to be the market's doing
_MAX_CUT_OFF_US = (
    2 * DAY_US
)  # the same, while many campaigns that were busy get nothing at all
_MAX_QUIET_US = 3 * DAY_US
_MAX_LAG_US = HOUR_US


@dataclass(frozen=True)
class Arrivals:
    """What the feed brought for one tick."""

    events: Reals
    bid_micros: Reals
    """In force for the whole time since the last tick, or 0."""
    traffic: Reals
    newest_us: int | None
    """The time of the newest event of any campaign, or None if none came."""
    heartbeat: bool


@dataclass(frozen=True)
class Flow:
    """Events against their usual number, scaled so that each campaign's variance is about its mean."""

    observed: Reals
    expected: Reals


@dataclass
class Rates(Columns):
    events: Reals = column(0.0, np.float32, stored="events")
    exposure: Reals = column(0.0, np.float32, stored="exposure")
    """Traffic times bid, with which a campaign's events should scale."""
    bid_micros: Reals = column(0.0, np.float32, stored="bid_micros")
    unheard: Reals = column(0.0, np.float32, stored="unheard")
    """Exposure since the feed last spoke."""


@dataclass
class FeedHealth:
    rates: Rates = field(default_factory=Rates)
    verdict: FeedStatus = FeedStatus.NEVER_SPOKE
    first_heard_us: int = LONG_AGO_US
    last_heard_us: int = LONG_AGO_US
    recent_gaps_us: tuple[int, int] = (0, 0)
    usual_lag_us: int = 0
    complete_through_us: int = LONG_AGO_US
    heartbeat: bool = False
    """The last delivery held one."""
    history: float = 0.0
    """How much evidence the rates rest on."""
    recent_observed: float = 0.0
    recent_expected: float = 0.0
    thinning: float = 0.0
    """A cumulative sum of the log odds that half of the events are missing."""
    thinned_since_us: int = LONG_AGO_US

    def judge(
        self,
        now_us: int,
        arrivals: Arrivals,
        complete_through_us: int | None,
        blind: bool,
    ) -> Flow | None:
        """Set `verdict`. Returns the flow if it is fit to learn the traffic shape from."""
        self.rates.unheard += arrivals.bid_micros * arrivals.traffic
        vouched = complete_through_us is not None
        if complete_through_us is not None:
            lag_us = now_us - complete_through_us
            blind |= lag_us > _MAX_LAG_US or (
                lag_us > 0 and complete_through_us <= self.complete_through_us
            )
            self.complete_through_us = complete_through_us
        if blind:
            self.verdict = FeedStatus.STALLED
            return None
        if vouched:
            return self._hear(now_us, now_us, arrivals, vouched)
        if arrivals.newest_us is None:
            if self.verdict < FeedStatus.STALLED:
                self._judge_silence(now_us)
            return None
        draining = now_us - arrivals.newest_us > self.usual_lag_us + _MAX_LAG_US
        if self.verdict == FeedStatus.STALLED and draining:
            self.usual_lag_us += (
                _MAX_LAG_US // 16
            )  # a feed that stays this late is accepted in the end
            return None
        return self._hear(now_us, arrivals.newest_us, arrivals, vouched)

    def _judge_silence(self, now_us: int) -> None:
        silent_us, usual_us = now_us - self.last_heard_us, min(self.recent_gaps_us)
        missing = float(self._flow(self.rates.unheard).expected.sum()) * self._level()
        # The chance of this silence, given that the usual rate is itself only an estimate.
        surprise = (
            self.history * math.log1p(missing / self.history) if self.history else 0.0
        )
        missed_heartbeats = self.heartbeat and silent_us > max(
            2 * usual_us, HOUR_US // 2
        )
        if missed_heartbeats or (surprise > _SURPRISE and silent_us >= usual_us):
            self.verdict = FeedStatus.STALLED
        elif self.verdict != FeedStatus.THINNED:
            self.verdict = (
                FeedStatus.LONG_QUIET if silent_us > _MAX_QUIET_US else FeedStatus.QUIET
            )

    def _hear(
        self, now_us: int, newest_us: int, arrivals: Arrivals, vouched: bool
    ) -> Flow | None:
        gap_us = now_us - self.last_heard_us
        if self.last_heard_us == LONG_AGO_US:
            self.first_heard_us, gap_us = now_us, 0
        recovering = self.verdict == FeedStatus.STALLED
        flow = self._flow(arrivals.events)
        # Where a bid has just moved, a drop in events may be our own doing.
        steady = (
            np.abs(arrivals.bid_micros - self.rates.bid_micros)
            < 0.1 * arrivals.bid_micros
        )
        self.rates.bid_micros = arrivals.bid_micros
        thinned = not (vouched or recovering) and self._is_thinned(now_us, flow, steady)
        # A backlog arrives as a flood, which says nothing about the usual rate.
        flooded = recovering or (self.verdict == FeedStatus.THINNED and not thinned)
        if not (thinned or flooded):
            keep = math.exp(-gap_us / _MEMORY_US)
            self.rates.events = keep * self.rates.events + arrivals.events * (
                self.rates.unheard > 0
            )
            self.rates.exposure = keep * self.rates.exposure + self.rates.unheard
            self.history = keep * self.history + float(flow.observed.sum())
            self.usual_lag_us = now_us - newest_us
        self.rates.unheard.fill(0.0)
        self.verdict = FeedStatus.THINNED if thinned else FeedStatus.FLOWING
        self.last_heard_us, self.recent_gaps_us = (
            now_us,
            (self.recent_gaps_us[1], gap_us),
        )
        self.heartbeat = arrivals.heartbeat
        return None if flooded or now_us - self.first_heard_us < _WARM_UP_US else flow

    def _flow(self, events: Reals) -> Flow:
        rates = self.rates
        expected = rates.events * (rates.unheard / (rates.exposure + 1e-20))
        weight = (rates.unheard > 0) / (1 + _BURSTINESS * expected)
        return Flow(np.minimum(events * weight, 3 / _BURSTINESS), expected * weight)

    def _level(self) -> float:
        """Recent flow over the usual, so that only a sudden drop stands out."""
        return (self.recent_observed + 30) / (self.recent_expected + 30)

    def _is_thinned(self, now_us: int, flow: Flow, steady: Bools) -> bool:
        counted = steady & (flow.expected > 0)
        observed, expected = (
            float((flow.observed * counted).sum()),
            float((flow.expected * counted).sum()),
        )
        judged = (
            np.count_nonzero(counted) >= _MIN_FLOWING_CAMPAIGNS
            and now_us - self.first_heard_us >= _WARM_UP_US
        )
        odds = self._level() * expected / 2 - observed * math.log(2)
        self.thinning = (
            min(max(self.thinning + odds, 0.0), 2 * _SURPRISE) if judged else 0.0
        )
        if self.verdict != FeedStatus.THINNED:
            self.thinned_since_us = now_us
        elif now_us - self.thinned_since_us > _MAX_THINNED_US and not self._is_cut_off(
            now_us, flow
        ):
            self.thinning, self.recent_observed, self.recent_expected = (
                0.0,
                observed,
                expected,
            )
        if self.thinning == 0 and self.verdict != FeedStatus.THINNED:
            self.recent_observed = self.recent_observed / 2 + min(
                observed, 1.25 * self._level() * expected + 5
            )
            self.recent_expected = self.recent_expected / 2 + expected
        return self.thinning > (0 if self.verdict == FeedStatus.THINNED else _SURPRISE)

    def _is_cut_off(self, now_us: int, flow: Flow) -> bool:
        busy = flow.expected > 3
        silent = np.count_nonzero(busy & (flow.observed == 0))
        return bool(
            now_us - self.thinned_since_us < _MAX_CUT_OFF_US
            and 4 * silent > np.count_nonzero(busy)
        )
