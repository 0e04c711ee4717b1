"""Bids that cannot wait for a tick: stops, and what a switch orders."""

import numpy as np

from autobid.core.base.arrays import Bools, Codes, Ints
from autobid.core.base.instants import DAY_US, NEVER_US, QUARTER_HOUR_US
from autobid.core.base.reasons import Reason
from autobid.core.budgets.ledger import Charges, add_micros, charges_in
from autobid.core.decision import overrule
from autobid.core.events.batch import Events
from autobid.core.state import State


class Watch:
    """Adds up the charges that arrive between ticks, each once, without booking them."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._batches_read = self._held_read = 0
        self._ahead = Charges()
        self.period_micros = np.zeros(len(state.bids), np.int64)
        self._today_micros = np.zeros(len(state.bids), np.int64)
        self._tomorrow_micros = np.zeros(len(state.bids), np.int64)
        self._next_period_micros = np.zeros(len(state.bids), np.int64)

    def urgent_rows(self, through_us: int | None, everyone: bool) -> Ints:
        """Change the bids that must change now, and return their rows."""
        state, bids = self._state, self._state.bids
        if state.tick_us is None:
            return np.zeros(0, np.int64)
        charged = self._add_arrivals(through_us)
        rows: Ints = np.arange(len(bids)) if everyone else np.unique(charged)
        # Only a tick starts a campaign again: it alone knows the schedule and the next bid.
        rows = rows[bids.bid_micros[rows] > 0]
        stops = state.accounts.stops(
            rows, state.tick_us, self.period_micros[rows], self._today_micros[rows]
        )
        stops = np.where(stops == 0, self._stops_after_rollover(rows), stops)
        bid_micros, reason = overrule(
            state, rows, bids.bid_micros[rows], bids.reason[rows], stops
        )
        changed: Bools = bid_micros != bids.bid_micros[rows]
        rows = rows[changed]
        bids.bid_micros[rows], bids.reason[rows] = bid_micros[changed], reason[changed]
        return rows

    def _stops_after_rollover(self, rows: Ints) -> Codes:
        """A day or period can begin between two ticks, and be spent before the second."""
        accounts, stops = self._state.accounts, np.zeros(len(rows), np.uint8)
        capped = (
            self._tomorrow_micros[rows] >= accounts.roster.terms.daily_cap_micros[rows]
        )
        stops[capped] = Reason.DAILY_CAP_REACHED
        if (at := np.flatnonzero(self._next_period_micros[rows])).size:
            rolled, periods = rows[at], accounts.periods
            _, budget_micros, carries = periods.locate(
                rolled,
                periods.current.rolls_us[rolled],
                accounts.roster,
                self._state.policy.prorate,
            )
            left_micros = accounts.budget_micros(rolled) - accounts.spent_micros(rolled)
            budget_micros = budget_micros + carries * np.maximum(
                left_micros - self.period_micros[rolled], 0
            )
            stops[at[self._next_period_micros[rolled] >= budget_micros]] = (
                Reason.BUDGET_SPENT
            )
        return stops

    def _held_through(self, through_us: int | None) -> Events:
        """Events that came before the last tick but are dated after it, once their time has come."""
        state = self._state
        assert state.tick_us is not None
        until_us = state.tick_us + QUARTER_HOUR_US if through_us is None else through_us
        first = self._held_read
        self._held_read = max(
            first,
            int(np.searchsorted(state.inbox.later.time_us, until_us, side="right")),
        )
        return state.inbox.later.take(slice(first, self._held_read))

    def _add_arrivals(self, through_us: int | None) -> Ints:
        accounts, arrived = self._state.accounts, self._state.inbox.arrived
        batches = [self._held_through(through_us), *arrived[self._batches_read :]]
        charges = Charges.concat(
            [self._ahead, *(charges_in(batch) for batch in batches if len(batch))]
        )
        self._batches_read = len(arrived)
        ahead = charges.time_us > (NEVER_US if through_us is None else through_us)
        rows = accounts.roster.index.rows(charges.campaign)
        self._ahead = charges.take(ahead)
        counted = ~ahead & (rows >= 0)
        charges, rows = charges.take(counted), rows[counted]
        current, at_us = accounts.periods.current, charges.counts_at_us
        in_period = (at_us >= current.start_us[rows]) & (at_us < current.rolls_us[rows])
        in_period &= charges.time_us > accounts.ledger.totals.as_of_us[rows]
        today = (at_us >= current.day_start_us[rows]) & (
            at_us < current.day_end_us[rows]
        )
        add_micros(self.period_micros, rows, charges.amount_micros * in_period)
        add_micros(self._today_micros, rows, charges.amount_micros * today)
        for totals, from_us in (
            (self._tomorrow_micros, current.day_end_us[rows]),
            (self._next_period_micros, current.rolls_us[rows]),
        ):
            if (after := (at_us >= from_us) & (at_us < from_us + DAY_US)).any():
                add_micros(totals, rows, charges.amount_micros * after)
        return rows
