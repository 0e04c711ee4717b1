"""What a bidding strategy sees at a tick, and what it answers."""

from dataclasses import dataclass, field
from typing import Protocol

from autobid.core.base.arrays import Bools, Ints, Reals
from autobid.core.base.reasons import Reason
from autobid.core.campaigns.roster import Terms
from autobid.core.events.totals import Seen
from autobid.core.market.curves import Curves
from autobid.core.market.feed_health import FeedStatus


@dataclass(frozen=True)
class View:
    """Arrays have one row per campaign and must not be changed. Traffic is in units of 30 ordinary days."""

    now_us: int
    hours: float
    """Since the last tick; 0 at the first."""
    feed: FeedStatus
    curves: Curves
    terms: Terms
    market: Ints
    serving: Bools
    """May serve from now on. The others bid zero, whatever the strategy proposes."""
    new_period: Bools
    cut_short: Bools
    """Ran out of budget or was stopped since the last tick, so `seen` covers only part of that time."""
    budget_micros: Ints
    spent_micros: Ints
    spent_today_micros: Ints
    period_start_us: Ints
    period_end_us: Ints
    bid_in_force_micros: Reals
    """Since the last tick: 0 if the campaign did not serve, or served at someone else's unknown bid."""
    initial_bid_micros: Ints
    traffic_past: Reals
    """Since the last tick."""
    traffic_done: Reals
    traffic_left: Reals
    traffic_left_today: Reals
    seen: Seen
    backlog_micros: Reals
    """Charges that came since the last tick but are too late to be in `seen`."""


@dataclass(frozen=True)
class Proposal:
    bid_micros: Reals
    limits: dict[Reason, Bools] = field(default_factory=dict)
    """What shaped each bid, in the order in which it acted."""


class Strategy(Protocol):
    """A bidder. The engine keeps the ledger, and applies only stops and `min_bid` and `max_bid` to it."""

    def decide(self, view: View) -> Proposal: ...
