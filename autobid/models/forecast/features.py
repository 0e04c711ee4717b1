"""Business features from a log: what similar advertisers met in the 30 days before a start.

Advertisers are similar if they share a category, and locally similar if they also share a market. A
business is never among its own neighbours.
"""

import warnings
from datetime import date

import polars as pl

from autobid.core.base.instants import DAY_US
from autobid.models.budgets import monthly_budget
from autobid.models.forecast.activity import TOTALS, daily_activity
from autobid.models.forecast.businesses import read_businesses
from autobid.tables import InputWarning, ReadOptions, Source, read_campaigns

WINDOW_DAYS = 30
_DIGITS = 6
_POOLS = {
    "local": ("currency", "market", "category"),
    "global": ("currency", "category"),
    "market": ("currency", "market"),
}


def _ratio(above: str, below: str) -> pl.Expr:
    return pl.when(pl.col(below) > 0).then(pl.col(above) / pl.col(below))


# What is known of one advertiser. Each is averaged over a pool's advertisers.
_MEASURES = {
    "cpc": _ratio("spend", "clicks"),
    "budget": pl.col("budget"),
    "fulfillment": _ratio("spend", "budget") * WINDOW_DAYS / pl.col("days"),
    "ctr": _ratio("clicks", "impressions"),
    "opportunities": (_ratio("opportunities", "days") * WINDOW_DAYS).log1p(),
    "open_opportunities": (_ratio("open", "days") * WINDOW_DAYS).log1p(),
    "available_clicks": (_ratio("available_clicks", "days") * WINDOW_DAYS).log1p(),
    "inventory_ctr": _ratio("available_clicks", "opportunities"),
    "inventory_str": _ratio("impressions", "opportunities"),
    "competed_ratio": 1 - _ratio("open", "opportunities"),
    "candidates": _ratio("candidates", "counted"),
    "price": _ratio("log_price", "priced"),
    "bid": _ratio("bids", "bid_impressions"),
    "max_bid": pl.col("max_bid"),
}
_LOG_MEANS = ("price", "opportunities", "available_clicks")
_SIMILAR = ("cpc", "budget", "fulfillment")
_INVENTORY = {
    "log_open_opportunities": "open_opportunities",
    "inventory_ctr": "inventory_ctr",
    "inventory_str": "inventory_str",
    "competed_ratio": "competed_ratio",
    "average_candidates": "candidates",
    "average_bid": "bid",
    "average_max_bid": "max_bid",
}


def build_features(
    auctions: Source,
    campaigns: Source,
    businesses: Source | None = None,
    category_tree: Source | None = None,
    *,
    as_of: date | None = None,
    reserve: float = 0.0,
    options: ReadOptions | None = None,
) -> pl.DataFrame:
    """A row for each campaign and business, with its attributes and its neighbours' statistics.

    A campaign looks back from the UTC day of its start, and a business with no campaign from the
    end of the log. `as_of` sets one day for all.
    """
    fleet = read_campaigns(campaigns, options).with_columns(budget=monthly_budget())
    table, profiles = read_businesses(fleet, businesses, category_tree, options)
    activity = (
        daily_activity(auctions, profiles["campaign_id"], reserve, options)
        .join(profiles, on="campaign_id")
        .sort("day")
    )
    end = activity.select(pl.col("day").max().fill_null(0) + 1).item()
    own_day = (pl.col("start_us") // DAY_US).fill_null(end).clip(upper_bound=end)
    day = own_day if as_of is None else pl.lit(as_of).cast(pl.Int64)
    parts = []
    for (cutoff,), asking in (
        profiles.with_columns(day=day).partition_by("day", as_dict=True).items()
    ):
        known = activity.filter(
            pl.col("day").is_between(cutoff - WINDOW_DAYS, cutoff - 1)
        )
        parts.append(_neighbours(asking, _advertisers(known, profiles)))
    found = (
        pl.concat(parts)
        if parts
        else _neighbours(profiles, _advertisers(activity, profiles))
    )
    if not (found["global_count"] + found["market_count"]).sum():
        message = (
            "No campaign has auctions in the 30 days before its start. "
            "Give an earlier log, or one day to look back from (as-of)."
        )
        warnings.warn(message, InputWarning, stacklevel=2)
    computed = [name for name in found.columns if name not in table]
    return table.join(
        found.select("campaign_id", *computed), on="campaign_id", maintain_order="left"
    )


def _advertisers(activity: pl.DataFrame, profiles: pl.DataFrame) -> pl.DataFrame:
    """Each advertiser's measures over some days."""
    totals = activity.group_by("campaign_id", maintain_order=True).agg(
        pl.col(*TOTALS).sum(),
        pl.col("max_bid").max(),
        days=pl.col("day").max() - pl.col("day").min() + 1,
    )
    return totals.join(profiles, on="campaign_id", maintain_order="left").select(
        "business", "currency", "market", "category", **_MEASURES
    )


def _neighbours(asking: pl.DataFrame, advertisers: pl.DataFrame) -> pl.DataFrame:
    found = asking.select("campaign_id")
    for pool, keys in _POOLS.items():
        spread = ["category"] if "category" in keys else []
        members, asked = (
            frame.explode(spread) if spread else frame
            for frame in (advertisers, asking)
        )
        sums = _sums_of_others(
            asked.select("campaign_id", "business", *keys), members, keys
        )
        found = found.join(
            sums.select("campaign_id", **_statistics(pool)), on="campaign_id"
        )
    return found.with_columns(pl.col(pl.Float64).round(9).round_sig_figs(_DIGITS))


def _sums_of_others(
    asked: pl.DataFrame, members: pl.DataFrame, keys: tuple[str, ...]
) -> pl.DataFrame:
    """Each measure's count, sum and sum of squares over each campaign's pools, less its own."""
    measures = pl.col(*_MEASURES)
    own = members.group_by("business", *keys, maintain_order=True).agg(
        pl.len().cast(pl.Int64).alias("count"),
        measures.count().cast(pl.Int64).name.suffix("_n"),
        measures.sum().name.suffix("_sum"),
        (pl.col(*_SIMILAR) ** 2).sum().name.suffix("_squares"),
    )
    names = own.columns[1 + len(keys) :]
    pools = own.group_by(keys).agg(pl.col(*names).sum())
    return (
        asked.join(pools, on=keys, how="left", maintain_order="left")
        .join(
            own,
            on=["business", *keys],
            how="left",
            suffix="_own",
            maintain_order="left",
        )
        .group_by("campaign_id")
        .agg(
            (pl.col(name) - pl.col(f"{name}_own").fill_null(0)).sum() for name in names
        )
    )


def _statistics(pool: str) -> dict[str, pl.Expr]:
    def mean(measure: str) -> pl.Expr:
        return _ratio(f"{measure}_sum", f"{measure}_n")

    def stdev(measure: str) -> pl.Expr:
        variance = _ratio(f"{measure}_squares", f"{measure}_n") - mean(measure) ** 2
        return pl.when(pl.col(f"{measure}_n") > 1).then(
            variance.round(9).clip(0).sqrt()
        )

    found = {f"{pool}_count": pl.col("count")} | {
        f"{pool}_log_{name}": mean(name) for name in _LOG_MEANS
    }
    if pool != "market":
        found |= {f"{pool}_{name}_mean": mean(name) for name in (*_SIMILAR, "ctr")}
        found |= {f"{pool}_{name}_stdev": stdev(name) for name in _SIMILAR}
    if pool == "local":
        found |= {name: mean(measure) for name, measure in _INVENTORY.items()}
    return found
