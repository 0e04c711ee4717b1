"""Retention, in short transactions, so that the writer and the vital signs never wait long."""

from sqlalchemy import exists, select, tuple_

from autobid.backends.sql import schema
from autobid.backends.sql.database import Database

_CAMPAIGNS_AT_ONCE = 2000


def prune(database: Database, bids_before_us: int, ledger_before_us: int) -> None:
    ids = schema.campaigns.c.campaign_id
    after = ""
    while True:
        with database.reading() as connection:
            page = connection.scalars(
                select(ids).where(ids > after).order_by(ids).limit(_CAMPAIGNS_AT_ONCE)
            ).all()
        if not page:
            break
        _prune_campaigns(database, page[0], page[-1], bids_before_us, ledger_before_us)
        after = page[-1]
    with database.writing(alone=True) as connection:
        connection.execute(
            schema.ticks.delete().where(schema.ticks.c.time_us < bids_before_us)
        )
        connection.execute(
            schema.alerts.delete().where(schema.alerts.c.until_us < bids_before_us)
        )


def _prune_campaigns(
    database: Database, first: str, last: str, bids_us: int, ledger_us: int
) -> None:
    bids, later, ledger, periods = (
        schema.bids,
        schema.bids.alias(),
        schema.ledger,
        schema.periods,
    )
    among = (bids.c.campaign_id >= first, bids.c.campaign_id <= last)
    replaced = exists().where(
        later.c.campaign_id == bids.c.campaign_id,
        later.c.time_us > bids.c.time_us,
        later.c.time_us <= bids_us,
    )
    # A period goes whole, since its first days decide what its last may bill.
    over = (
        periods.c.campaign_id >= first,
        periods.c.campaign_id <= last,
        periods.c.time_us < ledger_us,
    )
    closed = select(periods.c.campaign_id, periods.c.period_start_us).where(*over)
    with database.writing(alone=True) as connection:
        connection.execute(
            bids.delete().where(*among, bids.c.time_us < bids_us, replaced)
        )
        connection.execute(
            ledger.delete().where(
                tuple_(ledger.c.campaign_id, ledger.c.period_start_us).in_(closed)
            )
        )
        connection.execute(periods.delete().where(*over))
