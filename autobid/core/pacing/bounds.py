"""How far a bid may go when the market cannot absorb the budget."""

import numpy as np

from autobid.core.base.arrays import Bools, Reals
from autobid.core.market.curves import Curves

LOWEST_DIVISOR = 1000
"""Of the first bid. From lower down, coming back would take too many steps."""

_CEILING_WITHOUT_WINS = 20.0  # times the first bid
_CEILING_WITH_WINS = 5.0  # times the first bid
_CEILING_OVER_PAID = 10.0  # times the cost per click
# Where the curve goes flat more buys nothing, unless prices have risen since it was made.
_FLAT_OVER_FULL_BID = 2
_FLAT_OVER_PAID = 3
_PAST_FULL_RATIO = 1.001  # clear of rounding


def is_past_full(curves: Curves, wanted_micros: Reals) -> Bools:
    """Above the bid that, by the curve, already wins everything."""
    return wanted_micros > curves.knots.full_bid_micros * _PAST_FULL_RATIO


def ceiling_micros(
    curves: Curves, first_micros: Reals, paid_micros: Reals, past_full: Bools
) -> Reals:
    """For campaigns without a `max_bid`."""
    has_won = paid_micros > 0
    with_wins = np.maximum(
        _CEILING_WITH_WINS * first_micros, _CEILING_OVER_PAID * paid_micros
    )
    ceiling = np.where(has_won, with_wins, _CEILING_WITHOUT_WINS * first_micros)
    rows = np.flatnonzero(past_full & has_won)
    flat = np.maximum(
        _FLAT_OVER_FULL_BID * curves.knots.full_bid_micros[rows],
        _FLAT_OVER_PAID * paid_micros[rows],
    )
    ceiling[rows] = np.minimum(ceiling[rows], flat)
    return ceiling
