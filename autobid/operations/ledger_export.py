"""The ledger as finance gets it: a public table, in batches."""

from collections.abc import Iterable, Iterator
from datetime import date

import polars as pl

from autobid.core.base.money import in_currency
from autobid.errors import InputError
from autobid.service.ports.history import History
from autobid.tables import spreadsheet_safe

# ISO 8601 in UTC, with a fraction of a second only if there is one.
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.fZ"


def ledger_table(
    history: History, first: date | None, last: date | None, campaign_id: str | None
) -> Iterator[pl.DataFrame]:
    if first and last and last < first:
        raise InputError(
            f"The ledger's last day, {last}, is before its first, {first}. Swap them."
        )
    period_start = pl.from_epoch("period_start_us", "us")
    for rows in history.ledger(first, last, campaign_id):
        yield rows.select(
            "campaign_id",
            "day",
            "currency",
            in_currency(rows["delivered_micros"]),
            in_currency(rows["refunded_micros"]),
            in_currency(rows["billable_micros"]),
            period_start=period_start.dt.to_string(_TIME_FORMAT),
        )


def as_csv(batches: Iterable[pl.DataFrame]) -> Iterator[str]:
    for number, rows in enumerate(batches):
        safe = spreadsheet_safe(rows)
        yield safe.write_csv(include_header=number == 0, float_scientific=False)


def as_json(batches: Iterable[pl.DataFrame]) -> Iterator[str]:
    """One array of rows. It opens with the first batch, so an error leaves no half document."""
    is_open = False
    for rows in batches:
        if rows.is_empty():
            continue
        without_brackets = rows.write_json()[1:-1]
        yield ("," if is_open else "[") + without_brackets
        is_open = True
    yield "]\n" if is_open else "[]\n"
