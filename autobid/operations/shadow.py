"""Our bids in shadow against the ones that are live, to judge a rollout before it starts."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from autobid.core.base.money import in_currency
from autobid.service.ports.history import History

_CLOSE = 1.1
_OFF_PLAN = 0.05
_LARGEST = 10


@dataclass(frozen=True)
class Comparison:
    """A ratio is our bid over the live one, where both are above zero."""

    market: str | None  # None for all markets
    campaigns: int
    compared: int
    no_live_bid: int  # we would serve, and no live bid is known
    would_stop: int  # a live bid serves, and we would not
    ratio_p10: float | None
    ratio_median: float | None
    ratio_p90: float | None
    within_10_percent: float | None
    off_plan: int  # by over 5% of the budget, under the live bids
    corrected: int  # of those, the ones that our bid moves towards the plan


@dataclass(frozen=True)
class ShadowReport:
    overall: Comparison
    markets: list[Comparison]
    largest: list[dict[str, Any]]


def shadow_table(history: History) -> pl.DataFrame:
    rows = history.in_shadow().rename({"bid_in_force_micros": "live_bid_micros"})
    amounts = (
        in_currency(rows[f"{name}_micros"])
        for name in ("bid", "live_bid", "spent", "planned", "budget")
    )
    ours, theirs = pl.col("bid"), pl.col("live_bid")
    return rows.select(
        "campaign_id", "market", "currency", *amounts, "reason"
    ).with_columns(
        live_bid=pl.when(theirs > 0).then(theirs),
        ratio=pl.when((ours > 0) & (theirs > 0)).then(ours / theirs).round(4),
    )


def summarize(table: pl.DataFrame) -> ShadowReport:
    ours, theirs, ratio = pl.col("bid"), pl.col("live_bid"), pl.col("ratio")
    ahead = pl.col("spent") - pl.col("planned")
    off_plan = theirs.is_not_null() & (ahead.abs() > _OFF_PLAN * pl.col("budget"))
    figures = {
        "campaigns": pl.len(),
        "compared": ratio.count(),
        "no_live_bid": ((ours > 0) & theirs.is_null()).sum(),
        "would_stop": ((ours == 0) & theirs.is_not_null()).sum(),
        "ratio_p10": ratio.quantile(0.1),
        "ratio_median": ratio.median(),
        "ratio_p90": ratio.quantile(0.9),
        "within_10_percent": ratio.is_between(1 / _CLOSE, _CLOSE).mean(),
        "off_plan": off_plan.sum(),
        "corrected": (off_plan & ((ours - theirs) * ahead < 0)).sum(),
    }
    markets = (
        table.group_by("market")
        .agg(**figures)
        .sort("campaigns", "market", descending=[True, False])
    )
    largest = table.drop_nulls("ratio").sort(
        ratio.log().abs(), descending=True, maintain_order=True
    )
    return ShadowReport(
        Comparison(None, **table.select(**figures).row(0, named=True)),
        [Comparison(**row) for row in markets.to_dicts()],
        largest.head(_LARGEST).to_dicts(),
    )
