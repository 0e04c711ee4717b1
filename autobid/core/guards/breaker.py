"""The fleet breaker. When most campaigns move at once, an input is probably broken."""

from dataclasses import dataclass, field

import numpy as np

from autobid.core.base.arrays import Bools, Reals
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import HOUR_US, LONG_AGO_US
from autobid.core.events.totals import Seen

MIN_CAMPAIGNS = 50
CALM_US = 2 * HOUR_US
"""For this long after a start, rollover, edit or handover, a campaign may jump without counting."""

_CLICK_RATE_RATIO = 2.0
_BID_RATIO = 1.2
_CLICK_RATE_MEMORY = 500.0  # impressions
# A change that lasts longer than this is taken to be real, and bids follow it by ordinary steps.
_MAX_CLICK_RATE_HOLD_US = 24 * HOUR_US
_MAX_BID_HOLD_US = 4 * HOUR_US


@dataclass
class Usual(Columns):
    click_rate: Reals = column(0.0, np.float32, stored="click_rate")
    impressions: Reals = column(0.0, np.float32, stored="impressions")
    on_target: Bools = column(False, stored="on_target")
    """The bid was near the wanted one before the breaker tripped."""


@dataclass
class Trip:
    since_us: int = LONG_AGO_US
    accepted: bool = False
    """An operator or time has let this change through."""

    def holds(self, now_us: int, jumped: bool, max_hold_us: int) -> bool:
        if not jumped:
            self.since_us, self.accepted = LONG_AGO_US, False
        elif self.since_us == LONG_AGO_US:
            self.since_us = now_us
        self.accepted |= jumped and now_us - self.since_us >= max_hold_us
        return self.is_open

    @property
    def is_open(self) -> bool:
        return self.since_us > LONG_AGO_US and not self.accepted


@dataclass
class Breaker:
    usual: Usual = field(default_factory=Usual)
    click_rates: Trip = field(default_factory=Trip)
    bids: Trip = field(default_factory=Trip)

    @property
    def is_open(self) -> bool:
        return self.click_rates.is_open or self.bids.is_open

    def release(self) -> None:
        for trip in (self.click_rates, self.bids):
            trip.accepted = trip.since_us > LONG_AGO_US

    def check_click_rates(self, now_us: int, seen: Seen, settled: Bools) -> bool:
        """Whether most campaigns' predicted click rates have jumped, so that nothing should be learned."""
        usual, shown = self.usual, seen.expected_clicks > 0
        judged = settled & shown & (usual.impressions > 0)
        expected = usual.click_rate * seen.impressions
        # A tick with few impressions, such as one of a stall, neither trips nor closes the breaker.
        if (
            np.count_nonzero(judged) >= MIN_CAMPAIGNS // 2
            and np.count_nonzero(settled) >= MIN_CAMPAIGNS
        ):
            jumped = _most_jumped(
                seen.expected_clicks, expected, _CLICK_RATE_RATIO, judged
            )
        else:
            jumped = self.click_rates.since_us > LONG_AGO_US
        if self.click_rates.holds(now_us, jumped, _MAX_CLICK_RATE_HOLD_US):
            return True
        usual.impressions = (
            np.minimum(usual.impressions, _CLICK_RATE_MEMORY) + seen.impressions * shown
        )
        usual.click_rate += (
            shown * (seen.expected_clicks - expected) / (usual.impressions + 1e-12)
        )
        return False

    def check_bids(
        self, now_us: int, wanted_micros: Reals, last_micros: Reals, settled: Bools
    ) -> None:
        judged = settled & self.usual.on_target
        jumped = np.count_nonzero(judged) >= MIN_CAMPAIGNS and _most_jumped(
            wanted_micros, last_micros, _BID_RATIO, judged
        )
        if not self.bids.holds(now_us, bool(jumped), _MAX_BID_HOLD_US):
            self.usual.on_target = (
                np.abs(wanted_micros - last_micros) < (_BID_RATIO - 1) * last_micros
            )


def _most_jumped(now: Reals, before: Reals, ratio: float, judged: Bools) -> bool:
    up, down = (
        np.count_nonzero((now > ratio * before) & judged),
        np.count_nonzero((now * ratio < before) & judged),
    )
    return bool(2 * max(up, down) > np.count_nonzero(judged))
