"""Spend curves: straight lines between the given points, in log bid and log spend (both in micros)."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from autobid.core.base.arrays import Bools, Floats, Ints, Reals
from autobid.core.base.columns import Columns, column
from autobid.core.base.money import MICROS

_WIDTH = 32
_MAX_POINTS = (
    _WIDTH - 2
)  # the first and last knot only set the slopes beyond the given points
_MIN_SLOPE = 1e-3
_CHUNK_ROWS = 100_000
MAX_LOG_MICROS = 40.0  # beyond any real amount, yet a product of two stays finite in single precision
DEFAULT_UNCERTAINTY = 0.3

Table = NDArray[np.float32]


@dataclass
class Knots(Columns):
    size: Ints = column(0, stored="size")
    """How many knots are in use. With none, spend is taken to be in proportion to the bid."""
    log_bid: Table = column(np.inf, np.float32, _WIDTH, stored="log_bid")
    log_spend: Table = column(np.inf, np.float32, _WIDTH, stored="log_spend")
    log_cpc: Table = column(np.inf, np.float32, _WIDTH, stored="log_cpc")
    uncertainty: Floats = column(DEFAULT_UNCERTAINTY, stored="uncertainty")
    """The standard deviation of log spend."""
    full_bid_micros: Floats = column(np.inf, stored="full_bid_micros")
    """Where the curve goes flat for good, if it does."""


class _Lookup:
    """Reads the curves in one direction. Most campaigns stay on the same segment from tick to tick."""

    def __init__(self, size: Ints, xs: Table, ys: Table) -> None:
        self._size, self._xs, self._ys = size, xs, ys
        self._low = np.where(size > 0, np.inf, -np.inf).astype(np.float32)
        self._high = np.full(len(size), np.inf, np.float32)
        self._x0, self._y0 = np.zeros((2, len(size)), np.float32)
        self.slope = np.ones(len(size), np.float32)

    def __call__(self, x: Reals) -> Reals:
        left = np.flatnonzero((x < self._low) | (x >= self._high))
        for first in range(0, left.size, _CHUNK_ROWS):
            rows = left[first : first + _CHUNK_ROWS]
            self._find(rows, x[rows])
        y: Reals = self._y0 + self.slope * (x - self._x0)
        return y

    def _find(self, rows: Ints, x: Reals) -> None:
        last = self._size[rows] - 2
        above = self._xs.take(rows, axis=0) > x[:, None]
        above[:, -1] = True
        segment = np.clip(above.argmax(axis=1) - 1, 0, last)
        cell = rows * _WIDTH + segment
        x0, x1, y0, y1 = (
            table.take(cell + i) for table in (self._xs, self._ys) for i in (0, 1)
        )
        self._x0[rows], self._y0[rows] = x0, y0
        self.slope[rows] = np.maximum(y1 - y0, 1e-7) / np.maximum(x1 - x0, 1e-7)
        self._low[rows] = np.where(segment == 0, -np.inf, x0)
        self._high[rows] = np.where(segment == last, np.inf, x1)


@dataclass
class Curves:
    """One curve per campaign: what 30 days at a constant bid would spend."""

    knots: Knots = field(default_factory=Knots)

    @cached_property
    def present(self) -> Bools:
        return self.knots.size > 0

    @cached_property
    def log_spend_at(self) -> _Lookup:
        """Call with every campaign's log bid. Its `slope` is then the elasticity of spend there."""
        return _Lookup(self.knots.size, self.knots.log_bid, self.knots.log_spend)

    @cached_property
    def log_bid_for(self) -> _Lookup:
        return _Lookup(self.knots.size, self.knots.log_spend, self.knots.log_bid)

    @cached_property
    def log_cpc_at(self) -> _Lookup:
        return _Lookup(self.knots.size, self.knots.log_bid, self.knots.log_cpc)

    def spend_at(self, bid_micros: Reals | Ints) -> Reals:
        return np.exp(self.log_spend_at(np.log(np.maximum(bid_micros, 1.0))))

    def bid_for(
        self, spend_micros: Reals | Ints, rows: Ints | slice = slice(None)
    ) -> Reals:
        """The bids of `rows`, given every campaign's spend."""
        lookup = self.log_bid_for
        if isinstance(rows, np.ndarray):
            lookup = _Lookup(
                self.knots.size[rows],
                self.knots.log_spend[rows],
                self.knots.log_bid[rows],
            )
        return np.exp(
            np.minimum(
                lookup(np.log(np.maximum(spend_micros[rows], 1.0))), MAX_LOG_MICROS
            )
        )

    def grow(self, size: int) -> None:
        self.knots.grow(size)
        self._forget()

    def replace(self, rows: Ints, points: pl.DataFrame) -> Ints:
        """Take checked points, the i-th of which belongs to `rows[i]`. Returns the rows that changed."""
        bid = points["bid"].to_numpy()
        in_order = (
            (rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (bid[1:] >= bid[:-1]))
        ).all()
        points = points.select(
            "bid", "spend", "clicks", "uncertainty", row=pl.Series(rows)
        )
        points = points if in_order else points.sort("row", "bid")
        edges = np.searchsorted(
            points["row"].to_numpy(),
            np.arange(0, len(self.knots) + _CHUNK_ROWS, _CHUNK_ROWS),
        )
        changed = [np.zeros(0, np.int64)]
        for first, end in pairwise(edges.tolist()):
            owners, knots = _fit(points[first:end])
            differs = (self.knots.log_spend[owners] != knots.log_spend) | (
                self.knots.log_bid[owners] != knots.log_bid
            )
            changed.append(owners[differs.any(axis=1)])
            self.knots.put(owners, knots)
        self._forget()
        return np.concatenate(changed)

    def _forget(self) -> None:
        for name in ("present", "log_spend_at", "log_bid_for", "log_cpc_at"):
            self.__dict__.pop(name, None)


def _fit(points: pl.DataFrame) -> tuple[Ints, Knots]:
    """Knots from points sorted by row and bid. A curve that never spends says nothing and is left out."""
    kept = _usable(points)
    owners, first, size = np.unique(
        kept["row"].to_numpy(), return_index=True, return_counts=True
    )
    bid, spend, clicks = (kept[name].to_numpy() for name in ("bid", "spend", "clicks"))
    knots, each = Knots(), np.arange(len(owners))
    knots.grow(len(owners))
    used = np.minimum(size, _MAX_POINTS)
    place = np.arange(_MAX_POINTS)
    picked = (
        first[:, None]
        + np.minimum(place, used[:, None] - 1)
        * (size - 1)[:, None]
        // np.maximum(used - 1, 1)[:, None]
    )
    x, y = np.log(bid[picked] * MICROS), np.log(spend[picked] * MICROS)
    y += _MIN_SLOPE * (x - x[:, :1])  # a flat stretch could not be inverted

    paid_share = np.clip(spend / np.maximum(clicks * bid, 1e-12), 0.05, 1.0)
    middle = first + size // 2
    lone = np.clip(1 / (1.001 - paid_share[middle]), 1, 3)
    top, below = used - 1, np.maximum(used - 2, 0)
    low = np.where(
        used > 1, (y[:, 1] - y[:, 0]) / np.maximum(x[:, 1] - x[:, 0], 1e-9), lone
    )
    high = np.where(
        used > 1,
        (y[each, top] - y[each, below])
        / np.maximum(x[each, top] - x[each, below], 1e-9),
        lone,
    )
    flat = kept["flat_above"].to_numpy()[first]
    knots.full_bid_micros = np.where(flat, bid[first + size - 1] * MICROS, np.inf)
    # Beyond the points the market is unknown. Too flat a guess would make the loop overreact.
    for table, values, under, over in (
        (knots.log_bid, x, 1.0, 1.0),
        (knots.log_cpc, x + np.log(paid_share)[picked], 1.0, 1.0),
        (
            knots.log_spend,
            y,
            np.clip(low, 1.5, 5),
            np.where(flat, 0.5, np.clip(high, 0.5, 3)),
        ),
    ):
        table[:, 0] = values[:, 0] - under
        table[:, 1:-1] = np.where(place < used[:, None], values, np.inf)
        table[each, used + 1] = values[each, top] + over
    knots.size = used + 2
    knots.uncertainty = (
        kept["uncertainty"].fill_null(DEFAULT_UNCERTAINTY).to_numpy()[middle]
    )
    return owners, knots


def _usable(points: pl.DataFrame) -> pl.DataFrame:
    """Drop points without spend and the flat tail, and iron out any dip."""
    spend, bid = pl.col("spend"), pl.col("bid")
    full_bid = bid.filter(spend >= spend.max() * (1 - 1e-6)).first().over("row")
    return (
        points.lazy()
        .filter((spend > 0) & (bid > 0))
        .with_columns(spend.cum_max().over("row"))
        .with_columns(full_bid=full_bid, last_bid=bid.last().over("row"))
        .filter(bid <= pl.col("full_bid"))
        .with_columns(flat_above=pl.col("last_bid") > pl.col("full_bid"))
        .collect()
    )
