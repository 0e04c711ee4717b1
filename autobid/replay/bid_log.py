"""`bids.csv`: a row whenever a campaign's bid changes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Codes, Ints
from autobid.core.base.columns import Columns, column
from autobid.core.base.money import MICROS
from autobid.core.base.reasons import Reason, reason_texts
from autobid.tables import TableWriter

PERIOD_OVER = max(Reason) + 1
"""The ad server's own reason, for a period that ends between two ticks."""

_REASONS = pl.Series(
    [*reason_texts(np.arange(PERIOD_OVER, dtype=np.uint8)), "its period has ended"]
)
_BUFFERED_ROWS = 500_000


@dataclass
class _Changes(Columns):
    time_us: Ints = column(0)
    row: Ints = column(0)
    bid_micros: Ints = column(0)
    reason: Codes = column(0, np.uint8)
    strategy: Ints = column(0)


class BidLog:
    """Rows go out in time order, if no earlier change is still to come at a `flush`."""

    def __init__(
        self, writer: TableWriter, campaign_ids: pl.Series, strategies: list[str]
    ) -> None:
        self._writer, self._campaign_ids = writer, campaign_ids
        self._strategies = pl.Series(strategies, dtype=pl.String)
        self._changes: list[_Changes] = []
        self._rows = 0

    def add(
        self,
        strategy: int,
        time_us: Ints | int,
        rows: Ints,
        bid_micros: Ints,
        reason: Codes,
    ) -> None:
        if len(rows):
            times_us = np.broadcast_to(time_us, len(rows))
            self._changes.append(
                _Changes(
                    times_us, rows, bid_micros, reason, np.full(len(rows), strategy)
                )
            )
            self._rows += len(rows)

    def flush(self, *, only_if_full: bool = False) -> None:
        if only_if_full and self._rows < _BUFFERED_ROWS:
            return
        changes = _Changes.concat(self._changes)
        self._changes, self._rows = [], 0
        changes = changes.take(np.argsort(changes.time_us, kind="stable"))
        frame = {
            "time": pl.Series(changes.time_us).cast(pl.Datetime("us", "UTC")),
            "campaign_id": self._campaign_ids.gather(changes.row),
            "bid": changes.bid_micros / MICROS,
            "reason": _REASONS.gather(changes.reason.astype(np.int64)),
            "strategy": self._strategies.gather(changes.strategy),
        }
        self._writer.write(pl.DataFrame(frame))
