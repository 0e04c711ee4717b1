"""Our bids in shadow against the ones that are live, to judge a rollout before it starts."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from autobid.core.base.money import in_currency
from autobid.service.ports.history import History

# Two bids within this ratio count for `within_10_percent`.
_CLOSE_RATIO = 1.1
# Spend nearer to its plan than this share of the budget needs no correction.
_OFF_PLAN_SHARE = 0.05
# As many of the largest differences as fit on a screen with the rest.
_LARGEST_LISTED = 10
# As many as bids are shown with.
_RATIO_DECIMALS = 4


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
    table = rows.select(
        "campaign_id",
        "market",
        "currency",
        in_currency(rows["bid_micros"]),
        in_currency(rows["live_bid_micros"]),
        in_currency(rows["spent_micros"]),
        in_currency(rows["planned_micros"]),
        in_currency(rows["budget_micros"]),
        "reason",
    )
    ours = pl.col("bid")
    theirs = pl.col("live_bid")
    both_serve = (ours > 0) & (theirs > 0)
    return table.with_columns(
        live_bid=pl.when(theirs > 0).then(theirs),
        ratio=pl.when(both_serve).then(ours / theirs).round(_RATIO_DECIMALS),
    )


def summarize(table: pl.DataFrame) -> ShadowReport:
    figures = _figures()
    overall = table.select(**figures).row(0, named=True)
    markets = table.group_by("market").agg(**figures)
    markets = markets.sort("campaigns", "market", descending=[True, False])
    # Half of a live bid is as far from it as double.
    distance = pl.col("ratio").log().abs()
    compared = table.drop_nulls("ratio")
    largest = compared.sort(distance, descending=True, maintain_order=True)
    return ShadowReport(
        overall=Comparison(market=None, **overall),
        markets=[Comparison(**row) for row in markets.to_dicts()],
        largest=largest.head(_LARGEST_LISTED).to_dicts(),
    )


def _figures() -> dict[str, pl.Expr]:
    """The fields of a `Comparison`, over any group of the table's rows."""
    ours = pl.col("bid")
    theirs = pl.col("live_bid")
    ratio = pl.col("ratio")
    ahead = pl.col("spent") - pl.col("planned")
    is_far = ahead.abs() > _OFF_PLAN_SHARE * pl.col("budget")
    is_off_plan = theirs.is_not_null() & is_far
    # Our bid is lower where spend is ahead, or higher where it is behind.
    corrects = (ours - theirs) * ahead < 0
    return {
        "campaigns": pl.len(),
        "compared": ratio.count(),
        "no_live_bid": ((ours > 0) & theirs.is_null()).sum(),
        "would_stop": ((ours == 0) & theirs.is_not_null()).sum(),
        "ratio_p10": ratio.quantile(0.1),
        "ratio_median": ratio.median(),
        "ratio_p90": ratio.quantile(0.9),
        "within_10_percent": ratio.is_between(1 / _CLOSE_RATIO, _CLOSE_RATIO).mean(),
        "off_plan": is_off_plan.sum(),
        "corrected": (is_off_plan & corrects).sum(),
    }
