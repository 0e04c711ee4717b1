"""Bids that cannot wait for a tick: stops, and what a switch orders."""

import numpy as np

from autobid.core.base.arrays import Ints
from autobid.core.base.instants import NEVER_US, QUARTER_HOUR_US
from autobid.core.booking import ready_to_count
from autobid.core.budgets.charges import charges_of
from autobid.core.budgets.unbooked import UnbookedSpend
from autobid.core.events.batch import Events
from autobid.core.state import State


class UrgentStops:
    """Reads the inbox between two ticks, each charge once, without booking anything."""

    def __init__(self, state: State, tick_us: int) -> None:
        self._state = state
        self._tick_us = tick_us
        self._batches_read = 0
        self._later_read = 0
        self._ahead = Events()
        self.unbooked = UnbookedSpend(state.budgets)

    def change_bids(self, through_us: int | None, everyone: bool) -> Ints:
        """Change the bids that must change now, and return their rows."""
        state = self._state
        bids = state.bids
        charged = self._add_charges(through_us)
        rows = np.arange(len(bids)) if everyone else np.unique(charged)
        # Only a tick starts a campaign again: it alone knows the schedule and the next bid.
        rows = rows[bids.bid_micros[rows] > 0]
        budget_rows = state.budget_rows[rows]
        budget_stops = self.unbooked.stops(budget_rows, self._tick_us, state.policy)
        stops = state.roster.with_own_stops(rows, budget_stops)
        bid_micros, reason = state.overrule(
            rows, bids.bid_micros[rows], bids.reason[rows], stops
        )
        return bids.record_between_ticks(rows, bid_micros, reason)

    def _add_charges(self, through_us: int | None) -> Ints:
        """Count those whose time has come, and return their campaigns."""
        state = self._state
        events = Events.concat([self._ahead, *self._unread_charges(through_us)])
        ahead = events.time_us > (NEVER_US if through_us is None else through_us)
        self._ahead = events.take(ahead)
        events = ready_to_count(state, events.take(~ahead))
        rows = state.roster.index.rows(events.campaign)
        at = np.flatnonzero(rows >= 0)
        rows = rows[at]
        charges = charges_of(events, at, state.roster.terms.budget[rows])
        self.unbooked.add(charges, state.budget_rows[rows])
        return rows

    def _unread_charges(self, through_us: int | None) -> list[Events]:
        inbox = self._state.inbox
        # Events that came before the last tick but are dated after it count once they are due.
        # A caller that gives no time is taken to be no further on than the next tick.
        due_us = self._tick_us + QUARTER_HOUR_US if through_us is None else through_us
        first = self._later_read
        self._later_read = max(first, inbox.count_later(due_us))
        batches = inbox.arrived[self._batches_read :]
        self._batches_read = len(inbox.arrived)
        if self._later_read > first:
            batches.append(inbox.later.take(slice(first, self._later_read)))
        return [batch.take(batch.is_for_ledger) for batch in batches]
