"""Reading the campaigns that are in shadow, all at once."""

import polars as pl
from sqlalchemy import Connection

from autobid.backends.sql import frames, schema

_SHADOW_COLUMNS = pl.Schema(
    {
        "campaign_id": pl.String,
        "market": pl.String,
        "currency": pl.String,
        "reason": pl.String,
        "bid_micros": pl.Int64,
        "bid_in_force_micros": pl.Int64,
        "spent_micros": pl.Int64,
        "planned_micros": pl.Int64,
        "budget_micros": pl.Int64,
    }
)


def in_shadow(connection: Connection) -> pl.DataFrame:
    campaigns = schema.campaigns
    query = frames.select_columns(campaigns, _SHADOW_COLUMNS)
    query = query.where(~campaigns.c.live).order_by(campaigns.c.campaign_id)
    return pl.concat(frames.fetch(connection, query, _SHADOW_COLUMNS))
