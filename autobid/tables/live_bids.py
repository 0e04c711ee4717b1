"""The bids that another system has in force, as the index writer finds them."""

from dataclasses import replace

import polars as pl

from autobid.errors import InputError
from autobid.tables.cells import Cells
from autobid.tables.free import free_schema, with_numbers

LIVE_BIDS = replace(free_schema(("campaign_id", "bid_micros")), keeps_rows=True)


def live_bids(cells: Cells) -> pl.DataFrame:
    frame = with_numbers(cells)
    if frame["bid_micros"].dtype.is_nested():
        raise InputError("In live_bids, bid_micros must be one number, not a list.")
    bids = frame.select(
        pl.col("campaign_id").cast(pl.String),
        pl.col("bid_micros").cast(pl.Int64, strict=False),
    )
    usable = (bids["bid_micros"] >= 0).fill_null(False)
    if bids["campaign_id"].has_nulls() or not usable.all():
        raise InputError(
            "Each row of live_bids needs a campaign_id, and bid_micros of 0 or more."
        )
    return bids
