"""The fast mode's inner loop: one quarter hour of impressions and clicks, drawn from landscapes.

Every draw is a hash of the campaign and of the tick or the click's number. Two strategies therefore
have the same luck: a campaign's tenth click comes after the same sum of click chances under both.
"""

import math

import numpy as np
from numba import njit

from autobid.core.base.arrays import Floats, Ints, Keys
from autobid_sim.landscape import LEVEL_STEP, LEVELS, LOWEST_LEVEL
from autobid_sim.venue import PCTR_SPREAD

_LAST_PLACE = len(LEVELS) - 1.000001
_PCTR_VARIANCE = math.expm1(PCTR_SPREAD**2)
_WINS, _CHANCE, _PRICE, _CLICK_GAP, _CLICK_PRICE = range(5)


@njit(cache=True)
def _uniform(seed: np.uint64, counter: int, purpose: int) -> float:
    """SplitMix64's output for this position in the campaign's stream, strictly inside (0, 1)."""
    x = seed + np.uint64(counter * 8 + purpose) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float((x ^ (x >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52


@njit(cache=True)
def _normal(u: float) -> float:
    """Tukey's approximation to the normal quantile."""
    return float(4.91 * (u**0.14 - (1 - u) ** 0.14))


@njit(cache=True)
def _poisson(mean: float, u: float) -> int:
    if mean > 30:
        z = _normal(u)
        return int(mean + math.sqrt(mean) * z + (z * z - 1) / 6 + 0.5)
    count = 0
    term = math.exp(-mean)
    while u > term and count < 200:
        u -= term
        count += 1
        term *= mean / count
    return count


@njit(cache=True)
def _price(bid: float, mean: float, u: float) -> float:
    """A price under the bid with the given mean: exact where wins grow as a power of the bid."""
    return float(bid * u ** max(bid / mean - 1, 0.0))


@njit(cache=True)
def draw_impressions(
    seeds: Keys,
    tick: int,
    bids: Floats,
    log_scale: Floats,
    auctions: Floats,
    ctr: Floats,
    kind: Ints,
    tables: Floats,
) -> tuple[Ints, Floats]:
    """Return impressions, and rows of summed click chances, price, expected clicks and spend.

    `tables` is [kind, level, (wins, clicks, cost over the bid)].
    """
    impressions = np.zeros(len(bids), np.int64)
    out = np.zeros((4, len(bids)))
    for i in range(len(bids)):
        if bids[i] <= 0:
            continue
        place = min(
            max((math.log(bids[i]) - log_scale[i] - LOWEST_LEVEL) / LEVEL_STEP, 0.0),
            _LAST_PLACE,
        )
        k = kind[i]
        j = int(place)
        up = place - j
        wins = auctions[i] * (tables[k, j, 0] * (1 - up) + tables[k, j + 1, 0] * up)
        offered = auctions[i] * ctr[i]
        clicks = offered * (tables[k, j, 1] * (1 - up) + tables[k, j + 1, 1] * up)
        cost = tables[k, j, 2] * (1 - up) + tables[k, j + 1, 2] * up
        spend = offered * cost * bids[i]
        out[2, i], out[3, i] = clicks, spend
        won = _poisson(wins, _uniform(seeds[i], tick, _WINS))
        if won > 0:
            variance = math.log1p(_PCTR_VARIANCE / won)
            luck = math.exp(
                math.sqrt(variance) * _normal(_uniform(seeds[i], tick, _CHANCE))
                - variance / 2
            )
            mean = min(spend / clicks, bids[i])
            impressions[i] = won
            out[0, i] = won * min(clicks / wins * luck, 1.0)
            one_price = _price(bids[i], mean, _uniform(seeds[i], tick, _PRICE))
            out[1, i] = mean + (one_price - mean) / math.sqrt(won)
    return impressions, out


@njit(cache=True)
def draw_clicks(
    seeds: Keys, drawn: Floats, bids: Floats, until_click: Floats, clicked: Ints
) -> tuple[Ints, Floats]:
    """Return the campaign and price of each click on the impressions `drawn`.

    The last two arguments are advanced.
    """
    chances = drawn[0]
    clicks = drawn[2]
    spend = drawn[3]
    campaigns = []
    prices = []
    for i in range(len(bids)):
        until_click[i] -= chances[i]
        while until_click[i] < 0:
            clicked[i] += 1
            until_click[i] -= math.log(_uniform(seeds[i], clicked[i], _CLICK_GAP))
            campaigns.append(i)
            prices.append(
                _price(
                    bids[i],
                    spend[i] / clicks[i],
                    _uniform(seeds[i], clicked[i], _CLICK_PRICE),
                )
            )
    return np.array(campaigns, np.int64), np.array(prices, np.float64)
