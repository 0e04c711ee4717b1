"""The ways in which delays may be spread. They speak for the ages that have not been seen yet.

Ages are cut into bins that widen, from a quarter hour to 30 days. A shape is given by its *growth*
in each bin: the log of the factor by which the share that has arrived grows there.
"""

import math

import numpy as np

from autobid.core.base.arrays import Floats
from autobid.core.base.instants import DAY_US, HOUR_US, QUARTER_HOUR_US

LONGEST_DELAY_US = 30 * DAY_US
BINS = 24
EDGES_US = np.append(0, np.geomspace(QUARTER_HOUR_US, LONGEST_DELAY_US, BINS))
WIDTHS_US = np.diff(EDGES_US)

_MEDIANS_US = np.geomspace(HOUR_US / 4, 16 * DAY_US, 24)
# The share that comes at once beside the delayed, and how common that is. Most feeds are of one
# kind, or have a few stragglers.
_PROMPT_SHARES = {0.0: 5, 0.25: 0.3, 0.5: 0.3, 0.75: 0.3, 0.9: 1, 0.97: 2, 0.995: 3}
_LOG_SPREADS = (0.5, 1.0, 1.5, 2.0)  # of log-normal delays, from even to heavy-tailed
_LEAST_SHARE = 1e-3  # so that no shape calls an early or a late event impossible
_NO_DELAY_CHANCE = 0.5
# Before any evidence, a median delay is taken to lie around a day, give or take this in logs.
_MEDIAN_LOG_SPREAD = 1.5


def _delayed_shares(median_us: float) -> list[Floats]:
    """For each family of delays, the share that has arrived at each edge."""
    # At the tick that first counts it, an event is already half a quarter hour old.
    ratio = (EDGES_US + QUARTER_HOUR_US / 2) / median_us
    shares = [1 - 0.5**ratio]
    for spread in _LOG_SPREADS:
        scores = np.log(ratio) / (spread * math.sqrt(2))
        shares.append(np.array([(1 + math.erf(score)) / 2 for score in scores]))
    return [share / share[-1] for share in shares]


def _all_shapes() -> tuple[Floats, Floats]:
    """Each shape's share arrived at the edges, and its chance. The first has no delay."""
    shares = []
    weights = []
    for median_us in _MEDIANS_US:
        score = math.log(median_us / DAY_US) / _MEDIAN_LOG_SPREAD
        for delayed in _delayed_shares(median_us):
            for prompt, weight in _PROMPT_SHARES.items():
                shares.append(prompt + (1 - prompt) * delayed)
                weights.append(weight * math.exp(-(score**2) / 2))
    chances = np.array(weights) * (1 - _NO_DELAY_CHANCE) / sum(weights)
    arrived = np.array([np.ones(BINS + 1), *shares])
    stray = np.linspace(_LEAST_SHARE, 2 * _LEAST_SHARE, BINS + 1)
    arrived = arrived * (1 - 2 * _LEAST_SHARE) + stray
    return arrived, np.append(_NO_DELAY_CHANCE, chances)


ARRIVED, _CHANCES = _all_shapes()
ARRIVED_BY_BIN = (ARRIVED[:, :-1] + ARRIVED[:, 1:]) / 2
GROWTH = np.diff(np.log(ARRIVED))
LOG_GROWTH = np.log(GROWTH)
_LOG_CHANCES = np.log(_CHANCES)


def chances_given(log_likelihood: Floats) -> Floats:
    """Each shape's chance, by Bayes's rule."""
    log_chances = _LOG_CHANCES + log_likelihood
    chances = np.exp(log_chances - log_chances.max())
    normalized: Floats = chances / chances.sum()
    return normalized


def bins_of(ages_us: Floats | np.ndarray) -> np.ndarray:
    return np.clip(np.searchsorted(EDGES_US, ages_us, side="right") - 1, 0, BINS - 1)
