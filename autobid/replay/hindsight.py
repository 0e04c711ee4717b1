"""The best constant bid in hindsight, for each campaign and period, in one pass and bounded memory.
The best constant bid buys the cheapest clicks until their expected cost fills the budget.
Auctions are summed in bins of log price, which start 0.006% wide and widen only if there are too
many of them.
"""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.core.base.columns import Columns, column
from autobid.replay.auctions import Auctions

_BINS_PER_E = 2**14
_BIN_BITS = 20
_MOST_WIDENINGS = 13
_FRESH_ROWS = 1_000_000


@dataclass
class _Bins(Columns):
    key: Ints = column(0)
    """The period's number, then the bin's."""
    cost_micros: Floats = column(0.0)
    clicks: Floats = column(0.0)


@dataclass
class _Periods(Columns):
    row: Ints = column(0)
    budget_micros: Floats = column(0.0)


@dataclass
class Best(Columns):
    """Per campaign, summed over its periods."""

    clicks: Floats = column(0.0)
    spend_micros: Floats = column(0.0)
    spend_times_bid: Floats = column(0.0)

    @property
    def bid_micros(self) -> Floats:
        """The periods' best bids, averaged by their spend."""
        return self.spend_times_bid / np.where(
            self.spend_micros > 0, self.spend_micros, np.nan
        )


class Hindsight:
    def __init__(self, max_bid_micros: Ints) -> None:
        size = len(max_bid_micros)
        self._max_bid_micros = max_bid_micros.astype(np.float64)
        self._ceiling_micros = self._max_bid_micros.copy()
        self._periods = _Periods(np.arange(size), np.zeros(size))
        self._current = np.arange(size)
        self._most_bins = min(max(60 * size, 400_000), 3_000_000)
        self._widenings = 0
        self._bins, self._fresh, self._fresh_rows = _Bins(), list[_Bins](), 0
        self._settled = Best()
        self._settled.grow(size)

    def begin(self, rows: Ints, budget_micros: Floats) -> None:
        """Start these campaigns on a new period."""
        self._current[rows] = len(self._periods) + np.arange(len(rows))
        self._periods = _Periods.concat([self._periods, _Periods(rows, budget_micros)])
        self._ceiling_micros[rows] = self._max_bid_micros[rows]

    def add(self, auctions: Auctions, may_serve: Bools) -> None:
        at = np.flatnonzero(
            may_serve & (auctions.price_micros <= self._ceiling_micros[auctions.row])
        )
        log_price = np.log(np.maximum(auctions.price_micros[at], 1))
        key = self._current[auctions.row[at]] << _BIN_BITS | (
            log_price * _BINS_PER_E
        ).astype(np.int64)
        weight = auctions.weight[at]
        self._fresh.append(
            _Bins(
                key, auctions.expected_micros[at] * weight, auctions.pctr[at] * weight
            )
        )
        self._fresh_rows += len(at)
        if self._fresh_rows > max(self._most_bins, _FRESH_ROWS):
            self._gather()
            closed = self._period != self._current[self._periods.row[self._period]]
            self._settle(self._bins.take(closed), self._settled)
            self._bins = self._bins.take(~closed)
            self._drop_unaffordable()

    def best(self, allowed_micros: Floats) -> Best:
        """So far, if the latest periods may spend only this much: the log may end inside them."""
        self._periods.budget_micros[self._current] = allowed_micros
        self._gather()
        best = deepcopy(self._settled)
        self._settle(self._bins, best)
        return best

    @property
    def _period(self) -> Ints:
        return self._bins.key >> _BIN_BITS

    def _gather(self) -> None:
        bins = _Bins.concat([self._bins, *self._fresh])
        self._fresh, self._fresh_rows = [], 0
        bins = bins.take(np.argsort(bins.key))
        steps = bins.key ^ np.append(-(1 << _BIN_BITS), bins.key[:-1])
        while (
            self._widenings < _MOST_WIDENINGS
            and np.count_nonzero(steps >> self._widenings) > self._most_bins
        ):
            self._widenings += 1
        starts = np.flatnonzero(steps >> self._widenings)
        sums = (
            np.add.reduceat(values, starts)
            for values in (bins.cost_micros, bins.clicks)
        )
        self._bins = _Bins(
            bins.key[starts] >> self._widenings << self._widenings, *sums
        )

    def _drop_unaffordable(self) -> None:
        """More auctions only lower the best bid, so what is too dear now stays too dear."""
        dear = self._left_micros(self._bins) <= 0
        dropped = self._bins.take(dear)
        rows = self._periods.row[dropped.key >> _BIN_BITS]
        np.minimum.at(self._ceiling_micros, rows, self._price_micros(dropped, 0.0))
        self._bins = self._bins.take(~dear)

    def _settle(self, bins: _Bins, best: Best) -> None:
        left_micros, period = self._left_micros(bins), bins.key >> _BIN_BITS
        share = np.clip(left_micros / np.maximum(bins.cost_micros, 1e-9), 0, 1)
        bid_micros = np.zeros(len(self._periods))
        np.maximum.at(bid_micros, period, self._price_micros(bins, share) * (share > 0))
        rows, spend_micros = self._periods.row[period], share * bins.cost_micros
        np.add.at(best.clicks, rows, share * bins.clicks)
        np.add.at(best.spend_micros, rows, spend_micros)
        np.add.at(best.spend_times_bid, rows, spend_micros * bid_micros[period])

    def _left_micros(self, bins: _Bins) -> Floats:
        """What is left of the period's budget when every cheaper bin is bought."""
        period = bins.key >> _BIN_BITS
        before = np.cumsum(bins.cost_micros) - bins.cost_micros
        left: Floats = self._periods.budget_micros[period] - (
            before - before[np.searchsorted(period, period)]
        )
        return left

    def _price_micros(self, bins: _Bins, share: Floats | float) -> Floats:
        """The price that far into each bin."""
        position = (bins.key & (1 << _BIN_BITS) - 1) + share * (1 << self._widenings)
        return np.asarray(np.exp(position / _BINS_PER_E))
