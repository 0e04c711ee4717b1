"""The fleet breaker. When most campaigns move at once, an input is probably broken."""

from dataclasses import dataclass, replace

import numpy as np

from autobid.core.base.arrays import TINY, Bools, Ints, Reals
from autobid.core.base.columns import Columns, column, estimate
from autobid.core.base.instants import HOUR_US, LONG_AGO_US
from autobid.core.base.resharding import Share, per_campaign
from autobid.core.base.stored import stored
from autobid.core.events.totals import EventTotals

_MIN_CAMPAIGNS = 50  # fewer can jump together by chance
_CALM_US = 2 * HOUR_US  # after a start, rollover, edit or handover, a jump is expected
_CLICK_RATE_RATIO = 2.0
_BID_RATIO = 1.2
_CLICK_RATE_MEMORY_IMPRESSIONS = 500.0
# A change that lasts longer than this is taken to be real, and bids follow it by ordinary steps.
_MAX_CLICK_RATE_HOLD_US = 24 * HOUR_US
_MAX_BID_HOLD_US = 4 * HOUR_US


@dataclass
class Usual(Columns):
    """What the breaker compares each campaign with."""

    click_rate: Reals = estimate(0.0, stored="click_rate")
    impressions: Reals = estimate(0.0, stored="impressions")
    on_target: Bools = column(False, stored="on_target")
    """The bid was near the wanted one before the breaker tripped."""
    settled: Bools = column(False, stored="settled")
    """As the strategy last advised."""
    disturbed_us: Ints = column(LONG_AGO_US, stored="disturbed_us")


@dataclass
class Trip:
    since_us: int = stored("since_us", LONG_AGO_US)
    accepted: bool = stored("accepted", False)
    """An operator or time has let this change through."""

    @property
    def has_jumped(self) -> bool:
        return self.since_us > LONG_AGO_US

    @property
    def is_open(self) -> bool:
        return self.has_jumped and not self.accepted

    def update(self, now_us: int, jumped: bool, max_hold_us: int) -> None:
        if not jumped:
            self.since_us = LONG_AGO_US
            self.accepted = False
            return
        if not self.has_jumped:
            self.since_us = now_us
        self.accepted |= now_us - self.since_us >= max_hold_us


def _any_open(trips: list[Trip], _: Share) -> Trip:
    return replace(max(trips, key=lambda trip: trip.is_open))


@dataclass
class Breaker:
    usual: Usual = stored("usual", factory=Usual, reshard=per_campaign)
    click_rates: Trip = stored("click_rates", factory=Trip, reshard=_any_open)
    bids: Trip = stored("bids", factory=Trip, reshard=_any_open)

    @property
    def is_open(self) -> bool:
        return self.click_rates.is_open or self.bids.is_open

    def release(self) -> None:
        for trip in (self.click_rates, self.bids):
            trip.accepted = trip.has_jumped

    def disturb(self, rows: Ints | Bools, now_us: int) -> None:
        """These campaigns have a reason of their own to jump."""
        self.usual.disturbed_us[rows] = now_us

    def calm(self, now_us: int) -> Bools:
        return self.usual.disturbed_us <= now_us - _CALM_US

    def check_click_rates(self, now_us: int, seen: EventTotals, serving: Bools) -> bool:
        """Whether most predicted click rates have jumped, so that nothing should be learned."""
        usual = self.usual
        watched = usual.settled & serving & self.calm(now_us)
        shown = seen.expected_clicks > 0
        judged = watched & shown & (usual.impressions > 0)
        usual_clicks = usual.click_rate * seen.impressions
        # A tick with few impressions, as in a stall, neither trips nor closes the breaker.
        jumped = self.click_rates.has_jumped
        enough_shown = np.count_nonzero(judged) >= _MIN_CAMPAIGNS // 2
        if enough_shown and np.count_nonzero(watched) >= _MIN_CAMPAIGNS:
            jumped = _most_jumped(
                seen.expected_clicks, usual_clicks, _CLICK_RATE_RATIO, judged
            )
        self.click_rates.update(now_us, jumped, _MAX_CLICK_RATE_HOLD_US)
        if self.click_rates.is_open:
            return True
        remembered = np.minimum(usual.impressions, _CLICK_RATE_MEMORY_IMPRESSIONS)
        usual.impressions = remembered + seen.impressions * shown
        surplus = shown * (seen.expected_clicks - usual_clicks)
        usual.click_rate += surplus / (usual.impressions + TINY)
        return False

    def check_bids(
        self, now_us: int, wanted_micros: Reals, last_micros: Reals, ordinary: Bools
    ) -> None:
        """Open if most of the `ordinary` campaigns want to jump."""
        usual = self.usual
        judged = ordinary & usual.settled & usual.on_target & self.calm(now_us)
        jumped = False
        if np.count_nonzero(judged) >= _MIN_CAMPAIGNS:
            jumped = _most_jumped(wanted_micros, last_micros, _BID_RATIO, judged)
        self.bids.update(now_us, jumped, _MAX_BID_HOLD_US)
        if not self.bids.is_open:
            change_micros = np.abs(wanted_micros - last_micros)
            usual.on_target = change_micros < (_BID_RATIO - 1) * last_micros

    def note_settled(self, settled: Bools) -> None:
        self.usual.settled = settled


def _most_jumped(now: Reals, before: Reals, ratio: float, judged: Bools) -> bool:
    up = np.count_nonzero((now > ratio * before) & judged)
    down = np.count_nonzero((now * ratio < before) & judged)
    return bool(2 * max(up, down) > np.count_nonzero(judged))
