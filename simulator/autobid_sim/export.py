"""Writes a simulated month as public tables, ready for `autobid replay` and `autobid curves`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from autobid.core.base.arrays import Ints
from autobid.core.base.instants import QUARTER_HOUR_US
from autobid.core.base.money import MICROS
from autobid.core.events.batch import Events
from autobid.tables import TableWriter, write_table
from autobid_sim.market import Marketplace, Step
from autobid_sim.run import Watcher

# For one campaign in a month; a busier one is sampled, and its rows get a weight.
LOGGED_AUCTIONS = 10_000


def as_public(canonical: pl.DataFrame) -> pl.DataFrame:
    """A canonical frame with the public columns: times for `_us`, decimal money for `_micros`."""

    def public(name: str) -> pl.Expr:
        if name.endswith("_us"):
            return (
                pl.col(name)
                .cast(pl.Datetime("us", "UTC"))
                .alias(name.removesuffix("_us"))
            )
        if name.endswith("_micros"):
            return (pl.col(name) / MICROS).alias(name.removesuffix("_micros"))
        return pl.col(name)

    return canonical.select(map(public, canonical.columns))


@contextmanager
def export_into(folder: Path, market: Marketplace) -> Iterator[Watcher]:
    """Write the market's first tables, and give a watcher that writes events and auctions daily."""
    tables = {
        "campaigns": market.campaigns,
        "curves": market.first_curves,
        "traffic": market.traffic,
    }
    for name, table in tables.items():
        filled = [column.name for column in table if column.null_count() < len(column)]
        write_table(as_public(table.select(filled)), folder / f"{name}.csv")
    with ExitStack() as stack:
        events, auctions = (
            stack.enter_context(TableWriter(folder / f"{n}.parquet"))
            for n in ("events", "auctions")
        )
        yield _LogWriter(market, events, auctions)


class _LogWriter:
    def __init__(
        self, market: Marketplace, events: TableWriter, auctions: TableWriter
    ) -> None:
        self._event_writer = events
        self._auction_writer = auctions
        self._share = np.minimum(LOGGED_AUCTIONS / market.venue.supply.auctions, 1.0)
        self._rng = np.random.default_rng(market.setup.seed)
        self._conditions = market.conditions
        self._events: list[Events] = []
        self._auctions: list[pl.DataFrame] = []

    def __call__(self, market: Marketplace, bid_micros: Ints, step: Step) -> None:
        self._events.append(step.events)
        self._auctions.append(self._sample(market, bid_micros))
        self._conditions = market.conditions
        if market.ticks % 96 == 0:
            events = market.event_frame(Events.concat(self._events)).drop(
                "bid_micros", "charged_at_us", "clicked_at_us"
            )
            self._event_writer.write(as_public(events))
            self._auction_writer.write(
                as_public(
                    pl.concat(self._auctions).sort("time_us", maintain_order=True)
                )
            )
            self._events = []
            self._auctions = []

    def _sample(self, market: Marketplace, bid_micros: Ints) -> pl.DataFrame:
        log = market.venue.sample_log(self._conditions, self._share)
        rows = log.campaign
        outcome = "converted" if market.setup.billing == "cpa" else "clicked"
        age_us = self._rng.integers(1, QUARTER_HOUR_US, len(rows))
        pctr = np.minimum(log.click_chance * market.pctr_bias[rows], 1.0)
        happened = self._rng.random(len(rows)) < log.click_chance
        return pl.DataFrame(
            {
                "time_us": market.now_us - age_us,
                "campaign_id": market.campaigns["campaign_id"].gather(rows),
                "pctr": pctr.round(6),
                "price": log.price.round(4),
                outcome: happened.astype(np.int8),
                "bid_micros": bid_micros[rows],
                "weight": (1 / self._share[rows]).round(4),
            }
        )
