"""What operators order: the switches, and which campaigns are live."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

import numpy as np
import polars as pl

from autobid.core.arrays import Bools, Codes, Ints
from autobid.core.columns import Columns, column
from autobid.core.roster import Roster


@dataclass(frozen=True)
class Switch:
    """For one campaign, else for one market, else for all. The latest that covers a campaign rules it."""

    action: Literal["freeze", "stop", "revert", "resume"]
    market: str | None = None
    campaign_id: str | None = None
    bids: pl.DataFrame | None = None
    """For a revert: `campaign_id` and `bid_micros`. A campaign that is not listed is frozen."""

    def covers(self, roster: Roster) -> Bools:
        if self.campaign_id is not None:
            return (roster.labels["campaign_id"] == self.campaign_id).to_numpy()
        if self.market is not None:
            return (roster.labels["market"] == self.market).to_numpy()
        return np.ones(len(roster), np.bool_)


@dataclass(frozen=True)
class Rollout:
    """The campaigns that are live. The rest are in shadow: decided and recorded, but not published."""

    everyone: bool = True
    markets: tuple[str, ...] = ()
    campaigns: tuple[str, ...] = ()
    percent: float = 0.0

    def selects(self, roster: Roster) -> Bools:
        if self.everyone:
            return np.ones(len(roster), np.bool_)
        named = pl.col("market").is_in(self.markets) | pl.col("campaign_id").is_in(self.campaigns)
        # The key's high half, because its remainder picks the shard. Raising the percentage only adds.
        sampled: Bools = (roster.terms.key >> np.uint64(32)) < self.percent / 100 * 2**32
        listed: Bools = roster.labels.select(named).to_series().to_numpy()
        return listed | sampled


class Hold(IntEnum):
    NONE = 0
    FREEZE = 1
    STOP = 2
    REVERT = 3


@dataclass
class Holds(Columns):
    hold: Codes = column(0, np.uint8)
    bid_micros: Ints = column(0)
    selected: Bools = column(True)
    """By the rollout."""


@dataclass
class Orders:
    holds: Holds = field(default_factory=Holds)
    standing: list[Switch] = field(default_factory=list)
    """In order, for the campaigns that are yet to come."""
    rollout: Rollout = field(default_factory=Rollout)

    def throw(self, switch: Switch, roster: Roster, last_bid_micros: Ints) -> Ints:
        """Apply a switch. Returns the rows that it covers."""
        scope = switch.market, switch.campaign_id
        kept = (
            [] if scope == (None, None) else [s for s in self.standing if (s.market, s.campaign_id) != scope]
        )
        if kept or switch.action != "resume":
            kept.append(Switch(switch.action, *scope))
        self.standing = kept
        rows = np.flatnonzero(switch.covers(roster))
        self._hold(rows, switch, last_bid_micros)
        if switch.action == "revert" and switch.bids is not None:
            listed = roster.rows_of(switch.bids["campaign_id"])
            covered = np.isin(listed, rows)
            self.holds.hold[listed[covered]] = Hold.REVERT
            self.holds.bid_micros[listed[covered]] = switch.bids["bid_micros"].to_numpy()[covered]
        return rows

    def admit(self, arrivals: Ints, roster: Roster, last_bid_micros: Ints) -> None:
        """Put campaigns that are new to their market under its switches, and everyone under the rollout."""
        self.holds.hold[arrivals] = Hold.NONE
        for switch in self.standing if arrivals.size else []:
            self._hold(arrivals[switch.covers(roster)[arrivals]], switch, last_bid_micros)
        self.holds.selected = self.rollout.selects(roster)

    def _hold(self, rows: Ints, switch: Switch, last_bid_micros: Ints) -> None:
        holds = self.holds
        if switch.action in ("stop", "resume"):
            holds.hold[rows] = Hold.STOP if switch.action == "stop" else Hold.NONE
            holds.bid_micros[rows] = 0
        else:
            # Holding a campaign that is already held changes nothing: a stopped one stays stopped.
            rows = rows[holds.hold[rows] == Hold.NONE]
            holds.hold[rows], holds.bid_micros[rows] = Hold.FREEZE, last_bid_micros[rows]
