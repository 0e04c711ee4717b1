"""Reading the books: each day's billable spend follows from its period's running total."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time

import polars as pl
from sqlalchemy import BigInteger, Connection, cast, func, select

from autobid.backends.sql.frames import fetch
from autobid.backends.sql.schema import ledger, periods
from autobid.core.base.instants import to_us

_TWO_DAYS_US = 2 * 86_400_000_000  # more than any zone's offset
_COLUMNS = {
    "campaign_id": pl.String,
    "period_start_us": pl.Int64,
    "day": pl.Date,
    "currency": pl.String,
    **dict.fromkeys(
        ("delivered_micros", "refunded_micros", "running_micros", "ceiling_micros"),
        pl.Int64,
    ),
}


def read_ledger(
    connection: Connection,
    first: date | None,
    last: date | None,
    campaign_id: str | None,
) -> Iterator[pl.DataFrame]:
    period = (ledger.c.campaign_id, ledger.c.period_start_us)
    net = ledger.c.delivered_micros - ledger.c.refunded_micros
    running = func.sum(net).over(partition_by=period, order_by=ledger.c.day)
    query = (
        select(ledger, cast(running, BigInteger), periods.c.ceiling_micros)
        .join(
            periods,
            (periods.c.campaign_id == period[0])
            & (periods.c.period_start_us == period[1]),
        )
        .where((ledger.c.delivered_micros != 0) | (ledger.c.refunded_micros != 0))
        .order_by(*period, ledger.c.day)
    )
    if campaign_id is not None:
        query = query.where(ledger.c.campaign_id == campaign_id)
    if last is not None:
        query = query.where(ledger.c.day <= last)
    if first is not None:
        # Earlier days still count towards the budget, so only periods that were over by then are skipped.
        start_us = to_us(datetime.combine(first, time(), UTC)) - _TWO_DAYS_US
        query = query.where(periods.c.time_us >= start_us)
    after = pl.col("running_micros")
    before = after - pl.col("delivered_micros") + pl.col("refunded_micros")
    ceiling = pl.col("ceiling_micros").fill_null(
        0
    )  # no budget covers a charge from before the start
    billable = pl.min_horizontal(after, ceiling) - pl.min_horizontal(before, ceiling)
    for rows in fetch(connection, query, _COLUMNS):
        yield rows.filter(pl.col("day") >= (first or date.min)).select(
            *(
                "campaign_id",
                "day",
                "currency",
                "period_start_us",
                "delivered_micros",
                "refunded_micros",
            ),
            billable_micros=billable,
        )
