"""One strategy through one simulated month, on the engine that the daemon runs."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from autobid.core.base.arrays import Ints
from autobid.core.base.instants import QUARTER_HOUR_US
from autobid.core.base.money import MICROS
from autobid.core.engine import Engine
from autobid.core.policy import Policy
from autobid.core.strategy import Strategy
from autobid.replay.results import Timeline
from autobid_sim.market import Marketplace, Step
from autobid_sim.peers.informed import Informed
from autobid_sim.scenarios import TICKS, Setup
from autobid_sim.scoring import BidTally, summarize
from autobid_sim.strategies import PEERS, make_strategy

INFORMED = "informed"

Watcher = Callable[[Marketplace, Ints, Step], None]
"""Called after each quarter hour with the market, the bids that held, and what the feed gave."""


def strategy_for(name: str, market: Marketplace) -> Strategy:
    if name == INFORMED:
        return Informed(market)
    if name in PEERS:
        return PEERS[name](PEERS[name].gains_for(market.setup.world))
    return make_strategy(name)


def without_unread_inputs(name: str, setup: Setup) -> Setup:
    """Leave out what a built-in peer never reads, which saves time and changes none of its bids."""
    if name not in (*PEERS, INFORMED):
        return setup
    nightly_curves = setup.scenario.nightly_curves and name == "daily-batch"
    return replace(
        setup,
        scenario=replace(
            setup.scenario, impressions=False, nightly_curves=nightly_curves
        ),
    )


def run_month(
    market: Marketplace, strategy: Strategy, *watchers: Watcher
) -> pl.DataFrame:
    """Bid through a fresh market's month, and return each campaign's scores."""
    engine = Engine(Policy(), strategy)
    engine.update(
        campaigns=market.campaigns, curves=market.first_curves, traffic=market.traffic
    )
    tally = BidTally(len(market.fleet))
    for _ in range(TICKS):
        decisions = engine.tick(market.now_us)
        bids = decisions.bid_micros
        tally.add(market, bids, decisions.changed)
        step = market.step(market.now_us + QUARTER_HOUR_US, bids)
        engine.observe(step.events)
        if step.campaigns is not None or step.curves is not None:
            engine.update(campaigns=step.campaigns, curves=step.curves)
        for watcher in watchers:
            watcher(market, bids, step)
    return summarize(market, tally)


def record_into(timeline: Timeline) -> Watcher:
    """A watcher that adds every second hour to a report's timeline."""

    def record(market: Marketplace, bid_micros: Ints, step: Step) -> None:
        if market.ticks % 8 == 0:
            done = market.fleet.hourly_traffic[:, : market.ticks // 4].sum(axis=1)[
                market.fleet.market
            ]
            timeline.add(
                market.now_us,
                spend_micros=market.books.spend_micros,
                planned_micros=market.budget * MICROS * done,
                clicks=market.books.clicks,
                bid_micros=bid_micros,
            )

    return record
