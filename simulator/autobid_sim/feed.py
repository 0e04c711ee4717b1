"""The event feed: sales become events, and some come late, twice, or only after a stall."""

from collections import defaultdict

import numpy as np

from autobid.core.base.arrays import Floats, Ints, Keys
from autobid.core.base.instants import QUARTER_HOUR_US
from autobid.core.base.money import MICROS
from autobid.core.events.batch import Events, EventType
from autobid_sim.scenarios import START_US, TICKS, Setup
from autobid_sim.venue import Sales

_DELAY_TICKS = (1, 1, 2, 2, 4, 6, 12, 36)  # two hours on average
# Odd, so serial numbers stay distinct, and spread like hashes.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Feed:
    def __init__(
        self, setup: Setup, keys: Keys, pctr_bias: Floats, rng: np.random.Generator
    ) -> None:
        self._setup = setup
        self._keys = keys
        self._pctr_bias = pctr_bias
        self._rng = rng
        stall_start = int(rng.integers(2 * 96, TICKS - 2 * 96))
        self._stall = range(stall_start, stall_start + 4 * setup.scenario.stall_hours)
        self._waiting: defaultdict[int, list[Events]] = defaultdict(list)
        self._sent = 0
        self._impression_rng = rng.spawn(1)[0]
        self._sends_impressions = setup.scenario.impressions or setup.billing == "cpm"

    def charges(self, sales: Sales) -> tuple[Ints, Ints]:
        """The campaign and the cost in micros of everything billed."""
        if self._setup.billing == "cpm":
            shown = np.flatnonzero(sales.impressions)
            return shown, _micros((sales.click_chances * sales.price)[shown])
        return sales.click_campaign, _micros(sales.click_price)

    def deliver(self, tick: int, sales: Sales) -> list[Events]:
        """Send this tick's sales, and return what arrives by its end."""
        shown = (
            np.flatnonzero(sales.impressions)
            if self._sends_impressions
            else np.zeros(0, np.int64)
        )
        # Clicks have a stream of their own, so their fate does not depend on whether impressions
        # are sent.
        luck = np.concatenate(
            [
                self._impression_rng.random(len(shown)),
                self._rng.random(len(sales.click_price)),
            ]
        )
        events = self._events(tick, sales, shown, luck)
        scenario = self._setup.scenario
        if scenario.late_share or scenario.repeated_share:
            delay = _DELAY_TICKS[self._rng.integers(len(_DELAY_TICKS))]
            self._waiting[tick + delay].append(
                events.take(luck < scenario.late_share + scenario.repeated_share)
            )
            events = events.take(luck >= scenario.late_share)
        arriving = [*self._waiting.pop(tick, []), events]
        if tick in self._stall:
            self._waiting[tick + 1] += arriving
            return []
        return arriving

    def _events(self, tick: int, sales: Sales, shown: Ints, luck: Floats) -> Events:
        """A summed impression event for each campaign that was shown, then one for each click."""
        billing = self._setup.billing
        clicks = len(sales.click_campaign)
        count = sales.impressions[shown]
        cost = np.zeros(len(luck), np.int64)
        cost[slice(len(shown)) if billing == "cpm" else slice(len(shown), None)] = (
            self.charges(sales)[1]
        )
        action = EventType.CONVERSION if billing == "cpa" else EventType.CLICK
        serial = np.arange(self._sent + 1, self._sent + 1 + len(luck), dtype=np.uint64)
        self._sent += len(luck)
        pctr = np.minimum(
            sales.click_chances[shown] * self._pctr_bias[shown] / count, 1.0
        )
        into_tick_us = (luck * 2.0**52).astype(np.int64) % (QUARTER_HOUR_US - 1) + 1
        return Events.build(
            key=serial * _SCRAMBLE,
            campaign=self._keys[np.concatenate([shown, sales.click_campaign])],
            time_us=START_US + tick * QUARTER_HOUR_US + into_tick_us,
            type=np.repeat(
                np.array([EventType.IMPRESSION, action], np.uint8), [len(shown), clicks]
            ),
            count=np.concatenate([count, np.ones(clicks, np.int64)]),
            cost_micros=cost,
            pctr=np.concatenate([pctr, np.full(clicks, np.nan)]),
            price_micros=np.concatenate(
                [_micros(sales.price[shown]), np.zeros(clicks, np.int64)]
            ),
        )


def _micros(money: Floats) -> Ints:
    return np.rint(money * MICROS).astype(np.int64)
