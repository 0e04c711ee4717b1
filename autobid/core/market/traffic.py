"""When traffic comes: the weekly shape of each market, given or learned, and its seasons."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.core.base.instants import DAY_US, HOUR_US, WEEK_US
from autobid.core.campaigns.roster import coded

_HOURS = 168
_MIN_RELATIVE_SHARE = 0.01  # an hour said to be empty may still see some traffic
_RELEARN_US = 6 * HOUR_US
_MEMORY_US = 8 * WEEK_US
_GIVEN = {
    "market": pl.String,
    "weekday": pl.Int64,
    "hour": pl.Int64,
    "share": pl.Float64,
}
_SEASONS = {"market": pl.String, "date": pl.Date, "factor": pl.Float64}


@dataclass
class Learned:
    """Events by market and hour of the week, against what even traffic would have brought."""

    markets: list[str] = field(default_factory=list)
    observed: Floats = field(default_factory=lambda: np.zeros((0, _HOURS)))
    expected: Floats = field(default_factory=lambda: np.zeros((0, _HOURS)))
    shape: Floats = field(default_factory=lambda: np.ones((0, _HOURS)))
    next_us: int | None = None

    def align(self, markets: list[str]) -> None:
        if markets != self.markets:
            old = {market: row for row, market in enumerate(self.markets)}
            rows = [old.get(market, -1) for market in markets]
            self.observed, self.expected, self.shape = (
                np.vstack([table, np.full(_HOURS, fill)])[rows]
                for table, fill in (
                    (self.observed, 0.0),
                    (self.expected, 0.0),
                    (self.shape, 1.0),
                )
            )
            self.markets = markets

    def relearn(self, now_us: int) -> bool:
        """Renew the shape if it is time, and say so. It takes one whole day to begin."""
        if self.next_us is None:
            self.next_us = now_us + DAY_US
        if now_us < self.next_us:
            return False
        self.next_us = now_us + _RELEARN_US
        # Each hour of the week leans on its hour of the day, and each market on the fleet.
        observed, expected = (
            table.reshape(-1, 7, 24) for table in (self.observed, self.expected)
        )
        fleet = (observed.sum(axis=(0, 1)) + 10) / (expected.sum(axis=(0, 1)) + 10)
        daily = (observed.sum(axis=1) + 100 * fleet) / (expected.sum(axis=1) + 100)
        self.shape = ((observed + 300 * daily[:, None]) / (expected + 300)).reshape(
            -1, _HOURS
        )
        self.observed *= 1 - _RELEARN_US / _MEMORY_US
        self.expected *= 1 - _RELEARN_US / _MEMORY_US
        return True


@dataclass
class Traffic:
    given: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_GIVEN))
    seasons: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_SEASONS))
    learned: Learned = field(default_factory=Learned)

    def update(
        self, traffic: pl.DataFrame | None, seasons: pl.DataFrame | None
    ) -> None:
        """Replace the markets that the tables name."""
        if traffic is not None:
            self.given = _replace_markets(self.given, traffic)
        if seasons is not None:
            self.seasons = _replace_markets(self.seasons, seasons)

    def shapes(self, markets: list[str]) -> tuple[Floats, Bools]:
        """Each market's hourly shape with a mean of 1, and whether it has to be learned."""
        self.learned.align(markets)
        names = coded(self.given["market"])
        table = np.full((len(names.names), 7, 24), np.nan)
        table[
            names.code,
            self.given["weekday"].to_numpy() - 1,
            self.given["hour"].to_numpy(),
        ] = self.given["share"]
        # A weekday that the table leaves out is like the others; an hour that it leaves out is empty.
        listed = ~np.isnan(table).all(axis=2, keepdims=True)
        table = np.nan_to_num(table)
        table = np.where(
            listed,
            table,
            table.sum(axis=1, keepdims=True) / listed.sum(axis=1, keepdims=True),
        )
        rows = _rows_by_market(names.names, markets)
        shapes = self.learned.shape.copy()
        shapes[rows >= 0] = table.reshape(-1, _HOURS)[rows[rows >= 0]]
        shapes = np.maximum(
            shapes / np.maximum(shapes.mean(axis=1, keepdims=True), 1e-300),
            _MIN_RELATIVE_SHARE,
        )
        return shapes / shapes.mean(axis=1, keepdims=True), rows < 0

    def factors(self, markets: list[str]) -> tuple[int, Floats]:
        """The first day of the seasons table, and each market's factor for every day from there."""
        day = self.seasons["date"].to_physical().to_numpy().astype(np.int64)
        names = coded(self.seasons["market"])
        table = np.full((len(names.names) + 1, int(np.ptp(day)) + 1), np.nan)
        table[names.code, day - day.min()] = self.seasons["factor"]
        everywhere = np.nan_to_num(table[0 if names.names[0] == "" else -1], nan=1.0)
        own = table[_rows_by_market(names.names, markets)]
        return int(day.min()), np.maximum(
            np.where(np.isnan(own), everywhere, own), _MIN_RELATIVE_SHARE
        )


def _replace_markets(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    new = new.select(old.columns).cast(old.schema)
    return pl.concat(
        [old.join(new, on="market", how="anti", maintain_order="left"), new]
    )


def _rows_by_market(names: list[str], markets: list[str]) -> Ints:
    """The row for each market, else the row without a market, else -1."""
    rows = {name: row for row, name in enumerate(names)}
    fallback = rows.get("", -1)
    if len(names) == 1:
        rows[""] = 0  # campaigns that name no market take the table's only one
    return np.array([rows.get(market, fallback) for market in markets], np.int64)
