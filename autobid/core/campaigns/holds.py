"""The switches in force, and the bid at which each campaign is held."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Codes, Ints
from autobid.core.base.columns import Columns, column
from autobid.core.campaigns.rollout import Rollout
from autobid.core.campaigns.roster import Roster
from autobid.core.campaigns.switches import Switch, covers, standing_after, takes_over


class Hold(IntEnum):
    NONE = 0
    FREEZE = 1
    STOP = 2
    REVERT = 3


_HOLDS = {
    "resume": Hold.NONE,
    "stop": Hold.STOP,
    "freeze": Hold.FREEZE,
    "revert": Hold.FREEZE,
}


@dataclass
class Holds(Columns):
    hold: Codes = column(0, np.uint8, stored="hold")
    bid_micros: Ints = column(0, stored="bid_micros")
    selected: Bools = column(True, stored="selected")


@dataclass
class Orders:
    holds: Holds = field(default_factory=Holds)
    standing: list[Switch] = field(default_factory=list)
    rollout: Rollout = field(default_factory=Rollout)

    def throw(self, switch: Switch, roster: Roster, last_bid_micros: Ints) -> Ints:
        """Apply a switch. Returns the rows that it covers."""
        self.standing = standing_after(self.standing, switch)
        covered = covered_by(switch, roster)
        self._hold(covered, switch, roster, last_bid_micros)
        return np.flatnonzero(covered)

    def admit(self, arrivals: Ints, roster: Roster, last_bid_micros: Ints) -> None:
        arrived = np.zeros(len(roster), np.bool_)
        arrived[arrivals] = True
        self.holds.hold[arrivals] = Hold.NONE
        for switch in self.standing if arrivals.size else []:
            self._hold(
                arrived & covered_by(switch, roster), switch, roster, last_bid_micros
            )
        self.holds.selected = self.rollout.selects(roster)

    def _hold(
        self, covered: Bools, switch: Switch, roster: Roster, last_bid_micros: Ints
    ) -> None:
        holds = self.holds
        rows = roster.rows_of(pl.Series(list(switch.bids), dtype=pl.String))
        listed_micros = np.full(len(roster), -1)
        listed_micros[rows[rows >= 0]] = np.array(list(switch.bids.values()), np.int64)[
            rows >= 0
        ]
        listed = covered & (listed_micros >= 0) & (switch.action == "revert")
        taken = covered & takes_over(switch.action, holds.hold == Hold.NONE, listed)
        hold = _HOLDS[switch.action]
        holds.hold[taken] = hold
        holds.bid_micros[taken] = last_bid_micros[taken] if hold == Hold.FREEZE else 0
        holds.hold[listed] = Hold.REVERT
        holds.bid_micros[listed] = listed_micros[listed]


def covered_by(switch: Switch, roster: Roster) -> Bools:
    covered = covers(switch, roster.labels["campaign_id"], roster.labels["market"])
    return np.broadcast_to(covered, len(roster))
