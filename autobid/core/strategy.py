"""What a bidding strategy sees at a tick, and what it answers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, runtime_checkable

from autobid.core.base.alerts import AlertKind
from autobid.core.base.arrays import Bools, Ints, Reals
from autobid.core.base.reasons import Reason
from autobid.core.campaigns.roster import Billing, Terms
from autobid.core.events.totals import EventTotals
from autobid.core.market.curves import Curves
from autobid.core.market.feed_health import FeedStatus


@dataclass(frozen=True)
class View:
    """Arrays have one row per campaign and must not be changed.

    Traffic is in units of 30 ordinary days.
    """

    now_us: int
    hours: float
    """Since the last tick; 0 at the first."""
    feed: FeedStatus
    inputs_suspect: bool
    """The fleet breaker doubts the predicted click rates, so nothing should be learned."""
    curves: Curves
    terms: Terms
    market: Ints
    serving: Bools
    """May serve from now on. The others bid zero, whatever the strategy proposes."""
    new_period: Bools
    cut_short: Bools
    """Was stopped since the last tick, so `seen` covers only part of that time."""
    budget_micros: Ints
    spent_micros: Ints
    left_today_micros: Ints
    """Under the daily cap. Without one, more than any budget."""
    period_start_us: Ints
    period_end_us: Ints
    bid_in_force_micros: Reals
    """Since the last tick: 0 if the campaign did not serve, or served at an unknown bid."""
    initial_bid_micros: Ints
    new_initial_bid: Bools
    """It has just been learned from the system that bids for a campaign in shadow."""
    traffic_past: Reals
    """Since the last tick."""
    traffic_done: Reals
    traffic_left: Reals
    traffic_left_today: Reals
    seen: EventTotals
    backlog_micros: Reals
    """Charges that came since the last tick but are too late to be in `seen`."""

    @cached_property
    def left_micros(self) -> Ints:
        return self.budget_micros - self.spent_micros

    @cached_property
    def per_impression(self) -> Bools:
        """Billed for impressions, not for clicks or conversions."""
        per_impression: Bools = self.terms.billing == Billing.CPM
        return per_impression


@dataclass(frozen=True)
class GuardAdvice:
    """What the guards need to know of a strategy."""

    settled: Bools
    """Has evidence enough that a jump in its bid would be suspicious."""
    usual_bid_micros: Reals
    """Where a campaign resumes after its money ran out."""
    holds: dict[Reason, Bools] = field(default_factory=dict)
    """The campaigns that must keep their last bid."""


@dataclass(frozen=True)
class Proposal:
    bid_micros: Reals
    limits: dict[Reason, Bools] = field(default_factory=dict)
    """What shaped each bid, in the order in which it acted."""
    advice: GuardAdvice | None = None
    """With it, the step limit, deadband, stall hold, breaker and handover apply too."""
    alerts: dict[AlertKind, Bools] = field(default_factory=dict)


class Strategy(Protocol):
    """A bidder. The engine keeps the ledger, and applies stops, `min_bid` and `max_bid`."""

    def decide(self, view: View) -> Proposal: ...


@dataclass(frozen=True)
class Beliefs:
    """What `explain` shows of a strategy, with one row per campaign."""

    needed_micros: Reals
    """The spend per 30 days that would finish the budget."""
    proportional: Reals
    integral: Reals
    bias: Reals
    """Billed spend over what the curve gives with those two terms."""


@runtime_checkable
class CurveLearner(Protocol):
    """A strategy that corrects the spend curves may add these."""

    def take_curves(self, rows: Ints, curves: Curves, had_curve: Bools) -> None:
        """These campaigns have just been given fresh curves."""
        ...

    def beliefs(self) -> Beliefs: ...
