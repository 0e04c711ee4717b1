"""Tell counts and measurements from codes, which look the same in a file.

Every value is a category. A column of amounts also gets features for its magnitude, which on codes
would only add noise and work.
"""

import numpy as np

from autobid.core.base.arrays import Floats, Ints
from autobid.models.ctr.text import Spans, read_amounts

_QUANTILES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
_NUMERIC_SHARE = 0.9
_FEWEST_VALUES = 8
_TREND_BY_CHANCE = 4.6  # χ² with two degrees of freedom passes it one time in ten
# How far one value's log odds usually stray from its neighbours'.
_OWN_EFFECT_VARIANCE = 0.1


def find_knots(spans: Spans, surprises: Floats) -> tuple[float, ...]:
    """A column's quantiles if it holds amounts, else nothing.

    `surprises` are clicks less their mean.
    """
    amounts, present = read_amounts(spans)
    known = np.isfinite(amounts)
    if known.sum() < max(_NUMERIC_SHARE * present, 1):
        return ()
    values, which, counts = np.unique(
        amounts[known], return_inverse=True, return_counts=True
    )
    measured = bool((values != np.floor(values)).any()) or len(values) > len(which) / 2
    if not measured and not _is_ordered(which, counts, surprises[known]):
        return ()
    knots = np.unique(
        values[np.searchsorted(np.cumsum(counts), np.multiply(_QUANTILES, len(which)))]
    )
    return tuple(knots.tolist()) if len(knots) > 2 else ()


def _is_ordered(which: Ints, counts: Ints, surprises: Floats) -> bool:
    if len(counts) < _FEWEST_VALUES:
        return False
    return (
        _neighbours_are_as_common(counts)
        or _trend(which, counts, surprises) > _TREND_BY_CHANCE
    )


def _neighbours_are_as_common(counts: Ints) -> bool:
    """Counts thin out smoothly, while a popular code can lie next to a rare one."""
    levels = np.log(counts)
    return bool(np.mean(np.diff(levels) ** 2) < 0.8 * levels.var())


def _trend(which: Ints, counts: Ints, surprises: Floats) -> float:
    """A χ² for a slope and a bend in the click rate along the values.

    Each distinct value is one witness, so that a popular code with a high rate is not a trend.
    """
    damping = 1 / (1 + _OWN_EFFECT_VARIANCE * surprises.var() * counts)
    excess = damping * np.bincount(which, surprises - surprises.mean())
    rank = (np.cumsum(counts) - counts / 2) / len(which) - 0.5
    total = 0.0
    for shape in (rank, rank**2):
        terms = excess * (shape - np.average(shape, weights=damping * counts))
        total += terms.sum() ** 2 / ((terms**2).sum() or 1)
    return total
