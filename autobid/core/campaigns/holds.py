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
    stops_after,
    takes_over,
)

_FREE = Reason.TRACKING
_REASONS = {
    "resume": _FREE,
    "stop": _FREE,  # whatever ends the stop also ends the hold beneath it
    "freeze": Reason.FROZEN,
    "revert": Reason.FROZEN,  # for the campaigns that it does not list
}


@dataclass
class HeldBids(Columns):
    reason: Codes = column(_FREE, np.uint8, stored="reason")
    bid_micros: Ints = column(0, stored="bid_micros")
    stops: Codes = column(0, np.uint8, stored="stops")
    """A bit for each scope that is stopped. They outrank the hold in the other columns."""


@dataclass
class Holds:
    held: HeldBids = stored("held", factory=HeldBids, reshard=per_campaign)
    standing: list[Switch] = stored("standing", factory=list, reshard=from_first)
    """Oldest first, for the campaigns that are yet to come or to change market."""

    @property
    def is_held(self) -> Bools:
        is_held: Bools = self.held.reason != _FREE
        return is_held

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
        self.held.stops[arrivals] = 0
        arrived = mask_of(arrivals, len(roster))
        newcomers = set(roster.ids.gather(arrivals)) if self.standing else set()
        for switch in self.standing:
            # Stops of single campaigns can pile up, and each would cost a pass over the fleet.
            if switch.campaign_id is not None and switch.campaign_id not in newcomers:
                continue
            covered = arrived & covered_by(switch, roster)
            self._apply(switch, covered, roster, last_bid_micros)

    def restate(
        self, standing: list[Switch], roster: Roster, last_bid_micros: Ints
    ) -> None:
        """Put every campaign under these switches, and no others."""
        self.standing = standing
        self.admit(np.arange(len(roster)), roster, last_bid_micros)

    def overrule(
        self, rows: Rows, bid_micros: Ints, reason: Codes, max_bid_micros: Ints
    ) -> tuple[Ints, Codes]:
        """These campaigns' bids and reasons once the switches have had their say."""
        held = self.held.take(rows)
        if not held.reason.any() and not held.stops.any():
            return bid_micros, reason
        free = held.reason == _FREE
        held_micros = np.minimum(held.bid_micros, max_bid_micros)
        bid_micros = np.where(free, bid_micros, held_micros)
        reason = np.where(free, reason, held.reason)
        stopped = held.stops > 0
        reason[stopped] = Reason.STOPPED
        return bid_micros * ~stopped, reason

    def _apply(
        self, switch: Switch, covered: Bools, roster: Roster, last_bid_micros: Ints
    ) -> None:
        held = self.held
        listed, listed_micros = _listed_rows(switch, covered, roster)
        is_free = held.reason == _FREE
        is_listed = mask_of(listed, len(roster))
        stops = held.stops[covered].astype(np.int64)
        held.stops[covered] = stops_after(switch, stops, is_listed[covered])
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
