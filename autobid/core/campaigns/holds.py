"""The switches in force, and the bid at which each holds its campaigns."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Codes, Ints, Rows, mask_of
from autobid.core.base.columns import Columns, column
from autobid.core.base.reasons import Reason
from autobid.core.base.resharding import from_first, per_campaign
from autobid.core.base.stored import stored
from autobid.core.campaigns.roster import Roster
from autobid.core.campaigns.switches import (
    Switch,
    covers,
    reverted_bids,
    standing_after,
    takes_over,
)

_FREE = Reason.TRACKING
_REASONS = {
    "resume": _FREE,
    "stop": Reason.STOPPED,
    "freeze": Reason.FROZEN,
    "revert": Reason.FROZEN,  # for the campaigns that it does not list
}


@dataclass
class HeldBids(Columns):
    reason: Codes = column(_FREE, np.uint8, stored="reason")
    bid_micros: Ints = column(0, stored="bid_micros")


@dataclass
class Holds:
    held: HeldBids = stored("held", factory=HeldBids, reshard=per_campaign)
    standing: list[Switch] = stored("standing", factory=list, reshard=from_first)
    """Oldest first, for the campaigns that are yet to come or to change market."""

    def throw(self, switch: Switch, roster: Roster, last_bid_micros: Ints) -> Ints:
        """Apply a switch. Returns the rows that it covers."""
        self.standing = standing_after(self.standing, switch)
        covered = covered_by(switch, roster)
        self._apply(switch, covered, roster, last_bid_micros)
        return np.flatnonzero(covered)

    def admit(self, arrivals: Ints, roster: Roster, last_bid_micros: Ints) -> None:
        """Put campaigns that are new to their market under its switches."""
        if not arrivals.size:
            return
        self.held.reason[arrivals] = _FREE
        arrived = mask_of(arrivals, len(roster))
        for switch in self.standing:
            covered = arrived & covered_by(switch, roster)
            self._apply(switch, covered, roster, last_bid_micros)

    def overrule(
        self, rows: Rows, bid_micros: Ints, reason: Codes, max_bid_micros: Ints
    ) -> tuple[Ints, Codes]:
        """These campaigns' bids and reasons once the switches have had their say."""
        held = self.held.take(rows)
        if not held.reason.any():
            return bid_micros, reason
        free = held.reason == _FREE
        held_micros = np.minimum(held.bid_micros, max_bid_micros)
        bid_micros = np.where(free, bid_micros, held_micros)
        return bid_micros, np.where(free, reason, held.reason)

    def _apply(
        self, switch: Switch, covered: Bools, roster: Roster, last_bid_micros: Ints
    ) -> None:
        held = self.held
        listed, listed_micros = _listed_rows(switch, covered, roster)
        is_free = held.reason == _FREE
        is_listed = mask_of(listed, len(roster))
        taken = covered & takes_over(switch.action, is_free, is_listed)
        reason = _REASONS[switch.action]
        held.reason[taken] = reason
        held.bid_micros[taken] = last_bid_micros[taken] * (reason == Reason.FROZEN)
        held.reason[listed] = Reason.REVERTED
        held.bid_micros[listed] = listed_micros


def covered_by(switch: Switch, roster: Roster) -> Bools:
    covered = covers(switch, roster.ids, roster.labels["market"])
    return np.broadcast_to(covered, len(roster))


def _listed_rows(switch: Switch, covered: Bools, roster: Roster) -> tuple[Ints, Ints]:
    """The covered rows that a revert lists, and their bids."""
    bids = reverted_bids(switch)
    rows = roster.rows_of(pl.Series(list(bids), dtype=pl.String))
    bid_micros = np.array(list(bids.values()), np.int64)
    wanted = rows >= 0
    wanted[wanted] = covered[rows[wanted]]
    return rows[wanted], bid_micros[wanted]
