"""Edits of campaigns that give only some of their cells.

A patch is a row of the campaigns table with three more columns. `kept` has a bit for each cell that
the edit leaves as it is. `start_is_local` and `end_is_local` mark a time that is still on the wall
clock, because only the campaign knows its zone.
"""

import numpy as np
import polars as pl

from autobid.core.base.categories import categories
from autobid.core.base.zones import to_utc

# Journals store the bits, so add new cells at the end.
CELLS = (
    "budget_micros",
    "start_us",
    "end_us",
    "period",
    "timezone",
    "currency",
    "market",
    "status",
    "min_bid_micros",
    "max_bid_micros",
    "initial_bid_micros",
    "target_cpc_micros",
    "daily_cap_micros",
    "schedule",
    "billing",
)
BITS = {cell: 1 << place for place, cell in enumerate(CELLS)}
LOCAL_FLAGS = {"start_us": "start_is_local", "end_us": "end_is_local"}

NEEDS_TERMS = (
    "no campaign has this id, and a new one needs a budget and a start. "
    "Correct the id, or give both."
)
_NEW_CURRENCY = (
    "currency is '{}', but its spend so far is in {}. "
    "Change it back, or use a new campaign_id."
)
_END_BEFORE_START = "its end would not be after its start. Give both."
_ENDLESS_FLIGHT = "it would be a flight with no end. Give an end, or another period."
_FLOOR_ABOVE_CEILING = "its min_bid would be above its max_bid. Give both."


def keeps(cell: str) -> pl.Expr:
    return (pl.col("kept") & BITS[cell]) > 0


def needs_a_campaign() -> pl.Expr:
    """Whether a patch has too little to make a new campaign."""
    return keeps("budget_micros") | keeps("start_us")


def as_patches(campaigns: pl.DataFrame) -> pl.DataFrame:
    """Whole rows, which keep nothing."""
    flags = dict.fromkeys(LOCAL_FLAGS.values(), False)
    return campaigns.with_columns(kept=pl.lit(0, pl.UInt64), **flags)


def patched(patches: pl.DataFrame, before: pl.DataFrame) -> pl.DataFrame:
    """Each campaign's whole row after its patch, and the `problem` that forbids it, if any.

    `before` has a row for each patch, which is empty for a new campaign.
    """
    was = before.select(pl.all().name.prefix("was_"))
    is_known = pl.col("was_campaign_id").is_not_null()
    merged = patches.hstack(was).with_columns(
        pl.when(is_known & keeps(cell)).then(f"was_{cell}").otherwise(cell).alias(cell)
        for cell in CELLS
    )
    for cell, flag in LOCAL_FLAGS.items():
        merged = _in_utc(merged, cell, flag)
    return merged.select("campaign_id", *CELLS, problem=_problem(is_known))


def _in_utc(merged: pl.DataFrame, cell: str, flag: str) -> pl.DataFrame:
    is_local = merged.select(pl.col(flag) & ~keeps(cell)).to_series()
    rows = np.flatnonzero(is_local.to_numpy())
    if not rows.size:
        return merged
    zones = categories(merged["timezone"].gather(rows))
    utc_us = to_utc(merged[cell].gather(rows).to_numpy(), zones.code, zones.names)
    return merged.with_columns(merged[cell].clone().scatter(rows, utc_us))


def _problem(is_known: pl.Expr) -> pl.Expr:
    """The reader has checked the cells of a patch against each other, but not against kept ones."""
    is_flight = pl.col("period") == "flight"
    return (
        pl.when(~is_known & needs_a_campaign())
        .then(pl.lit(NEEDS_TERMS))
        .when(pl.col("currency") != pl.col("was_currency"))
        .then(pl.format(_NEW_CURRENCY, "currency", "was_currency"))
        .when(pl.col("end_us") <= pl.col("start_us"))
        .then(pl.lit(_END_BEFORE_START))
        .when(is_flight & pl.col("end_us").is_null())
        .then(pl.lit(_ENDLESS_FLIGHT))
        .when(pl.col("min_bid_micros") > pl.col("max_bid_micros"))
        .then(pl.lit(_FLOOR_ABOVE_CEILING))
    )
