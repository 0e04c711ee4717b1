"""How fast spend grows with the bid, when prices may have moved since the curve was made.

A curve's steps and flats move with the prices. Read at face value, a flat between cheap auctions
and dear ones turns a small shortfall into a leap of the bid, and a step makes the bid too timid.
"""

import numpy as np

from autobid.core.base.arrays import Reals
from autobid.core.market.curves import Curves

BLUR = 0.5
"""In log bid, how far to each side the curve is read. Prices may be off by half of it."""

_LEAST_ELASTICITY = 0.5  # it is divided by
_WIDEST_LOG_RATIO = 20.0  # its exponential stays finite


def blurred_elasticity(curves: Curves, log_bid: Reals, log_spend: Reals) -> Reals:
    """The slope of log spend, averaged over dearer and cheaper prices.

    `log_spend` is the curves' own at `log_bid`.
    """
    lower, upper = curves.log_spend_beside
    # Spend at other prices, over that at the curve's. It is spend that is averaged, and not its
    # log, which the few auctions at a curve's foot would rule.
    if_cheaper = upper(log_bid + BLUR) - BLUR - log_spend
    if_dearer = lower(log_bid - BLUR) + BLUR - log_spend
    above = 1 + np.exp(np.minimum(if_cheaper, _WIDEST_LOG_RATIO))
    below = 1 + np.exp(if_dearer)
    elasticity: Reals = 1 + (above - below) / (BLUR * (above + below) / 2)
    return np.maximum(elasticity, _LEAST_ELASTICITY)
