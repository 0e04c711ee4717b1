"""Simulated campaigns and events for the benchmarks of the daemon."""

import numpy as np
import polars as pl


def campaign_rows(campaigns: int) -> pl.DataFrame:
    return pl.select(
        campaign_id=pl.format("campaign-{}", pl.int_range(campaigns)),
        budget=pl.lit(1e6),
        start=pl.lit("2026-06-01"),
        initial_bid=pl.lit(1.0),
    )


def event_rows(
    events: int, campaigns: int, start_us: int, end_us: int, click_share: float
) -> pl.DataFrame:
    """Clicks and impressions with 32-character ids, at random over campaigns and the interval."""
    random = np.random.default_rng([events, start_us])
    clicked = pl.col("clicked")
    price = pl.col("amount")
    return pl.DataFrame(
        {
            "event_id": np.frombuffer(random.bytes(16 * events).hex().encode(), "S32"),
            "campaign": random.integers(campaigns, size=events),
            "time_us": np.sort(random.integers(start_us + 1, end_us, size=events)),
            "clicked": random.random(events) < click_share,
            "amount": random.integers(5, 300, size=events) / 100,
        }
    ).select(
        pl.col("event_id").cast(pl.String),
        campaign_id=pl.format("campaign-{}", "campaign"),
        time=pl.from_epoch("time_us", "us").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"),
        type=pl.when(clicked).then(pl.lit("click")).otherwise(pl.lit("impression")),
        cost=pl.when(clicked).then(price),
        pctr=pl.when(~clicked).then(0.02),
        price=pl.when(~clicked).then(price),
    )


def as_messages(rows: pl.DataFrame) -> list[bytes]:
    """One JSON object each, without its empty fields."""
    text = pl.struct(pl.all()).struct.json_encode().str.replace_all(r',"\w+":null', "")
    return rows.select(text.cast(pl.Binary)).to_series().to_list()
