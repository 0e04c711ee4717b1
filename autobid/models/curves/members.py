"""The campaigns of a log, numbered, with what the campaigns table says of each."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.columns import Columns, column
from autobid.core.campaigns.schedule import QUARTERS_A_WEEK, parse_schedule

_UNLISTED = {
    "market": "",
    "timezone": "UTC",
    "schedule": None,
    "currency": "",
    "billing": "cpc",
}


@dataclass
class Members(Columns):
    market: Ints = column(0)
    zone: Ints = column(0)
    clock: Ints = column(0)
    """Campaigns with one market, zone and schedule see the same traffic at the same instants."""
    pool: Ints = column(0)
    """Campaigns with one market, currency and billing have comparable prices."""
    scheduled: Bools = column(False)
    pays_cpm: Bools = column(False)


class Register:
    """Code 0 of each kind is that of a campaign which the table does not list."""

    def __init__(self, campaigns: pl.DataFrame | None) -> None:
        self._dtype = pl.Categorical(pl.Categories.random())
        self._ids = pl.Series([], dtype=self._dtype)  # also keeps the numbering alive
        self.members = Members()
        table = pl.DataFrame([_UNLISTED], dict.fromkeys(_UNLISTED, pl.String))
        if campaigns is not None:
            table = pl.concat([table, campaigns.select(list(_UNLISTED))])
        market, self.markets = _coded(table.select("market"))
        zone, self.zones = _coded(table.select("timezone"))
        clock, self.clocks = _coded(table.select("market", "timezone", "schedule"))
        pool, self.pools = _coded(table.select("market", "currency", "billing"))
        if campaigns is not None:
            scheduled = table["schedule"].is_not_null()
            pays_cpm = table["billing"] == "cpm"
            listed = Members(
                market, zone, clock, pool, scheduled.to_numpy(), pays_cpm.to_numpy()
            )
            self.members.put(
                self.number(campaigns["campaign_id"]), listed.take(slice(1, None))
            )

    def number(self, ids: pl.Series) -> Ints:
        coded = ids.cast(self._dtype)
        numbers = coded.to_physical().to_numpy().astype(np.int64)
        if (new := numbers >= len(self.members)).any():
            self._ids = pl.concat([self._ids, coded.filter(new).unique()])
            self.members.grow(int(numbers.max()) + 1)
        return numbers

    def in_order(self) -> tuple[pl.Series, Ints]:
        """Ids, sorted, and their numbers. The numbers themselves can differ from run to run."""
        ids = self._ids.cast(pl.String).sort()
        return ids, self.number(ids)

    def open_quarters(self, clock: int) -> Bools:
        schedule = self.clocks["schedule"][clock]
        return (
            parse_schedule(schedule) if schedule else np.ones(QUARTERS_A_WEEK, np.bool_)
        )


def _coded(keys: pl.DataFrame) -> tuple[Ints, pl.DataFrame]:
    distinct = keys.unique(maintain_order=True)
    joined = keys.join(
        distinct.with_row_index(),
        on=keys.columns,
        nulls_equal=True,
        maintain_order="left",
    )
    return joined["index"].to_numpy().astype(np.int64), distinct
