"""Squaring postings with what the books hold already, after a recovery or an edit that moved a period."""

from typing import Any

import polars as pl
from sqlalchemy import Connection, Table, select, tuple_

from autobid.backends.sql import schema
from autobid.backends.sql.frames import fetch, staged

PERIOD = ["campaign_id", "period_start_us"]
AMOUNTS = ["delivered_micros", "refunded_micros"]
NET = pl.col("delivered_micros") - pl.col("refunded_micros")
_PERIODS = dict.fromkeys(schema.periods.c.keys(), pl.Int64) | {"campaign_id": pl.String}


def transfers(connection: Connection, postings: pl.DataFrame) -> pl.DataFrame:
    """Postings that bring spend which is booked under another period into the one that has moved over it."""
    moves = postings.drop_nulls("moved_from_us").select(
        *(
            "campaign_id",
            "currency",
            "budget_micros",
            "moved_from_us",
            "time_us",
            "version",
        ),
        to_us="period_start_us",
        first_day="day",
        counted=pl.col("spent_micros") - NET,
    )
    columns = {name: postings.schema[name] for name in (*PERIOD, "day", *AMOUNTS)}
    rows = _held(connection, schema.ledger, moves, ["campaign_id"], columns).join(
        moves, on="campaign_id"
    )
    start, day = pl.col("period_start_us"), pl.col("day")
    inside = (start >= pl.col("to_us")) | (day > pl.col("first_day"))
    # What else the engine counts lies in the day that the start cuts, or in the old period's earlier days.
    spare = NET.clip(0) * (
        ~inside & ((day == pl.col("first_day")) | (start == pl.col("moved_from_us")))
    )
    lacking = pl.col("counted") - (NET * inside).sum() - (spare.cum_sum() - spare)
    rows = rows.sort("day", "period_start_us", descending=True).with_columns(
        part=pl.min_horizontal(lacking, spare).clip(0).over("campaign_id").fill_null(0)
    )
    whole = inside | ((pl.col("part") > 0) & (pl.col("part") == NET))
    rows = rows.filter(
        start != pl.col("to_us"), whole | (pl.col("part") > 0)
    ).with_columns(
        delivered_micros=pl.when(whole).then("delivered_micros").otherwise("part"),
        refunded_micros=pl.col("refunded_micros") * whole,
    )
    taken = rows.with_columns(-pl.col(AMOUNTS), budget_micros=pl.lit(None, pl.Int64))
    return pl.concat([taken, rows.with_columns(period_start_us="to_us")])


def settled(connection: Connection, postings: pl.DataFrame) -> pl.DataFrame:
    """The postings, less what a shard that went back to an older state has posted before."""
    held = _held(connection, schema.periods, postings, PERIOD, _PERIODS).rename(
        {"time_us": "booked_us"}
    )
    rows = postings.join(
        held, on=PERIOD, how="left", maintain_order="left"
    ).with_columns(pl.col("net_micros", "booked_us").fill_null(0))
    differs = (
        (pl.col("net_micros") + NET.cum_sum() != pl.col("spent_micros"))
        .any()
        .over(PERIOD)
    )
    rows = rows.with_columns(differs=differs)
    doubtful = rows.filter("differs").sort(PERIOD, maintain_order=True)
    delivered = pl.Series("delivered_micros", _not_yet_booked(doubtful), pl.Int64)
    return pl.concat(
        [rows.filter(~pl.col("differs")), doubtful.with_columns(delivered)]
    )


def _not_yet_booked(rows: pl.DataFrame) -> list[int]:
    amounts, period = [], None
    for row in rows.iter_rows(named=True):
        if period != (period := (row["campaign_id"], row["period_start_us"])):
            net, booked_us, tick_us = (
                row["net_micros"],
                row["booked_us"],
                row["time_us"],
            )
        if row["time_us"] != tick_us:
            booked_us, tick_us = max(booked_us, tick_us), row["time_us"]
        amount = row["delivered_micros"]
        net -= row["refunded_micros"]
        if row["stated"]:
            amount = row["spent_micros"] - net
        elif row["spent_micros"] is not None and row["since_us"] <= booked_us:
            # Without a balance the engine may lack spend, so it only keeps old charges from counting again.
            amount = min(amount, max(row["spent_micros"] - net, 0))
        net += amount
        amounts.append(amount)
    return amounts


def _held(
    connection: Connection,
    table: Table,
    like: pl.DataFrame,
    on: list[str],
    columns: dict[str, Any],
) -> pl.DataFrame:
    """The table's rows that match `like` in the columns `on`."""
    keys = pl.concat(
        [pl.DataFrame(schema=_PERIODS), like.select(on).unique()], how="diagonal"
    )
    with staged(connection, schema.periods, keys) as stage:
        query = select(*(table.c[name] for name in columns)).where(
            tuple_(*(table.c[name] for name in on)).in_(
                select(*(stage.c[name] for name in on))
            )
        )
        return pl.concat(fetch(connection, query, columns))
