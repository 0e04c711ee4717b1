"""Pacing in a simulated campaign's first three days, from its forecast or from one bid for all.

The pacing error is the mean over campaigns and days of |spend − plan| / plan, where the plan is an
even thirtieth of the budget. `expected` judges the spend that the bids should have caused; `billed`
adds the luck of the few clicks that a day brings. Campaigns whose market cannot take their budget
are left out.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid import Pacer
from autobid.core.base.arrays import Floats
from autobid.core.base.instants import QUARTER_HOUR_US, from_us
from autobid.models.forecast import Forecaster
from autobid.models.forecast.training import fit
from autobid_sim.advertisers.cohorts import cohorts
from autobid_sim.advertisers.market import (
    FIRST_DAY_US,
    MONTH_US,
    SHAPES,
    Market,
    simulate_market,
)

_CAMPAIGNS = 400
_DAYS = 3
_TICKS_A_DAY = 96
_START_US = FIRST_DAY_US + 2 * MONTH_US


@dataclass(frozen=True)
class Newcomers:
    """Campaigns, and each one's auctions in order of price.

    `rate` is how often each comes up in a tick.
    """

    campaigns: pl.DataFrame
    price: Floats
    pctr: Floats
    rate: Floats
    first_price: bool

    def serve(
        self, bids: Floats, rng: np.random.Generator
    ) -> tuple[pl.DataFrame, Floats, Floats]:
        """One tick's events without ids or times, and each campaign's expected and billed spend."""
        won = self.price <= bids[:, None]
        paid = (
            np.broadcast_to(bids[:, None], won.shape)
            if self.first_price
            else self.price
        )
        rows = np.repeat(np.arange(len(bids)), rng.poisson(self.rate * won.sum(axis=1)))
        picked = rng.integers(won.sum(axis=1)[rows])
        pctr = self.pctr[rows, picked]
        price = paid[rows, picked]
        clicked = rng.random(len(rows)) < pctr
        shown = pl.DataFrame(
            {
                "campaign_id": self.campaigns["campaign_id"][rows],
                "pctr": pctr,
                "price": price,
            }
        )
        clicks = shown.filter(clicked).select(
            "campaign_id", cost="price", type=pl.lit("click")
        )
        events = pl.concat(
            [shown.with_columns(type=pl.lit("impression")), clicks], how="diagonal"
        )
        expected = self.rate * (won * self.pctr * paid).sum(axis=1)
        return (
            events,
            expected,
            np.bincount(rows, price * clicked, len(bids)).astype(np.float64),
        )


def pacing_errors(
    pacer: Pacer, market: Newcomers, impressions: bool
) -> dict[str, float]:
    rng = np.random.default_rng(0)
    spend = np.zeros((2, _DAYS, len(market.campaigns)))
    for tick in range(_DAYS * _TICKS_A_DAY):
        now_us = _START_US + tick * QUARTER_HOUR_US
        bids = pacer.tick(from_us(now_us), complete_through=from_us(now_us))[
            "bid"
        ].to_numpy()
        events, *amounts = market.serve(bids, rng)
        spend[:, tick // _TICKS_A_DAY] += amounts
        events = events if impressions else events.filter(type="click")
        stamps = {
            "event_id": pl.format(f"{tick}-{{}}", pl.row_index()),
            "time": pl.lit(from_us(now_us + 1)),
        }
        set_aside = pacer.observe(events.with_columns(**stamps))
        assert set_aside.is_empty(), set_aside
    off = spend / (market.campaigns["budget"].to_numpy() / 30) - 1
    expected, billed = np.abs(off).mean(axis=(1, 2))
    return {"expected": expected, "billed": billed}


def compare_starts(market: Market) -> pl.DataFrame:
    """Errors from the forecast, the true curve, the default bid, and bids tuned to this market."""
    training, testing = cohorts(market)
    rows = np.flatnonzero((market.month == 2) & (market.spend[:, -1] > market.budget))[
        :_CAMPAIGNS
    ]
    campaigns = market.campaigns()[rows]
    rate = market.weight[rows] / (30 * _TICKS_A_DAY)
    newcomers = Newcomers(
        campaigns, market.price[rows], market.pctr[rows], rate, market.shape.first_price
    )
    affordable = (market.spend[rows] < market.budget[rows, None]).sum(axis=1)
    right_bids = market.price[rows, affordable]
    true_curves = (
        market.curves()
        .join(campaigns, on="campaign_id", how="semi")
        .with_columns(uncertainty=0.05)
    )
    forecast_curves = Forecaster(fit(training)).bootstrap(campaigns, testing.table)
    single_bids = [
        campaigns.with_columns(initial_bid=np.median(right_bids) * factor)
        for factor in (0.7, 1, 1.4)
    ]
    starts = [
        ("forecast", campaigns, forecast_curves),
        ("default bid", campaigns, None),
        *(("best single bid", table, None) for table in single_bids),
        ("true curve", campaigns, true_curves),
    ]
    results = [
        {
            "feed": feed,
            "start": start,
            **pacing_errors(Pacer(table, curves), newcomers, impressions),
        }
        for feed, impressions in (("impressions", True), ("clicks only", False))
        for start, table, curves in starts
    ]
    return pl.DataFrame(results).group_by("feed", "start", maintain_order=True).min()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--market", choices=SHAPES, default="local")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    arguments = parser.parse_args()
    runs = [
        compare_starts(simulate_market(SHAPES[arguments.market], 2000, seed))
        for seed in arguments.seeds
    ]
    means = pl.concat(runs).group_by("feed", "start", maintain_order=True).mean()
    error = pl.col("expected")
    with pl.Config(tbl_rows=-1, float_precision=3):
        print(means.with_columns(forecast_over_this=error.first().over("feed") / error))


if __name__ == "__main__":
    main()
