"""Writes one size of simulated inputs into the working folder, in a process of its own."""

import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from autobid.models import ctr
from autobid.models.forecast import Forecaster, build_features
from autobid.tables import write_table
from autobid_sim.advertisers.market import LOCAL, simulate_market
from autobid_sim.auction_log import AuctionLog
from autobid_sim.click_logs import click_log

_CURVE_RATIOS = (0.25, 0.5, 1.0, 2.0, 4.0)
_POSTED_ROWS = 100_000


def _write_pacing(scale: float, seed: int) -> None:
    campaigns = round(10_000 * scale)
    log = AuctionLog(round(500_000 * scale), campaigns, days=1, seed=seed)
    log.write(Path("auctions.csv"))
    fleet = log.campaign_table().with_columns(pl.col("budget") + 1)
    write_table(fleet, "campaigns.csv")
    bids = np.outer(_CURVE_RATIOS, fleet["initial_bid"].to_numpy())
    points = [
        fleet.select("campaign_id", bid=bid, spend=log.true_spend(bid).round(3))
        for bid in bids
    ]
    write_table(
        pl.concat(points).with_columns(
            clicks=(1.5 * pl.col("spend") / pl.col("bid")).round(3)
        ),
        "curves.csv",
    )
    shown = pl.concat(
        AuctionLog(round(100_000 * scale), campaigns, days=1, seed=seed).batches()
    )
    events = (
        shown.with_row_index("event_id")
        .with_columns(
            type=pl.when(clicked=1)
            .then(pl.lit("click"))
            .otherwise(pl.lit("impression")),
            cost=pl.col("price") * pl.col("clicked"),
        )
        .drop("clicked")
    )
    write_table(events, "events.csv")
    _write_live(fleet, events)


def _write_live(fleet: pl.DataFrame, events: pl.DataFrame) -> None:
    """The same, moved to the present for a daemon on the real clock."""
    now = datetime.now(UTC)
    live = fleet.with_columns(
        pl.col("budget") * 30,
        start=now - timedelta(hours=1),
        end=now + timedelta(days=30),
    )
    write_table(live, "live-campaigns.csv")
    write_table(
        live.select("campaign_id", as_of=now - timedelta(minutes=30), spent=0.5),
        "balances.csv",
    )
    for number, part in enumerate(
        events.with_columns(time=now).iter_slices(_POSTED_ROWS)
    ):
        write_table(part, f"live-events-{number}.csv")


def _write_models(scale: float, seed: int) -> None:
    clicks = click_log("display", round(100_000 * scale), 0.05, seed).table
    write_table(clicks, "clicks.csv")
    ctr.train(clicks, "click").model.save("click.model")
    Path("impression.json").write_text(
        json.dumps(clicks.drop("click").row(0, named=True))
    )

    market = simulate_market(LOCAL, max(round(1000 * scale), 40), seed, samples=50)
    tables = {
        "market-auctions": market.auctions(),
        "market-campaigns": market.campaigns(),
        "businesses": market.businesses,
    }
    features = build_features(*tables.values())
    tables |= {"features": features, "market-curves": market.curves()}
    for name, table in tables.items():
        write_table(table, f"{name}.parquet")
    Forecaster.train(features, market.curves()).save("forecast.model")


if __name__ == "__main__":
    _write_pacing(float(sys.argv[1]), int(sys.argv[2]))
    _write_models(float(sys.argv[1]), int(sys.argv[2]))
