"""Everything that a shard knows: a pure function of what it was told, held whole by a checkpoint."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Codes, Floats, Ints, Masks, Reals
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import LONG_AGO_US, NEVER_US
from autobid.core.base.reasons import Reason
from autobid.core.budgets.accounts import Accounts
from autobid.core.campaigns.holds import Orders
from autobid.core.events.inbox import Inbox
from autobid.core.guards.breaker import Breaker
from autobid.core.market.curves import Curves
from autobid.core.market.feed_health import FeedHealth
from autobid.core.market.traffic import Traffic
from autobid.core.pacing.strategy import Controller
from autobid.core.policy import Policy


@dataclass
class Bids(Columns):
    bid_micros: Ints = column(0, stored="bid_micros")
    """The latest decision, a stop between ticks included."""
    reason: Codes = column(Reason.NOT_STARTED, np.uint8, stored="reason")
    guards: Masks = column(0, np.int32, stored="guards")
    wanted_micros: Reals = column(0.0, stored="wanted_micros")
    live: Bools = column(False, stored="live")
    ticked_micros: Ints = column(0, stored="ticked_micros")
    """The last tick's decision. Learning uses it, so as not to depend on when stops were asked for."""
    last_micros: Ints = column(0, stored="last_micros")
    """The latest bid above zero, from which the next step is measured."""
    spent_out: Bools = column(False, stored="spent_out")
    """Its budget ran out after that bid, which is then no guide to the next."""
    others_micros: Ints = column(0, stored="others_micros")
    """In shadow: the bid that someone else has in force, or 0 if that is unknown."""
    ticked_others_micros: Ints = column(0, stored="ticked_others_micros")
    others_known: Bools = column(False, stored="others_known")
    evidence_from_us: Ints = column(NEVER_US, stored="evidence_from_us")
    """Earlier events happened under conditions that the controller did not see."""
    disturbed_us: Ints = column(LONG_AGO_US, stored="disturbed_us")
    stopped_us: Ints = column(NEVER_US, stored="stopped_us")
    overrun_us: Ints = column(LONG_AGO_US, stored="overrun_us")
    """When spend was last seen well after a stop."""
    suspect_curve: Bools = column(False, stored="suspect_curve")
    lost_through_us: Ints = column(LONG_AGO_US, stored="lost_through_us")
    """Before the campaign was known, charges up to this time may have been turned away."""
    decided: Bools = column(False, stored="decided")
    planned_share: Floats = column(0.0, stored="planned_share")


@dataclass
class State:
    policy: Policy = field(default_factory=Policy)
    tick_us: int | None = None
    known_from_us: int = NEVER_US
    """The time of the first event or tick: spend before it is unknown unless a balance states it."""
    has_events: bool = False
    accounts: Accounts = field(default_factory=Accounts)
    inbox: Inbox = field(default_factory=Inbox)
    curves: Curves = field(default_factory=Curves)
    unclaimed_curves: pl.DataFrame | None = None
    """Curves that came before their campaigns."""
    traffic: Traffic = field(default_factory=Traffic)
    feed: FeedHealth = field(default_factory=FeedHealth)
    controller: Controller = field(default_factory=Controller)
    breaker: Breaker = field(default_factory=Breaker)
    orders: Orders = field(default_factory=Orders)
    bids: Bids = field(default_factory=Bids)

    def per_campaign(self) -> Iterator[Columns]:
        """Every table that has one row for each campaign."""
        accounts, controller = self.accounts, self.controller
        yield from (
            accounts.roster.terms,
            accounts.periods.current,
            accounts.ledger.totals,
            self.curves.knots,
        )
        yield from (controller.pace, controller.evidence, controller.feedback)
        yield from (self.feed.rates, self.breaker.usual, self.orders.holds, self.bids)

    def opening_missing(self) -> Bools:
        """Whose period holds spend that neither events nor a balance have told of.

        A live campaign never is: back in shadow, its last bid would go on serving with nothing to stop it.
        """
        if not self.policy.require_opening_spend:
            return np.zeros(len(self.bids), np.bool_)
        start_us = self.accounts.periods.current.start_us
        unstated: Bools = (
            self.accounts.ledger.totals.as_of_us == LONG_AGO_US
        ) & ~self.bids.live
        return unstated & (
            (start_us < self.known_from_us) | (start_us <= self.bids.lost_through_us)
        )

    def grow(self) -> None:
        size = len(self.accounts.roster)
        self.curves.grow(size)
        for table in self.per_campaign():
            table.grow(size)
