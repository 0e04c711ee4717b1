"""An auction log summed by campaign and day, in one pass."""

import polars as pl

from autobid.core.base.instants import DAY_US
from autobid.core.campaigns.spellings import as_known
from autobid.tables import ReadOptions, Source, scan_auctions

TOTALS = (
    *(
        "opportunities",
        "open",
        "available_clicks",
        "priced",
        "log_price",
        "counted",
        "candidates",
    ),
    *("impressions", "clicks", "spend", "bid_impressions", "bids"),
)
_SCHEMA = {
    "campaign_id": pl.String,
    "day": pl.Int64,
    **dict.fromkeys((*TOTALS, "max_bid"), pl.Float64),
}


def daily_activity(
    auctions: Source, known_ids: pl.Series, reserve: float, options: ReadOptions | None
) -> pl.DataFrame:
    """campaign_id, day (in UTC), the `TOTALS` and max_bid. An auction with no `bid` was won."""
    parts = [pl.DataFrame(schema=_SCHEMA)]
    for batch in scan_auctions(auctions, options):
        parts.append(_by_day(_measured(batch, reserve)))
        # Merging whenever the new parts outgrow the first keeps both memory and time in proportion.
        if sum(map(len, parts[1:])) > len(parts[0]):
            parts = [_by_day(pl.concat(parts))]
    days = pl.concat(parts)
    return _by_day(days.with_columns(as_known(days["campaign_id"], known_ids)))


def _by_day(rows: pl.DataFrame) -> pl.DataFrame:
    days = rows.group_by("campaign_id", "day", maintain_order=True)
    return days.agg(pl.col(*TOTALS).sum(), pl.col("max_bid").max())


def _measured(batch: pl.DataFrame, reserve: float) -> pl.DataFrame:
    weight = pl.col("weight")
    price = pl.col("price")
    bid = pl.col("bid")
    clicks = weight * pl.col("pctr")
    won = price.is_finite() & (bid >= price).fill_null(True)
    priced = price.is_finite() & (price > 0)
    named = pl.col("auction_id").is_not_null()
    return batch.select(
        "campaign_id",
        day=pl.col("time_us") // DAY_US,
        opportunities=weight,
        open=weight * (price <= reserve),
        available_clicks=clicks,
        priced=clicks * priced,
        log_price=pl.when(priced).then(clicks * price.log()),
        counted=weight * named,
        candidates=pl.when(named).then(weight * pl.len().over("auction_id", "time_us")),
        impressions=weight * won,
        clicks=clicks * won,
        spend=pl.when(won).then(clicks * price),
        bid_impressions=weight * (won & bid.is_not_null()),
        bids=pl.when(won).then(weight * bid),
        max_bid=pl.when(won).then(bid),
    )
