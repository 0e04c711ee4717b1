"""One kind of event, pooled over the shard, and its watermark.

The watermark moves to the newest event, or to where the feed's usual lag says that it must be by
now. But it moves only over time for which about the usual number of events has come. That one rule
covers batches, steady delays, stalls, thinned feeds, backlogs and stray events.
"""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats, Ints, Reals
from autobid.core.base.instants import (
    DAY_US,
    HOUR_US,
    LONG_AGO_US,
    NEVER_US,
    QUARTER_HOUR_US,
)
from autobid.core.base.resharding import from_first, per_campaign
from autobid.core.base.stored import stored
from autobid.core.events.totals import sum_by_row
from autobid.core.feed.delay_shapes import BINS, LONGEST_DELAY_US
from autobid.core.feed.delivery import Delivery
from autobid.core.feed.event_rates import (
    EventRates,
    capped_weights,
    event_weights,
    rate_memory,
)
from autobid.core.feed.lateness import Lateness
from autobid.core.feed.shortfall import SILENT, SURPRISE, THINNED, Shortfall
from autobid.core.feed.timeline import QuarterHours, quarter_of

_FIRST_EVENTS = 2  # one may be a stray
# Silence this long before the first event may be a quiet night.
_NIGHT_US = 12 * HOUR_US
# A small fleet takes several ticks to show that it has thinned.
_LOOK_BACK_US = 2 * HOUR_US
_MIN_THINNING_CAMPAIGNS = 4  # a drop among fewer may be their own
# After this long, less traffic is taken to be the market's doing.
_MAX_THINNED_US = 8 * HOUR_US
_MAX_CUT_OFF_US = 2 * DAY_US  # while many busy campaigns get nothing at all
_MOST_CHANCE_EVENTS = 30  # a silence that lacks more than this is never the market's
_BUSY_EVENTS = 3  # expected in a tick, so that none is a chance of 5%
_CUT_OFF_SHARE = 0.25  # of the busy campaigns
_LEVEL_PRIOR_EVENTS = 30
_HIGHEST_LEVEL = 1.5  # or the end of a burst would look like a stall


@dataclass(frozen=True)
class Arrivals:
    """The events of one kind that a tick brought, and what the campaigns were exposed to."""

    rows: Ints
    """Each event's campaign, or -1 if that is not known."""
    served_us: Ints
    counts: Reals
    exposure: Reals
    """By campaign: traffic times bid, since the last tick."""
    sure_share: Reals
    """How much of their usual events that is sure to bring, though their bids have moved."""


@dataclass(frozen=True)
class Interval:
    """Since the last tick."""

    last_us: int
    now_us: int
    complete_through_us: int
    """As the caller vouches, or long ago."""
    pipe_open: bool
    """Nothing says that events are held up, so silence may be believed."""


@dataclass(frozen=True)
class Flow:
    """Events against their usual number, for a stretch that has just been reported."""

    first_quarter: int
    observed_by_quarter: Floats
    expected_by_quarter: Floats
    observed: Reals
    """By campaign, on any scale."""
    expected: Reals


@dataclass
class Stream:
    rates: EventRates = stored("rates", factory=EventRates, reshard=per_campaign)
    lateness: Lateness = stored("lateness", factory=Lateness, reshard=from_first)
    arrived: QuarterHours = stored("arrived", factory=QuarterHours, reshard=from_first)
    usual: QuarterHours = stored("usual", factory=QuarterHours, reshard=from_first)
    sure: QuarterHours = stored("sure", factory=QuarterHours, reshard=from_first)
    watched_from_us: int = stored("watched_from_us", NEVER_US, reshard=from_first)
    watermark_us: int = stored("watermark_us", LONG_AGO_US, reshard=from_first)
    moved_at_us: int = stored("moved_at_us", LONG_AGO_US, reshard=from_first)
    """The tick at which it last moved."""
    heard_at_us: int = stored("heard_at_us", LONG_AGO_US, reshard=from_first)
    """The tick that last brought events from beyond it."""
    batch_gap_us: int = stored("batch_gap_us", 0, reshard=from_first)
    """How long it usually is from one such tick to the next."""
    first_us: int = stored("first_us", NEVER_US, reshard=from_first)
    newest_us: int = stored("newest_us", LONG_AGO_US, reshard=from_first)
    rows_seen: int = stored("rows_seen", 0, reshard=from_first)
    evidence: float = stored("evidence", 0.0, reshard=from_first)
    recent_observed: float = stored("recent_observed", 0.0, reshard=from_first)
    recent_expected: float = stored("recent_expected", 0.0, reshard=from_first)
    overdue_since_us: int = stored("overdue_since_us", NEVER_US, reshard=from_first)
    gap_start_us: int = stored("gap_start_us", LONG_AGO_US, reshard=from_first)
    gap_end_us: int = stored("gap_end_us", LONG_AGO_US, reshard=from_first)
    """The last stretch that was written off."""
    judged_from_us: int = stored("judged_from_us", LONG_AGO_US, reshard=from_first)
    """What came before has been settled, and is no shortfall any more."""

    @property
    def is_known(self) -> bool:
        return self.rows_seen >= _FIRST_EVENTS

    @property
    def is_overdue(self) -> bool:
        return self.overdue_since_us < NEVER_US

    def take(
        self, arrivals: Arrivals, interval: Interval, may_thin: bool
    ) -> tuple[Delivery, Flow | None]:
        """Count a tick's events, and move the watermark as far as they allow."""
        now_us = interval.now_us
        if self.watched_from_us == NEVER_US:
            self.watched_from_us = self.watermark_us = interval.last_us
            self.moved_at_us = self.heard_at_us = interval.last_us
        self.rates.unheard += arrivals.exposure
        old_us = self.watermark_us
        old_gap_us = self.gap_end_us
        if not (self.rows_seen or len(arrivals.rows)):
            self.watermark_us = max(old_us, interval.complete_through_us)
            return self._delivery(interval, has_new_gap=False), None

        was_known = self.is_known
        was_overdue = self.is_overdue
        expected = self.rates.expected(arrivals.exposure)
        weights = event_weights(expected, now_us - interval.last_us)
        usual = expected * weights
        self.usual.spread(interval.last_us, now_us, float(usual.sum()))
        sure = usual * arrivals.sure_share
        self.sure.spread(interval.last_us, now_us, float(sure.sum()))
        leading, stragglers = self._count(arrivals, weights, interval)

        if self.is_known:
            busy = np.count_nonzero(sure) >= _MIN_THINNING_CAMPAIGNS
            faults = (SILENT, THINNED) if may_thin and busy else (SILENT,)
            self._move(interval, faults, _is_cut_off(leading, sure))
        if self.is_known and not was_known and interval.complete_through_us <= old_us:
            self._excuse_first_night(old_us, may_thin)
        self.watermark_us = max(self.watermark_us, interval.complete_through_us)

        flow = None
        if self.watermark_us > old_us:
            self._learn(old_us, now_us, leading, stragglers, was_overdue)
            flow = self._flow(old_us, leading * weights, usual)
        elif leading.any():
            # These events will not be learned from, so neither may what bought them.
            self.rates.forget_unheard()
        return self._delivery(interval, self.gap_end_us != old_gap_us), flow

    def _count(
        self, arrivals: Arrivals, weights: Reals, interval: Interval
    ) -> tuple[Reals, Floats]:
        """Returns each campaign's events beyond the watermark, and the others by age."""
        size = len(weights)
        oldest_us = max(self.watched_from_us, interval.now_us - LONGEST_DELAY_US)
        at = np.flatnonzero(arrivals.served_us >= oldest_us)
        if not at.size:
            return np.zeros(size, np.float32), np.zeros(BINS)
        served_us = arrivals.served_us[at]
        # The row after the last stands for the campaigns that are not known.
        rows = arrivals.rows[at] % (size + 1)
        counts = arrivals.counts[at]
        leads = served_us >= self.watermark_us
        totals = sum_by_row(rows, counts, size + 1)
        span_us = int(served_us.max() - served_us.min())
        by_row = capped_weights(np.append(weights, 1), totals, span_us)
        counted = counts * by_row.take(rows)

        self.rows_seen += at.size
        self.first_us = min(self.first_us, int(served_us.min()))
        self.newest_us = max(self.newest_us, int(served_us.max()))
        self._note_arrived(served_us, counted, interval)
        stragglers = np.zeros(BINS)
        if not leads.all():
            late = np.flatnonzero(~leads & ~self.in_gap(served_us))
            ages_us = self.watermark_us - served_us[late]
            stragglers = self.lateness.note_stragglers(ages_us, counted[late])
            totals = sum_by_row(rows, counts * leads, size + 1)
        if leads.any() and interval.pipe_open:
            lags_us = interval.last_us - served_us - 1
            elapsed_us = interval.now_us - self.heard_at_us
            self.lateness.note_lags(lags_us, counted * leads, elapsed_us)
            longest_us = 2 * max(self.batch_gap_us, HOUR_US)
            self.batch_gap_us = min(elapsed_us, longest_us)
            self.heard_at_us = interval.now_us
        return totals[:size], stragglers

    def _note_arrived(
        self, served_us: Ints, counted: Reals, interval: Interval
    ) -> None:
        """A row may sum all of a long interval, whichever moment of it it is dated at."""
        if interval.now_us - interval.last_us < 2 * QUARTER_HOUR_US:
            self.arrived.add(served_us, counted)
            return
        inside = served_us > interval.last_us
        self.arrived.add(served_us, counted * ~inside)
        end_us = max(self.newest_us, interval.now_us - self.lateness.lag_us())
        self.arrived.spread(interval.last_us, end_us, float(counted.sum(where=inside)))

    def in_gap(self, served_us: Ints) -> np.ndarray:
        return (served_us > self.gap_start_us) & (served_us <= self.gap_end_us)

    def _move(
        self, interval: Interval, faults: tuple[float, ...], is_cut_off: bool
    ) -> None:
        now_us = interval.now_us
        if not interval.pipe_open:
            return
        due_us = self._due_us(now_us)
        wanted_us = max(due_us, self.newest_us)
        if wanted_us <= max(self.watermark_us, interval.complete_through_us):
            self.overdue_since_us = NEVER_US
            return
        shortfall = self._shortfall(wanted_us, now_us, faults)
        # Once events are overdue, it takes better odds to believe that they are all in.
        limit = SURPRISE / 2 if self.is_overdue else SURPRISE
        odds = shortfall.odds()
        if odds <= limit:
            self._follow_level(wanted_us, now_us, is_usual=odds <= 0)
        elif self.is_overdue and shortfall.has_resumed():
            self._write_off(self.watermark_us, wanted_us)
        elif self._is_the_market(shortfall, now_us, is_cut_off):
            self.judged_from_us = wanted_us
            self.recent_observed = self.recent_expected = 0.0
            self._follow_level(wanted_us, now_us, is_usual=True)
        else:
            self.overdue_since_us = min(self.overdue_since_us, interval.last_us)
            if self.newest_us < due_us - QUARTER_HOUR_US:
                self._follow_backlog(now_us, faults, limit)
            return
        self.overdue_since_us = NEVER_US
        self.watermark_us = wanted_us

    def _due_us(self, now_us: int) -> int:
        """How far the feed should have reported. Between two batches, no further than it has."""
        lag_us = self.lateness.lag_us()
        waited_us = now_us - self.heard_at_us
        if lag_us and 0 < waited_us < min(self.batch_gap_us, 2 * lag_us):
            return self.watermark_us
        return now_us - lag_us

    def _follow_backlog(
        self, now_us: int, faults: tuple[float, ...], limit: float
    ) -> None:
        """A backlog that drains in order is whole as far as it has come."""
        if self.newest_us <= self.watermark_us:
            return
        if self._shortfall(self.newest_us, now_us, faults).odds() <= limit:
            self.watermark_us = self.newest_us

    def _shortfall(
        self, until_us: int, now_us: int, faults: tuple[float, ...]
    ) -> Shortfall:
        from_us = max(self.watermark_us - _LOOK_BACK_US, self.judged_from_us)
        observed, sure = self._window(self.sure, from_us, until_us, now_us)
        level = (self.recent_observed + _LEVEL_PRIOR_EVENTS) / (
            self.recent_expected + _LEVEL_PRIOR_EVENTS
        )
        expected = sure * min(level, _HIGHEST_LEVEL)
        return Shortfall(observed, expected, self.evidence + 1, faults)

    def _window(
        self, foretold: QuarterHours, from_us: int, until_us: int, now_us: int
    ) -> tuple[Floats, Floats]:
        """What came and what was foretold, by quarter hour. The last may be cut short."""
        last = quarter_of(until_us)
        first = quarter_of(max(from_us, until_us - LONGEST_DELAY_US) + 1)
        first = min(first, last)
        expected = foretold.between(first, last)
        start_us = last * QUARTER_HOUR_US
        expected[-1] *= (until_us - start_us) / min(now_us - start_us, QUARTER_HOUR_US)
        return self.arrived.between(first, last), expected

    def _follow_level(self, until_us: int, now_us: int, is_usual: bool) -> None:
        """Keep up with recent flow over the usual, so that only a sudden drop stands out."""
        if not is_usual:
            return
        observed, usual = self._window(self.usual, self.watermark_us, until_us, now_us)
        foreseen = float(observed.sum(where=usual > 0))
        self.recent_observed = self.recent_observed / 2 + foreseen
        self.recent_expected = self.recent_expected / 2 + float(usual.sum())

    def _is_the_market(
        self, shortfall: Shortfall, now_us: int, is_cut_off: bool
    ) -> bool:
        lasted_us = now_us - self.overdue_since_us
        if self.newest_us > self.watermark_us + QUARTER_HOUR_US:
            return lasted_us > (_MAX_CUT_OFF_US if is_cut_off else _MAX_THINNED_US)
        by_chance = shortfall.expected.sum() < _MOST_CHANCE_EVENTS
        return bool(by_chance and lasted_us > _MAX_CUT_OFF_US)

    def _write_off(self, start_us: int, end_us: int) -> None:
        self.gap_start_us = start_us
        self.gap_end_us = self.judged_from_us = end_us

    def _excuse_first_night(self, old_us: int, follows_traffic: bool) -> None:
        """Silence before the very first events may be the hour's doing, not the bids'."""
        silent_us = self.first_us - old_us
        heard_us = self.watermark_us - self.first_us
        if follows_traffic and silent_us > max(heard_us, QUARTER_HOUR_US):
            self._write_off(max(old_us, self.first_us - _NIGHT_US), self.watermark_us)

    def _learn(
        self,
        old_us: int,
        now_us: int,
        leading: Reals,
        stragglers: Floats,
        was_overdue: bool,
    ) -> None:
        elapsed_us = now_us - self.moved_at_us
        self.moved_at_us = now_us
        self.lateness.fade(elapsed_us)
        # On average, the stragglers were there for half of the wait.
        waiting = np.maximum(self.arrived.by_age(old_us) - stragglers / 2, 0)
        self.lateness.note_wait(waiting, self.watermark_us - old_us)
        if was_overdue or self.is_overdue:
            self.rates.forget_unheard()
            return
        self.rates.learn(leading, elapsed_us)
        observed, _ = self._window(self.usual, old_us, self.watermark_us, now_us)
        self.evidence = rate_memory(elapsed_us) * self.evidence + float(observed.sum())

    def _flow(self, old_us: int, observed: Reals, expected: Reals) -> Flow | None:
        """For the whole quarter hours that the watermark has passed."""
        first = max(old_us, self.watermark_us - LONGEST_DELAY_US) // QUARTER_HOUR_US
        last = self.watermark_us // QUARTER_HOUR_US - 1
        if last < first:
            return None
        usual = self.usual.between(first, last)
        arrived = self.arrived.between(first, last) * (usual > 0)
        return Flow(first, arrived, usual, observed, expected)

    def _delivery(self, interval: Interval, has_new_gap: bool) -> Delivery:
        now_us = interval.now_us
        is_vouched = interval.complete_through_us > LONG_AGO_US
        lag_us = self.lateness.lag_us(0.5)
        if is_vouched and not self.is_known:
            lag_us = now_us - self.watermark_us
        return Delivery(
            known=self.is_known or is_vouched,
            watermark_us=self.watermark_us,
            complete_through_us=interval.complete_through_us,
            arrived_by_edge=self.lateness.arrived_by_edge(),
            lag_us=lag_us,
            ahead=self.newest_us > self.watermark_us,
            overdue_hours=max(now_us - self.overdue_since_us, 0) / HOUR_US,
            gap_us=(self.gap_start_us, self.gap_end_us) if has_new_gap else None,
            first_us=self.first_us,
            lateness=self.lateness if self.lateness.gained.any() else None,
        )


def _is_cut_off(events: Reals, expected: Reals) -> bool:
    busy = expected > _BUSY_EVENTS
    silent = np.count_nonzero(busy & (events == 0))
    return bool(silent > _CUT_OFF_SHARE * np.count_nonzero(busy))
