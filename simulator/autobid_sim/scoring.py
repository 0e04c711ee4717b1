"""Scores of a simulated month."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.core.base.money import MICROS
from autobid_sim.market import Marketplace
from autobid_sim.scenarios import TICKS

DARK_LIMIT_HOURS = 24
_LATE_TICKS = 24


@dataclass(frozen=True)
class Score:
    """Means over campaigns, each campaign counting the same whatever its budget."""

    clicks_lost: float  # against the best constant bid in hindsight
    unspent: float
    overspent: float  # delivered past the budget, and never billed
    dark: float  # the share of campaigns that were dry or at a zero bid for over a day in all
    changed: float  # the share of bids that an average tick changed
    # The mean bid of the last six hours, while serving, over that of the days before.
    late_bid: float

    @classmethod
    def of(cls, summary: pl.DataFrame) -> "Score":
        used = pl.col("spend") / pl.col("budget")
        means = summary.select(
            pl.col("clicks_lost"),
            unspent=(1 - used).clip(lower_bound=0),
            overspent=(used - 1).clip(lower_bound=0),
            dark=pl.col("dark_hours") > DARK_LIMIT_HOURS,
            changed=pl.col("changed_share"),
            late_bid=pl.col("late_bid_ratio"),
        ).mean()
        return cls(*means.row(0))


class BidTally:
    """Counts what each campaign's bid did, tick by tick."""

    def __init__(self, campaigns: int) -> None:
        self.dark_ticks, self.changes = np.zeros((2, campaigns), np.int64)
        # Each has a row for the time before the last hours, and one for those hours.
        self._bid_micros, self._ticks = np.zeros((2, 2, campaigns), np.int64)

    def add(self, market: Marketplace, bid_micros: Ints, changed: Bools) -> None:
        """Take the bids that are about to be held for a tick."""
        serving = bid_micros > 0
        self.dark_ticks += ~serving | (
            market.books.spend_micros >= market.budget * MICROS
        )
        self.changes += changed
        late = int(market.ticks >= TICKS - _LATE_TICKS)
        self._bid_micros[late] += bid_micros
        self._ticks[late] += serving

    def late_bid_ratio(self) -> pl.Series:
        """Null for a campaign that did not serve in the last hours."""
        before, late = self._bid_micros / np.where(self._ticks > 0, self._ticks, np.nan)
        return pl.Series(late / before, nan_to_null=True)


def summarize(market: Marketplace, tally: BidTally) -> pl.DataFrame:
    """One row per campaign, at the end of the month."""
    books = market.books
    budget = market.budget
    best_bid, best_clicks = market.venue.best_constant(budget)
    spend = books.spend_micros / MICROS
    clicks = steady_clicks(
        books.expected_clicks, books.expected_spend, spend, budget, best_bid
    )
    return market.campaigns.select("campaign_id", "currency").with_columns(
        size=market.fleet.size,
        budget=budget,
        spend=spend,
        clicks=books.clicks,
        expected_clicks=books.expected_clicks,
        best_bid=best_bid,
        best_expected_clicks=best_clicks,
        clicks_lost=1 - clicks / best_clicks,
        dark_hours=tally.dark_ticks / 4,
        changed_share=tally.changes / market.ticks,
        late_bid_ratio=tally.late_bid_ratio(),
    )


def steady_clicks(
    expected_clicks: Floats,
    expected_spend: Floats,
    spend: Floats,
    budget: Floats,
    best_bid: Floats,
) -> Floats:
    """Clicks bought within the budget, with most of the luck taken out.

    Real less expected spend averages zero, so adding any multiple of it keeps the mean. At the
    budget's shadow price, one click for each best bid's worth of money, it cancels the most noise.
    """
    unbilled = (
        np.maximum(spend - budget, 0)
        * expected_clicks
        / np.maximum(expected_spend, 1e-9)
    )
    return np.asarray(expected_clicks + (spend - expected_spend) / best_bid - unbilled)
