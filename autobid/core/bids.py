"""Each campaign's latest decision."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.alerts import Alert
from autobid.core.base.arrays import Bools, Codes, Ints, Masks, Reals
from autobid.core.base.columns import Columns, column
from autobid.core.base.reasons import NOT_RUNNING, OUT_OF_MONEY, Reason, is_among
from autobid.core.guards.chain import EarlierBids
from autobid.core.guards.limits import GuardedBids


@dataclass(frozen=True)
class Decisions:
    """A tick's result, with one row for every campaign."""

    bid_micros: Ints
    changed: Bools
    reason: Codes
    spent_micros: Ints
    live: Bools
    """False in shadow, where the bid must not be published."""
    was_live: Bools
    """At the tick before."""
    alerts: list[Alert]

    @property
    def running(self) -> Bools:
        """Started, and not ended, paused or deleted."""
        return ~is_among(self.reason, NOT_RUNNING)


@dataclass
class Bids(Columns):
    bid_micros: Ints = column(0, stored="bid_micros")
    """The latest decision, a stop between ticks included."""
    reason: Codes = column(Reason.NOT_STARTED, np.uint8, stored="reason")
    guards: Masks = column(0, np.uint64, stored="guards")
    wanted_micros: Reals = column(0.0, stored="wanted_micros")
    ticked_micros: Ints = column(0, stored="ticked_micros")
    """The last tick's decision. Learning uses it, so as not to depend on when stops came."""
    last_micros: Ints = column(0, stored="last_micros")
    """The latest bid above zero, from which the next step is measured."""
    ran_out: Bools = column(False, stored="ran_out")
    """The money ran out after that bid."""
    decided: Bools = column(False, stored="decided")

    def earlier(self, taken_over_micros: Ints) -> EarlierBids:
        served = self.ticked_micros > 0
        return EarlierBids(self.last_micros, served, self.ran_out, taken_over_micros)

    def record_tick(
        self, bid_micros: Ints, reason: Codes, guarded: GuardedBids, serving: Bools
    ) -> Bools:
        """Returns which bids are news."""
        changed: Bools = (bid_micros != self.bid_micros) | ~self.decided
        serves = bid_micros > 0
        self.bid_micros = bid_micros.copy()
        self.reason = reason
        self.guards = guarded.guards * serving
        self.wanted_micros = guarded.wanted_micros
        self.ticked_micros = bid_micros
        self.last_micros = np.where(serves, bid_micros, self.last_micros)
        self.ran_out = (self.ran_out | is_among(reason, OUT_OF_MONEY)) & ~serves
        self.decided.fill(True)
        return changed

    def record_between_ticks(self, rows: Ints, bid_micros: Ints, reason: Codes) -> Ints:
        """Returns the rows whose bids changed."""
        changed: Bools = bid_micros != self.bid_micros[rows]
        self.bid_micros[rows[changed]] = bid_micros[changed]
        self.reason[rows[changed]] = reason[changed]
        return rows[changed]
