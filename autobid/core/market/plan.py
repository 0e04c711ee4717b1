"""How much of each campaign's traffic has passed and how much is left.

Amounts of traffic are in units of 30 ordinary days, the span that a spend curve describes.
"""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Floats, Ints, Reals
from autobid.core.base.instants import DAY_US, HOUR_US, QUARTER_HOUR_US, WEEK_US
from autobid.core.base.zones import to_local
from autobid.core.budgets.periods import Current
from autobid.core.campaigns.roster import Roster, coded
from autobid.core.campaigns.schedule import parse_schedule
from autobid.core.market.traffic import Traffic

_QUARTERS = WEEK_US // QUARTER_HOUR_US
_WEEK = 7 / 30
_MONDAY_US = -3 * DAY_US  # 1970 began on a Thursday
_LEAST_TRAFFIC = 1e-9
# What a market with no traffic table starts from: a gentle rhythm, lowest at four in the morning.
_USUAL_WEEK = np.tile(
    np.interp(
        np.arange(24),
        [0, 2, 4, 6, 8, 10, 21, 24],
        [0.7, 0.47, 0.4, 0.5, 0.78, 1.2, 1.2, 0.7],
    ),
    7,
)


@dataclass(frozen=True)
class Progress:
    past: Reals
    """Since the last tick."""
    done: Reals
    left: Reals
    left_today: Reals
    on_schedule: Bools
    share_done: Floats
    """Of the period. In full precision, because users see it as planned spend."""


class Plan:
    """Derived from the tables. Campaigns with the same market, schedule and zone form a group."""

    def __init__(self, traffic: Traffic, roster: Roster, current: Current) -> None:
        schedule, self.zones = coded(roster.labels["schedule"]), roster.zone
        sizes = [
            max(len(names), 1)
            for names in (roster.market.names, schedule.names, self.zones.names)
        ]
        groups, self._group = np.unique(
            np.ravel_multi_index(
                (roster.market.code, schedule.code, roster.zone.code), sizes
            ),
            return_inverse=True,
        )
        self._market, schedule_code, self._zone = np.unravel_index(groups, sizes)
        self._each = np.arange(len(groups))
        hours = [
            parse_schedule(text) if text else np.ones(_QUARTERS, np.bool_)
            for text in schedule.names
        ]
        self._open = np.array(hours, np.bool_).reshape(-1, _QUARTERS)[schedule_code]
        self._traffic, self._markets, self._current = (
            traffic,
            roster.market.names,
            current,
        )
        self._reshape()

    def _reshape(self) -> None:
        self._shapes, self._learning = self._traffic.shapes(self._markets)
        # UTC is only the default zone, and says nothing of when people sleep.
        is_local = np.array([name != "UTC" for name in self.zones.names], np.bool_)[
            self._zone
        ]
        start = np.where(
            (self._learning[self._market] & is_local)[:, None], _USUAL_WEEK, 1.0
        )
        quarters = np.repeat(self._shapes[self._market] * start, 4, axis=1) * self._open
        # A campaign's curve already reflects its schedule, so its open hours make up a whole week.
        self._quarters = quarters * (
            _WEEK / np.maximum(quarters.sum(axis=1, keepdims=True), 1e-300)
        )
        self._before = np.cumsum(self._quarters, axis=1) - self._quarters
        self._excess: Floats | None = None
        if not self._traffic.seasons.is_empty():
            self._first_day, factors = self._traffic.factors(self._markets)
            weekday = (np.arange(factors.shape[1]) + self._first_day + 3) % 7
            self._excess = factors[self._market] - 1
            extra = (
                self._excess
                * self._quarters.reshape(-1, 7, _QUARTERS // 7).sum(axis=2)[:, weekday]
            )
            self._extra_before = np.cumsum(extra, axis=1) - extra
        self._at_start = self._position(self._group, self._current.local_start_us)
        self._at_end = self._position(self._group, self._current.local_end_us)

    def move(self, rows: Ints) -> None:
        """Follow these campaigns into their new periods."""
        self._at_start[rows] = self._position(
            self._group[rows], self._current.local_start_us[rows]
        )
        self._at_end[rows] = self._position(
            self._group[rows], self._current.local_end_us[rows]
        )

    def progress(self, last_us: int, now_us: int) -> Progress:
        last_local_us, local_us = self._local_us(last_us), self._local_us(now_us)
        # Measured on one offset, so that a clock change neither skips nor repeats an hour.
        moments = (
            last_local_us,
            last_local_us + (now_us - last_us),
            local_us,
            (local_us // DAY_US + 1) * DAY_US,
        )
        before, after, position, midnight = self._position(
            self._each, np.array(moments)
        )
        past, today = after - before, midnight - position
        is_open = self._open[
            self._each, (local_us - _MONDAY_US) % WEEK_US // QUARTER_HOUR_US
        ]
        now = np.clip(position.take(self._group), self._at_start, self._at_end)
        done, left = (
            now - self._at_start,
            np.maximum(self._at_end - now, _LEAST_TRAFFIC),
        )
        return Progress(
            past=np.maximum(past, 0).astype(np.float32).take(self._group),
            done=done.astype(np.float32),
            left=left.astype(np.float32),
            left_today=np.maximum(today, _LEAST_TRAFFIC)
            .astype(np.float32)
            .take(self._group),
            on_schedule=is_open.take(self._group),
            share_done=done / (done + left),
        )

    def learn(
        self, last_us: int, now_us: int, observed: Reals, expected: Reals
    ) -> None:
        """Take each campaign's events since the last tick, and how many the present shape foretold."""
        if not self._learning.any() or now_us - last_us > HOUR_US:
            return
        learned, groups = self._traffic.learned, len(self._each)
        cell = (
            self._market,
            (self._local_us((last_us + now_us) // 2) - _MONDAY_US) % WEEK_US // HOUR_US,
        )
        np.add.at(learned.observed, cell, np.bincount(self._group, observed, groups))
        np.add.at(
            learned.expected,
            cell,
            np.bincount(self._group, expected, groups) / self._shapes[cell],
        )

    def relearn(self, now_us: int) -> None:
        if self._learning.any() and self._traffic.learned.relearn(now_us):
            self._reshape()

    def _local_us(self, at_us: int) -> Ints:
        names = self.zones.names
        return to_local(np.full(len(names), at_us), np.arange(len(names)), names)[
            self._zone
        ]

    def _position(self, group: Ints, local_us: Ints) -> Floats:
        """All traffic from 1970 up to each local time."""
        position = self._ordinary_position(group, local_us)
        if self._excess is None:
            return position
        day = np.clip(
            local_us // DAY_US - self._first_day, 0, self._excess.shape[1] - 1
        )
        midnight_us = (day + self._first_day) * DAY_US
        reached = self._ordinary_position(
            group, np.clip(local_us, midnight_us, midnight_us + DAY_US)
        )
        that_day = reached - self._ordinary_position(group, midnight_us)
        seasonal: Floats = (
            self._extra_before[group, day] + self._excess[group, day] * that_day
        )
        return position + seasonal

    def _ordinary_position(self, group: Ints, local_us: Ints) -> Floats:
        quarter, into_us = np.divmod(local_us - _MONDAY_US, QUARTER_HOUR_US)
        weeks, slot = np.divmod(quarter, _QUARTERS)
        cell = group * _QUARTERS + slot
        position: Floats = (
            weeks * _WEEK
            + self._before.take(cell)
            + self._quarters.take(cell) * (into_us / QUARTER_HOUR_US)
        )
        return position
