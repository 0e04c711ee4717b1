"""Scores of a simulated month."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.arrays import MICROS, Floats, Ints
from autobid_sim.market import Marketplace

DARK_LIMIT_HOURS = 24


@dataclass(frozen=True)
class Score:
    """Means over campaigns, each campaign counting the same whatever its budget."""

    clicks_lost: float  # against the best constant bid in hindsight
    unspent: float
    overspent: float  # delivered past the budget, and never billed
    dark: float  # the share of campaigns that were dry or at a zero bid for over a day in all
    changed: float  # the share of bids that an average tick changed

    @classmethod
    def of(cls, summary: pl.DataFrame) -> "Score":
        used = pl.col("spend") / pl.col("budget")
        means = summary.select(
            pl.col("clicks_lost"),
            unspent=(1 - used).clip(lower_bound=0),
            overspent=(used - 1).clip(lower_bound=0),
            dark=pl.col("dark_hours") > DARK_LIMIT_HOURS,
            changed=pl.col("changed_share"),
        ).mean()
        return cls(*means.row(0))


def summarize(market: Marketplace, dark_ticks: Ints, changes: Ints) -> pl.DataFrame:
    """One row per campaign, at the end of the month."""
    books, budget = market.books, market.budget
    best_bid, best_clicks = market.venue.best_constant(budget)
    spend = books.spend_micros / MICROS
    clicks = steady_clicks(books.expected_clicks, books.expected_spend, spend, budget, best_bid)
    return market.campaigns.select("campaign_id", "currency").with_columns(
        size=market.fleet.size,
        budget=budget,
        spend=spend,
        clicks=books.clicks,
        expected_clicks=books.expected_clicks,
        best_bid=best_bid,
        best_expected_clicks=best_clicks,
        clicks_lost=1 - clicks / best_clicks,
        dark_hours=dark_ticks / 4,
        changed_share=changes / market.ticks,
    )


def steady_clicks(
    expected_clicks: Floats, expected_spend: Floats, spend: Floats, budget: Floats, best_bid: Floats
) -> Floats:
    """Clicks bought within the budget, with most of the luck taken out.

    Real less expected spend averages zero, so adding any multiple of it keeps the mean. At the budget's
    shadow price, one click for each best bid's worth of money, it cancels the most noise.
    """
    unbilled = np.maximum(spend - budget, 0) * expected_clicks / np.maximum(expected_spend, 1e-9)
    return np.asarray(expected_clicks + (spend - expected_spend) / best_bid - unbilled)
