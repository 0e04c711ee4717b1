"""The ledger as finance gets it: a public table, in batches."""

from collections.abc import Iterable, Iterator
from datetime import date

import polars as pl

from autobid.core.base.money import in_currency
from autobid.errors import InputError
from autobid.service.ports.history import History
from autobid.tables import spreadsheet_safe


def ledger_table(
    history: History, first: date | None, last: date | None, campaign_id: str | None
) -> Iterator[pl.DataFrame]:
    if first and last and last < first:
        raise InputError(
            f"The ledger's last day, {last}, is before its first, {first}. Swap them."
        )
    for rows in history.ledger(first, last, campaign_id):
        yield rows.select(
            "campaign_id",
            "day",
            "currency",
            *(
                in_currency(rows[f"{name}_micros"])
                for name in ("delivered", "refunded", "billable")
            ),
            period_start=pl.from_epoch("period_start_us", "us").dt.to_string(
                "%Y-%m-%dT%H:%M:%S%.fZ"
            ),
        )


def as_csv(batches: Iterable[pl.DataFrame]) -> Iterator[str]:
    for number, rows in enumerate(batches):
        yield spreadsheet_safe(rows).write_csv(
            include_header=not number, float_scientific=False
        )


def as_json(batches: Iterable[pl.DataFrame]) -> Iterator[str]:
    """One array of rows. Nothing is yielded before the first batch, so an error leaves no half document."""
    lead = "["
    for rows in batches:
        if len(rows):
            yield lead + rows.write_json()[1:-1]
            lead = ","
    yield "[]\n" if lead == "[" else "]\n"
