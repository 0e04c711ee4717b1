"""A shard that has lost its state posts some spend again. The books take it only once.

Each posting says what the engine takes its period's net spend to be. As long as the books agree,
postings are booked as they are. Where the two differ:

- A count that rests on an imported balance is the truth, and the books are brought to it.
- Charges from before the period's last posting may be in the books already. They are booked only as
  far as the engine's count is ahead. Nothing is erased, since the engine may lack spend.
- Later charges are new, and are booked whole.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from autobid.core.budgets.billing import NET, PERIOD

_Posting = dict[str, Any]


def without_repeats(postings: pl.DataFrame, periods: pl.DataFrame) -> pl.DataFrame:
    """The postings, less the delivered amounts that these periods hold already."""
    doubtful = _doubtful_postings(postings, periods)
    if doubtful.is_empty():
        return postings
    amounts: list[int] = []
    for _, of_period in groupby(doubtful.iter_rows(named=True), itemgetter(*PERIOD)):
        amounts.extend(_new_amounts(list(of_period)))
    delivered = postings["delivered_micros"].clone()
    return postings.with_columns(delivered.scatter(doubtful["row"], amounts))


def _doubtful_postings(postings: pl.DataFrame, periods: pl.DataFrame) -> pl.DataFrame:
    """Every posting of each period on whose spend the engine and the books differ, by period."""
    books = periods.select(*PERIOD, booked_micros="net_micros", booked_us="time_us")
    numbered = postings.with_row_index("row")
    numbered = numbered.join(books, on=PERIOD, how="left", maintain_order="left")
    numbered = numbered.with_columns(pl.col("booked_micros", "booked_us").fill_null(0))
    net_if_booked = pl.col("booked_micros") + NET.cum_sum().over(PERIOD)
    differing = numbered.filter(net_if_booked != pl.col("spent_micros"))
    return numbered.join(differing, on=PERIOD, how="semi").sort(*PERIOD, "row")


def _new_amounts(postings: list[_Posting]) -> Iterator[int]:
    """What to book as delivered for each of one period's postings."""
    net_micros = postings[0]["booked_micros"]
    booked_us = postings[0]["booked_us"]
    for tick_us, of_tick in groupby(postings, itemgetter("time_us")):
        for posting in of_tick:
            net_micros -= posting["refunded_micros"]
            amount_micros = _new_amount(posting, net_micros, booked_us)
            net_micros += amount_micros
            yield amount_micros
        booked_us = max(booked_us, tick_us)


def _new_amount(posting: _Posting, net_micros: int, booked_us: int) -> int:
    delivered_micros: int = posting["delivered_micros"]
    if posting["spent_micros"] is None:
        return delivered_micros
    ahead_micros: int = posting["spent_micros"] - net_micros
    if posting["stated"]:
        return ahead_micros
    may_be_booked = posting["since_us"] <= booked_us
    if may_be_booked:
        return min(delivered_micros, max(ahead_micros, 0))
    return delivered_micros
