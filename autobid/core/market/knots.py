"""From a spend curve's points to knots: straight lines in log bid and log spend, in micros."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from autobid.core.base.arrays import TINY, Floats, Ints, Reals
from autobid.core.base.columns import Columns, column
from autobid.core.base.money import MICROS

WIDTH = 32
DEFAULT_UNCERTAINTY = 0.3

_MAX_POINTS = WIDTH - 2  # the first and last knot only set the slopes beyond the points
_MIN_SLOPE = 1e-3  # a flat stretch could not be inverted
_MIN_LOG_GAP = 1e-9  # between the bids of two points
_FLAT_TOLERANCE = 1e-6  # spend this close to the highest counts as the highest
_LOWEST_PAID_SHARE = 0.05
_JUST_OVER_ONE = 1.001  # keeps the elasticity finite where clicks cost the whole bid
_LONE_POINT_SLOPES = (1, 3)
# Beyond the points the market is unknown. Too flat a guess would make the loop overreact.
_SLOPES_BELOW = (1.5, 5)
_SLOPES_ABOVE = (0.5, 3)

KnotTable = NDArray[np.float32]


@dataclass
class Knots(Columns):
    size: Ints = column(0, stored="size")
    """How many are in use. With none, spend is taken to be in proportion to the bid."""
    log_bid: KnotTable = column(np.inf, np.float32, WIDTH, stored="log_bid")
    log_spend: KnotTable = column(np.inf, np.float32, WIDTH, stored="log_spend")
    log_cpc: KnotTable = column(np.inf, np.float32, WIDTH, stored="log_cpc")
    uncertainty: Floats = column(DEFAULT_UNCERTAINTY, stored="uncertainty")
    """The standard deviation of log spend."""
    full_bid_micros: Floats = column(np.inf, stored="full_bid_micros")
    """Where the curve goes flat for good, if it does."""
    top_bid_micros: Floats = column(0.0, stored="top_bid_micros")
    """The highest bid that still spends more."""
    winning_bid_micros: Floats = column(0.0, stored="winning_bid_micros")
    """The lowest that spends anything."""
    losing_bid_micros: Floats = column(0.0, stored="losing_bid_micros")
    """The highest that spends nothing, if the curve has one."""


def elasticity_from(paid_share: Reals) -> Reals:
    """How fast log spend grows with log bid, given the cost per click over the bid.

    At second price the bid is the cost of one more click, so its gap to the average cost tells.
    """
    return 1 / (_JUST_OVER_ONE - paid_share)


def fit_knots(points: pl.DataFrame) -> tuple[Ints, Knots]:
    """The rows and their knots, from points sorted by `row` and bid.

    A curve that never spends says nothing, and is left out.
    """
    kept = _usable(points)
    rows, first, count = np.unique(
        kept["row"].to_numpy(), return_index=True, return_counts=True
    )
    bid = kept["bid"].to_numpy()
    spend = kept["spend"].to_numpy()
    most_spend = np.maximum(kept["clicks"].to_numpy() * bid, TINY)
    paid_share = np.clip(spend / most_spend, _LOWEST_PAID_SHARE, 1.0)
    used = np.minimum(count, _MAX_POINTS)
    picked = _evenly_picked(first, count, used)
    log_bid = np.log(bid[picked] * MICROS)
    log_spend = np.log(spend[picked] * MICROS)
    log_spend += _MIN_SLOPE * (log_bid - log_bid[:, :1])

    middle = first + count // 2
    goes_flat = kept["goes_flat"].to_numpy()[first]
    below, above = _outer_slopes(log_bid, log_spend, used, paid_share[middle])
    above[goes_flat] = _SLOPES_ABOVE[0]
    uncertainty = kept["uncertainty"].fill_null(DEFAULT_UNCERTAINTY).to_numpy()
    top_bid_micros = bid[first + count - 1] * MICROS
    return rows, Knots(
        size=used + 2,
        log_bid=_with_outer_knots(log_bid, used),
        log_spend=_with_outer_knots(log_spend, used, below, above),
        log_cpc=_with_outer_knots(log_bid + np.log(paid_share)[picked], used),
        uncertainty=uncertainty[middle],
        full_bid_micros=np.where(goes_flat, top_bid_micros, np.inf),
        top_bid_micros=top_bid_micros,
        winning_bid_micros=np.ceil(bid[first] * MICROS),
        losing_bid_micros=kept["losing_bid"].to_numpy()[first] * MICROS,
    )


def _usable(points: pl.DataFrame) -> pl.DataFrame:
    """Drop points without spend and the flat tail, and iron out any dip."""
    spend = pl.col("spend")
    bid = pl.col("bid")
    is_highest = spend >= spend.max() * (1 - _FLAT_TOLERANCE)
    full_bid = bid.filter(is_highest).first().over("row")
    return (
        points.lazy()
        .with_columns(losing_bid=(bid * (spend.cum_max() <= 0)).max().over("row"))
        .filter((spend > 0) & (bid > 0))
        .with_columns(spend.cum_max().over("row"))
        .with_columns(full_bid=full_bid, last_bid=bid.last().over("row"))
        .filter(bid <= pl.col("full_bid"))
        .with_columns(goes_flat=pl.col("last_bid") > pl.col("full_bid"))
        .collect()
    )


def _evenly_picked(first: Ints, count: Ints, used: Ints) -> Ints:
    """For each curve, the positions of `used` of its points; then its last, repeated."""
    place = np.minimum(np.arange(_MAX_POINTS), used[:, None] - 1)
    gaps = np.maximum(used - 1, 1)
    picked: Ints = first[:, None] + place * (count - 1)[:, None] // gaps[:, None]
    return picked


def _outer_slopes(
    log_bid: Floats, log_spend: Floats, used: Ints, paid_share: Floats
) -> tuple[Floats, Floats]:
    """The elasticity of spend below each curve's first point, and above its last."""
    curves = np.arange(len(used))
    lone = np.clip(elasticity_from(paid_share), *_LONE_POINT_SLOPES)

    def slope(low: Ints | int, high: Ints | int) -> Floats:
        rise = log_spend[curves, high] - log_spend[curves, low]
        run = log_bid[curves, high] - log_bid[curves, low]
        return np.where(used > 1, rise / np.maximum(run, _MIN_LOG_GAP), lone)

    first = slope(0, 1)
    last = slope(np.maximum(used - 2, 0), used - 1)
    return np.clip(first, *_SLOPES_BELOW), np.clip(last, *_SLOPES_ABOVE)


def _with_outer_knots(
    values: Floats, used: Ints, below: Floats | float = 1.0, above: Floats | float = 1.0
) -> KnotTable:
    """Add a knot one unit of log bid below the first point, and one above the last."""
    curves = np.arange(len(used))
    table = np.full((len(used), WIDTH), np.inf, np.float32)
    table[:, 0] = values[:, 0] - below
    table[:, 1:-1] = np.where(np.arange(_MAX_POINTS) < used[:, None], values, np.inf)
    table[curves, used + 1] = values[curves, used - 1] + above
    return table
