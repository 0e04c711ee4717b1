"""Simulated auction logs of any length, quick to make, whose true spend curves are known."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import erf
from pathlib import Path

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats
from autobid.core.base.instants import DAY_US
from autobid.tables import TableWriter

START_US = 1_780_272_000_000_000  # Monday 1 June 2026, UTC
_BATCH_ROWS = 500_000
_MEAN_PCTR = 0.02
_PRICE_SPREAD = 0.7
_MARKETS = 20
_DAILY_SWING = 0.6


@dataclass(frozen=True)
class AuctionLog:
    """Campaign sizes are log-normal, as are the prices around each campaign's own median."""

    auctions: int
    campaigns: int = 10_000
    days: float = 28
    seed: int = 0
    # Keep only what a bid of about the campaign's median price won.
    won_only: bool = False

    @cached_property
    def _fleet(self) -> pl.DataFrame:
        random = np.random.default_rng([self.seed, 0])
        size = random.lognormal(0, 1.2, self.campaigns)
        market = random.integers(_MARKETS, size=self.campaigns)
        median = random.lognormal(1, 0.6, _MARKETS)[market] * random.lognormal(
            0, 0.15, self.campaigns
        )
        return pl.DataFrame(
            {
                "campaign_id": [f"c{number:07}" for number in range(self.campaigns)],
                "market": [f"m{number}" for number in market],
                "share": size / size.sum(),
                "median": median,
                "bid": (median * random.lognormal(0, 0.3, self.campaigns)).round(2),
            }
        )

    def campaign_table(self) -> pl.DataFrame:
        """Flights over the whole log, with budgets that the median price would spend."""
        budget = self.true_spend(self._fleet["median"].to_numpy()) * self.days / 30
        start, end = (
            pl.lit(START_US + int(day * DAY_US)).cast(pl.Datetime("us", "UTC"))
            for day in (0, self.days)
        )
        return self._fleet.select(
            "campaign_id",
            "market",
            budget=budget.round(2),
            start=start,
            end=end,
            period=pl.lit("flight"),
            initial_bid="bid",
        )

    def true_spend(self, bids: Floats) -> Floats:
        """What each campaign would spend in 30 days at its bid."""
        median = self._fleet["median"].to_numpy()
        auctions = self._fleet["share"].to_numpy() * self.auctions
        clicks = auctions * 30 / self.days * _MEAN_PCTR
        z = np.log(bids / median) / _PRICE_SPREAD - _PRICE_SPREAD
        below = 0.5 + 0.5 * np.vectorize(erf)(z / np.sqrt(2))
        spend: Floats = clicks * median * np.exp(_PRICE_SPREAD**2 / 2) * below
        return spend

    def batches(self) -> Iterator[pl.DataFrame]:
        """The public auctions table, in order of time."""
        random = np.random.default_rng([self.seed, 1])
        shares, median, bids = (
            self._fleet[name].to_numpy() for name in ("share", "median", "bid")
        )
        days = np.linspace(0, self.days, int(self.days * 288) + 2)
        traffic_done = days - _DAILY_SWING * np.sin(2 * np.pi * days) / (2 * np.pi)
        for first in range(0, self.auctions, _BATCH_ROWS):
            count = min(_BATCH_ROWS, self.auctions - first)
            done = (
                (first + np.arange(count) + random.random(count))
                / self.auctions
                * traffic_done[-1]
            )
            time_ms = START_US // 1000 + (
                np.interp(done, traffic_done, days) * DAY_US / 1000
            ).astype(np.int64)
            campaign = random.permutation(
                np.repeat(np.arange(self.campaigns), random.multinomial(count, shares))
            )
            pctr = np.minimum(
                random.lognormal(np.log(_MEAN_PCTR) - 0.125, 0.5, count), 1
            ).round(5)
            price = median[campaign] * random.lognormal(0, _PRICE_SPREAD, count)
            batch = pl.DataFrame(
                {
                    "time": pl.Series(time_ms).cast(pl.Datetime("ms", "UTC")),
                    "campaign_id": self._fleet["campaign_id"].gather(campaign),
                    "pctr": pctr,
                    "price": price.round(4),
                    "clicked": (random.random(count) < pctr).astype(np.int8),
                }
            )
            if self.won_only:
                batch = batch.with_columns(bid=bids[campaign]).filter(
                    pl.col("price") <= pl.col("bid")
                )
            yield batch

    def write(self, path: Path) -> None:
        with TableWriter(path) as writer:
            for batch in self.batches():
                writer.write(batch)
