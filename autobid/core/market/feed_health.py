"""Whether the event feed can be believed.

Missing events look like underspend, but so does a quiet hour.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from autobid.core.base.arrays import Bools, Reals
from autobid.core.base.columns import Columns, estimate
from autobid.core.base.instants import DAY_US, HOUR_US, LONG_AGO_US
from autobid.core.base.resharding import from_first, per_campaign
from autobid.core.base.stored import stored

_SURPRISE = 6.0  # minus the log of a chance of 1 in 400
_BURSTINESS = 0.1  # the relative variance of a busy campaign's events from tick to tick
_MOST_WEIGHT = 3 / _BURSTINESS  # so that one campaign's flood cannot hide a stall
_LEAST_EXPOSURE = 1e-20  # it is divided by
_MIN_FLOWING_CAMPAIGNS = 4  # a drop among fewer may be their own
_STEADY_BID_SHARE = 0.1  # after a larger move, a drop in events may be our own doing
_MEMORY_US = 2 * DAY_US
_WARM_UP_US = HOUR_US
_MAX_THINNED_US = 8 * HOUR_US  # after this, less traffic is the market's doing
_MAX_CUT_OFF_US = 2 * DAY_US  # the same, while many busy campaigns get nothing at all
_BUSY_EVENTS = 3  # expected in a tick, so that none is a chance of 5%
_CUT_OFF_SHARE = 0.25  # of the busy campaigns
_MAX_QUIET_US = 3 * DAY_US
_MAX_LAG_US = HOUR_US
_LAG_ALLOWED_PER_TICK_US = _MAX_LAG_US // 16  # a feed that stays late is accepted
_MISSED_HEARTBEATS = 2
_MIN_HEARTBEAT_GAP_US = HOUR_US // 2
_LEVEL_PRIOR_EVENTS = 30
# The recent level rises only this fast, or the end of a burst would look like a stall.
_LEVEL_RISE_RATIO = 1.25
_LEVEL_RISE_EVENTS = 5


class FeedStatus(IntEnum):
    """Checkpoints store the numbers. Their order means nothing."""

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

    @property
    def allows_raises(self) -> bool:
        return self in (FeedStatus.FLOWING, FeedStatus.QUIET)

    @property
    def is_quiet(self) -> bool:
        return self in (FeedStatus.QUIET, FeedStatus.LONG_QUIET)

    @property
    def hides_spend(self) -> bool:
        return self in (FeedStatus.THINNED, FeedStatus.STALLED)

    @property
    def is_blind(self) -> bool:
        """What happens now will be reported in a flood, if at all."""
        return self.hides_spend or self == FeedStatus.NEVER_SPOKE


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
    """Events against their usual number, scaled so that each variance is about its mean."""

    observed: Reals
    expected: Reals


@dataclass
class EventRates(Columns):
    events: Reals = estimate(0.0, stored="events")
    exposure: Reals = estimate(0.0, stored="exposure")
    """Traffic times bid, with which a campaign's events should scale."""
    bid_micros: Reals = estimate(0.0, stored="bid_micros")
    unheard: Reals = estimate(0.0, stored="unheard")
    """Exposure since the feed last spoke."""

    def flow(self, events: Reals) -> Flow:
        expected = self.events * (self.unheard / (self.exposure + _LEAST_EXPOSURE))
        weight = (self.unheard > 0) / (1 + _BURSTINESS * expected)
        return Flow(np.minimum(events * weight, _MOST_WEIGHT), expected * weight)

    def learn(self, events: Reals, keep: float) -> None:
        self.events = keep * self.events + events * (self.unheard > 0)
        self.exposure = keep * self.exposure + self.unheard


@dataclass
class Thinning:
    """Watches for a sudden drop in the pooled events."""

    recent_observed: float = stored("recent_observed", 0.0)
    recent_expected: float = stored("recent_expected", 0.0)
    log_odds: float = stored("log_odds", 0.0)
    """A cumulative sum of the log odds that half of the events are missing."""
    since_us: int = stored("since_us", LONG_AGO_US)

    @property
    def level(self) -> float:
        """Recent flow over the usual, so that only a sudden drop stands out."""
        observed = self.recent_observed + _LEVEL_PRIOR_EVENTS
        return observed / (self.recent_expected + _LEVEL_PRIOR_EVENTS)

    def judge(
        self, now_us: int, flow: Flow, steady: Bools, warm: bool, was_thinned: bool
    ) -> bool:
        counted = steady & (flow.expected > 0)
        observed = float((flow.observed * counted).sum())
        expected = float((flow.expected * counted).sum())
        if warm and np.count_nonzero(counted) >= _MIN_FLOWING_CAMPAIGNS:
            odds = self.level * expected / 2 - observed * math.log(2)
            self.log_odds = min(max(self.log_odds + odds, 0.0), 2 * _SURPRISE)
        else:
            self.log_odds = 0.0
        if not was_thinned:
            self.since_us = now_us
            if self.log_odds == 0:
                self._follow(observed, expected)
            return self.log_odds > _SURPRISE
        if self._is_the_market(now_us, flow):
            self.log_odds = 0.0
            self.recent_observed = observed
            self.recent_expected = expected
        return self.log_odds > 0

    def _follow(self, observed: float, expected: float) -> None:
        most = _LEVEL_RISE_RATIO * self.level * expected + _LEVEL_RISE_EVENTS
        self.recent_observed = self.recent_observed / 2 + min(observed, most)
        self.recent_expected = self.recent_expected / 2 + expected

    def _is_the_market(self, now_us: int, flow: Flow) -> bool:
        lasted_us = now_us - self.since_us
        busy = flow.expected > _BUSY_EVENTS
        silent = np.count_nonzero(busy & (flow.observed == 0))
        cut_off = silent > _CUT_OFF_SHARE * np.count_nonzero(busy)
        if cut_off and lasted_us < _MAX_CUT_OFF_US:
            return False
        return lasted_us > _MAX_THINNED_US


@dataclass
class FeedHealth:
    rates: EventRates = stored("rates", factory=EventRates, reshard=per_campaign)
    thinning: Thinning = stored("thinning", factory=Thinning, reshard=from_first)
    status: FeedStatus = stored("status", FeedStatus.NEVER_SPOKE, reshard=from_first)
    first_heard_us: int = stored("first_heard_us", LONG_AGO_US, reshard=from_first)
    last_heard_us: int = stored("last_heard_us", LONG_AGO_US, reshard=from_first)
    recent_gaps_us: tuple[int, int] = stored(
        "recent_gaps_us", (0, 0), reshard=from_first
    )
    usual_lag_us: int = stored("usual_lag_us", 0, reshard=from_first)
    complete_through_us: int = stored(
        "complete_through_us", LONG_AGO_US, reshard=from_first
    )
    heartbeat: bool = stored("heartbeat", False, reshard=from_first)
    """The last delivery held one."""
    evidence: float = stored("evidence", 0.0, reshard=from_first)
    """How many events the rates rest on."""

    def judge(
        self,
        now_us: int,
        arrivals: Arrivals,
        complete_through_us: int | None,
        blind: bool,
    ) -> Flow | None:
        """Set `status`. Returns the flow if it is fit to learn the traffic shape from."""
        self.rates.unheard += arrivals.bid_micros * arrivals.traffic
        if complete_through_us is not None:
            blind |= self._is_behind(now_us, complete_through_us)
            self.complete_through_us = complete_through_us
        if blind:
            self.status = FeedStatus.STALLED
            return None
        if complete_through_us is not None:
            return self._hear(now_us, now_us, arrivals, vouched=True)
        if arrivals.newest_us is None:
            self._judge_silence(now_us)
            return None
        draining = now_us - arrivals.newest_us > self.usual_lag_us + _MAX_LAG_US
        if self.status == FeedStatus.STALLED and draining:
            self.usual_lag_us += _LAG_ALLOWED_PER_TICK_US
            return None
        return self._hear(now_us, arrivals.newest_us, arrivals, vouched=False)

    def _is_behind(self, now_us: int, complete_through_us: int) -> bool:
        lag_us = now_us - complete_through_us
        stands_still = complete_through_us <= self.complete_through_us
        return lag_us > _MAX_LAG_US or (lag_us > 0 and stands_still)

    def _judge_silence(self, now_us: int) -> None:
        if self.status in (FeedStatus.STALLED, FeedStatus.NEVER_SPOKE):
            return
        silent_us = now_us - self.last_heard_us
        usual_gap_us = min(self.recent_gaps_us)
        patience_us = max(_MISSED_HEARTBEATS * usual_gap_us, _MIN_HEARTBEAT_GAP_US)
        missed_heartbeats = self.heartbeat and silent_us > patience_us
        beyond_chance = self._surprise() > _SURPRISE and silent_us >= usual_gap_us
        if missed_heartbeats or beyond_chance:
            self.status = FeedStatus.STALLED
        elif self.status != FeedStatus.THINNED:
            is_long = silent_us > _MAX_QUIET_US
            self.status = FeedStatus.LONG_QUIET if is_long else FeedStatus.QUIET

    def _surprise(self) -> float:
        """Minus the log chance of this silence, given that the usual rate is an estimate."""
        if not self.evidence:
            return 0.0
        expected = self.rates.flow(self.rates.unheard).expected
        missing = float(expected.sum()) * self.thinning.level
        return self.evidence * math.log1p(missing / self.evidence)

    def _hear(
        self, now_us: int, newest_us: int, arrivals: Arrivals, vouched: bool
    ) -> Flow | None:
        if self.last_heard_us == LONG_AGO_US:
            self.first_heard_us = self.last_heard_us = now_us
        gap_us = now_us - self.last_heard_us
        warm = now_us - self.first_heard_us >= _WARM_UP_US
        was_stalled = self.status == FeedStatus.STALLED
        was_thinned = self.status == FeedStatus.THINNED
        flow = self.rates.flow(arrivals.events)
        bid_change = np.abs(arrivals.bid_micros - self.rates.bid_micros)
        steady = bid_change < _STEADY_BID_SHARE * arrivals.bid_micros
        thinned = False
        if not (vouched or was_stalled):
            thinned = self.thinning.judge(now_us, flow, steady, warm, was_thinned)
        # A backlog arrives as a flood, which says nothing about the usual rate.
        flooded = was_stalled or (was_thinned and not thinned)
        if not (thinned or flooded):
            keep = math.exp(-gap_us / _MEMORY_US)
            self.rates.learn(arrivals.events, keep)
            self.evidence = keep * self.evidence + float(flow.observed.sum())
            self.usual_lag_us = now_us - newest_us
        self.rates.bid_micros = arrivals.bid_micros
        self.rates.unheard.fill(0.0)
        self.status = FeedStatus.THINNED if thinned else FeedStatus.FLOWING
        self.last_heard_us = now_us
        self.recent_gaps_us = (self.recent_gaps_us[1], gap_us)
        self.heartbeat = arrivals.heartbeat
        return flow if warm and not flooded else None
