"""Sums by campaign and price, on one logarithmic grid of prices."""

import numpy as np
from numpy.typing import NDArray

from autobid.core.base.arrays import Floats, Ints

# The R20 preferred numbers: round prices about 12% apart.
_STEPS = (
    100,
    112,
    125,
    140,
    160,
    180,
    200,
    224,
    250,
    280,
    315,
    355,
    400,
    450,
    500,
    560,
    630,
    710,
    800,
    900,
)
_DECADES = range(-5, 9)
BINS_A_DECADE = len(_STEPS)

# Bin k holds the prices above EDGES[k - 1], up to and including EDGES[k].
EDGES = np.array(
    [float(f"{step}e{decade - 2}") for decade in _DECADES for step in _STEPS]
)
FLOORS = np.concatenate([[0.0], EDGES[:-1]])
MIDDLES = (FLOORS + EDGES) / 2
# In log price, against an even grid: rounding makes some bins a tenth wider than others.
WIDTHS = np.append(1.0, np.diff(np.log10(EDGES)) * BINS_A_DECADE)


# A float's leading bits place it within 7%, less than any bin's width, so one comparison finishes
# the search. That is several times faster than bisecting.
_DROPPED_BITS = 48
_FIRST_GUESS = np.searchsorted(
    EDGES, (np.arange(0x7FF0) << _DROPPED_BITS).view(np.float64)
)


def bin_of(prices: Floats) -> Ints:
    """Each price's bin. No price may be negative, or above the grid."""
    guess: Ints = _FIRST_GUESS[np.abs(prices).view(np.int64) >> _DROPPED_BITS]
    return guess + (prices > EDGES[guess])


_MOST_WIDE_PAGES = 400_000


class Histograms:
    """A few sums for each campaign and bin. A campaign takes room only for the decades it uses.

    A large fleet's sums take 32 bits each, which halves the memory and slows adding.
    """

    def __init__(self, sums: int) -> None:
        self._page = np.zeros((0, len(_DECADES)), np.int32)  # page 0 stays empty
        self._sums: list[NDArray[np.floating]] = [
            np.zeros((1, BINS_A_DECADE)) for _ in range(sums)
        ]
        self._pages = 1

    def grow(self, campaigns: int) -> None:
        self._page = np.pad(self._page, ((0, campaigns - len(self._page)), (0, 0)))

    def add(self, campaign: Ints, bins: Ints, *values: Floats) -> None:
        decade, step = np.divmod(bins, BINS_A_DECADE)
        slot = campaign * len(_DECADES) + decade
        table = self._page.reshape(-1)
        page = table[slot]
        if not page.all():
            new = np.unique(slot[page == 0])
            table[new] = np.arange(self._pages, self._pages + len(new))
            self._make_room(self._pages + len(new))
            page = table[slot]
        cell = page.astype(np.int64) * BINS_A_DECADE + step
        if self._sums[0].dtype == np.float32:
            # Row by row, a busy cell would soon be too large for 32 bits to notice one more.
            cell, inverse = np.unique(cell, return_inverse=True)
            for sums, value in zip(self._sums, values, strict=True):
                sums.reshape(-1)[cell] += np.bincount(inverse, value)
            return
        for sums, value in zip(self._sums, values, strict=True):
            np.add.at(sums.reshape(-1), cell, value)

    def _make_room(self, pages: int) -> None:
        for index, sums in enumerate(self._sums):
            if len(sums) < pages:
                dtype = np.float32 if pages > _MOST_WIDE_PAGES else np.float64
                self._sums[index] = np.zeros((pages * 3 // 2, BINS_A_DECADE), dtype)
                self._sums[index][: self._pages] = sums[: self._pages]
        self._pages = pages

    def scale(self, factor: float) -> None:
        for sums in self._sums:
            sums[: self._pages] *= factor

    def decades(self) -> Ints:
        """The decades that any campaign uses."""
        return np.flatnonzero(self._page.any(axis=0))

    def dense(self, campaigns: Ints, decades: slice) -> list[Floats]:
        """Each sum as a table of campaigns by bins."""
        pages = self._page[campaigns, decades]
        return [
            sums[pages].reshape(len(campaigns), -1).astype(np.float64, copy=False)
            for sums in self._sums
        ]
