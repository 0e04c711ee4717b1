"""Bid landscapes: what one auction brings on average, at every bid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from autobid.core.base.arrays import Floats, Ints

PriceLaw = Literal["lognormal", "clustered", "two-humped"]

# Tables are indexed by level: the logarithm of the bid over the campaign's price scale.
LOWEST_LEVEL = -6.0
LEVEL_STEP = 0.02
LEVELS = LOWEST_LEVEL + LEVEL_STEP * np.arange(601, dtype=np.float64)


@dataclass(frozen=True)
class Landscapes:
    """Rising tables, one row per kind of campaign and one column per level.

    `clicks` and `cost` are for a click rate of one, and `cost` is in units of the price scale.
    """

    wins: Floats
    clicks: Floats
    cost: Floats

    @classmethod
    def of_law(cls, law: PriceLaw, spreads: Floats, first_price: bool) -> "Landscapes":
        """Tabulate auctions with one price to beat, for each spread of its logarithm."""
        middle = LEVELS - LEVEL_STEP / 2
        z = middle / spreads[:, None]
        if law == "lognormal":
            density = np.exp(-(z**2) / 2)
        elif law == "two-humped":  # cheap auctions and dear ones, with few between
            density = np.exp(-(((z + 1) / 0.4) ** 2) / 2)
            density += np.exp(-(((z - 1) / 0.4) ** 2) / 2)
        else:  # nothing under a floor, a cluster of cheap auctions, and a heavy tail of dear ones
            cluster = 0.8 * np.exp(-(((z + 0.9) / 0.35) ** 2) / 2)
            tails = (1 + z**2 / 3) ** -2
            density = (cluster + tails) * (z > -2.2)
        density /= density.sum(axis=1, keepdims=True)
        # Where our ad fits badly, its click rate is low and so its price per click is high.
        shown = density * np.exp(0.3 * np.clip(middle, -2, 2))
        clicks = density.cumsum(axis=1)
        cost = (
            clicks * np.exp(LEVELS)
            if first_price
            else (density * np.exp(middle)).cumsum(axis=1)
        )
        return cls(
            shown.cumsum(axis=1) / shown.sum(axis=1, keepdims=True), clicks, cost
        )

    def level_for(self, kind: Ints, cost: Floats) -> Floats:
        """The level at which an auction costs this much on average: the inverse of `cost`."""
        keys, top = self._cost_keys
        wanted = kind + 0.5 * np.clip(cost / top[kind], 0, 1)
        return np.interp(wanted, keys, np.tile(LEVELS, len(top)))

    @cached_property
    def _cost_keys(self) -> tuple[Floats, Floats]:
        """All rows laid end to end as one rising sequence, so that a single search serves them."""
        top = self.cost[:, -1]
        return (
            np.arange(len(top))[:, None] + 0.5 * self.cost / top[:, None]
        ).ravel(), top


def look_up(table: Floats, kind: Ints, level: Floats) -> Floats:
    """Interpolate a table at each level; `kind` broadcasts against `level`."""
    place = np.clip((level - LOWEST_LEVEL) / LEVEL_STEP, 0, len(LEVELS) - 1.000001)
    column = place.astype(np.int64)
    cell = kind * len(LEVELS) + column
    below = table.take(cell)
    return np.asarray(below + (place - column) * (table.take(cell + 1) - below))
