"""What a simulated month is like: the kind of marketplace, and what goes wrong in it."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Literal

from autobid.core.base.instants import DAY_US, QUARTER_HOUR_US, SECOND_US
from autobid_sim.landscape import PriceLaw

Billing = Literal["cpc", "cpm", "cpa"]

DAYS = 30
TICKS = DAYS * DAY_US // QUARTER_HOUR_US
START_US = int(datetime(2026, 6, 1, tzinfo=UTC).timestamp()) * SECOND_US  # a Monday
END_US = START_US + DAYS * DAY_US


@dataclass(frozen=True)
class World:
    """A kind of marketplace. Every spread in this module is the standard deviation of a log."""

    price_law: PriceLaw = "lognormal"
    # The narrowest and the widest spread of one campaign's prices.
    price_spreads: tuple[float, float] = (0.4, 0.9)
    # The share of clicks on offer that a budget can buy.
    win_rates: tuple[float, float] = (0.1, 0.5)
    typical_cpc: float = 4.5
    typical_ctr: float = 0.02
    peak_hour: float = 12.5
    weekend: float = 0.82
    markets: int = 12
    # The share of drift and of jumps that strikes a whole market at once.
    shared: float = 0.5
    hourly_noise: float = 0.15  # of a campaign's traffic
    daily_noise: float = 0.06  # of a market's traffic
    # Jumps that belong to the marketplace, and so come in every scenario. See `Scenario`.
    price_jump: float = 0.0
    traffic_jump: float = 0.0


WORLDS = {
    "local": World(),
    "retail": World(
        price_law="clustered",
        price_spreads=(0.5, 1.1),
        win_rates=(0.15, 0.6),
        typical_cpc=2.5,
        typical_ctr=0.01,
        peak_hour=19.0,
        weekend=1.25,
        markets=40,
        shared=0.25,
        hourly_noise=0.25,
        daily_noise=0.1,
    ),
    "unrelated": World(shared=0.0, daily_noise=0.0),
    "volatile": World(
        price_law="two-humped",
        win_rates=(0.15, 0.6),
        shared=0.0,
        price_jump=0.3,
        traffic_jump=0.5,
    ),
    # Held out: never choose one of the controller's constants by looking at this world.
    "classifieds": World(
        price_spreads=(0.25, 0.55),
        win_rates=(0.2, 0.6),
        typical_cpc=3.0,
        typical_ctr=0.04,
        peak_hour=16.0,
        weekend=1.0,
        markets=4,
        shared=0.4,
        hourly_noise=0.2,
        daily_noise=0.05,
    ),
}


@dataclass(frozen=True)
class Scenario:
    """What goes wrong. The default is a steady market, a true first curve and a perfect feed."""

    # The spread of the first curve's volume; half as much again in its prices.
    prior_error: float = 0.0
    # The spread of predicted over true click rates by campaign; the fleet's is half of it.
    pctr_bias: float = 0.0
    price_drift: float = 0.0  # the spread of a day's step in a random walk
    traffic_drift: float = 0.0
    # The spread of a lasting jump. A campaign meets one of each kind in an average month.
    price_jump: float = 0.0
    traffic_jump: float = 0.0
    # What a big rival adds to log prices; it stays, and stays away, about a week.
    rival_lift: float = 0.0
    # The share of campaigns whose budget is cut by a quarter or raised by half.
    edited_share: float = 0.0
    late_share: float = 0.0  # of events, which come two hours late on average
    repeated_share: float = 0.0
    stall_hours: int = 0
    impressions: bool = True
    nightly_curves: bool = True


_TROUBLES = {
    "wrong-priors": Scenario(prior_error=0.3),
    "biased-pctr": Scenario(pctr_bias=0.2),
    "drift": Scenario(price_drift=0.025, traffic_drift=0.035),
    "jumps": Scenario(price_jump=0.2, traffic_jump=0.3),
    "rivals": Scenario(rival_lift=0.15),
    "budget-edits": Scenario(edited_share=0.2),
    "late-events": Scenario(late_share=0.1, repeated_share=0.03),
    "stalled-feed": Scenario(stall_hours=6),
}
_ALL = {
    field.name: max(getattr(one, field.name) for one in _TROUBLES.values())
    for field in fields(Scenario)
}

SCENARIOS = {
    "steady": Scenario(),
    **_TROUBLES,
    "clicks-only": Scenario(impressions=False, nightly_curves=False),
    "all": Scenario(**_ALL),
    "all-clicks-only": Scenario(
        **_ALL | {"impressions": False, "nightly_curves": False}
    ),
}


@dataclass(frozen=True)
class Setup:
    """Everything that fixes a simulated month, but for the bids."""

    campaigns: int = 600
    seed: int = 1
    scenario: Scenario = SCENARIOS["all"]
    world: World = WORLDS["local"]
    # Factors on the common budgets, dealt out in turn.
    sizes: tuple[int, ...] = (1, 10, 100)
    billing: Billing = "cpc"
    first_price: bool = False
    # Campaigns meet in auctions, instead of drawing prices to beat.
    real_auctions: bool = False
    # Of the bidders in a real auction, how many keep a bid of their own.
    outside_rivals: int = 3
    # A target, over the cost per click of spending the budget.
    target_cpc_ratio: float | None = None
