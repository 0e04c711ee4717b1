"""Whether a budget's spend from before autobid started is known."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import HOUR_US, LONG_AGO_US, NEVER_US
from autobid.core.base.resharding import highest, per_campaign
from autobid.core.base.stored import stored
from autobid.core.budgets.budgets import Budgets

# A few late events among the first say nothing of the spend since their time. So the feed starts
# at most this long before all but this share of them.
_STRAGGLER_SHARE = 0.01
_STRAGGLER_REACH_US = 6 * HOUR_US


@dataclass
class LostCharges(Columns):
    through_us: Ints = column(LONG_AGO_US, stored="through_us")
    """Before the campaign was known, charges up to this time may have been turned away."""


@dataclass
class OpeningSpend:
    known_from_us: int = stored("known_from_us", NEVER_US, reshard=highest)
    """The first event or tick: spend before it is unknown unless a balance states it."""
    has_events: bool = stored("has_events", False, reshard=highest)
    lost: LostCharges = stored("lost", factory=LostCharges, reshard=per_campaign)

    def note_tick(self, now_us: int, event_times_us: Ints) -> None:
        if event_times_us.size and not self.has_events:
            self.has_events = True
            feed_start_us = _feed_start_us(event_times_us)
            self.known_from_us = min(self.known_from_us, feed_start_us)
        self.known_from_us = min(self.known_from_us, now_us)

    def note_new_campaigns(self, rows: Ints, lost_through_us: int) -> None:
        self.lost.through_us[rows] = lost_through_us

    def is_missing(self, budgets: Budgets, budget_rows: Ints) -> Bools:
        """The campaigns whose period holds spend that neither events nor a balance told of."""
        start_us = budgets.current.start_us.take(budget_rows)
        unstated = budgets.ledger.spend.as_of_us.take(budget_rows) == LONG_AGO_US
        unheard = (start_us < self.known_from_us) | (start_us <= self.lost.through_us)
        missing: Bools = unstated & unheard
        return missing


def _feed_start_us(first_times_us: Ints) -> int:
    bulk_from_us = int(np.quantile(first_times_us, _STRAGGLER_SHARE, method="lower"))
    return max(int(first_times_us.min()), bulk_from_us - _STRAGGLER_REACH_US)
