"""Pacing where the bid cannot fall: at `min_bid`, a manual bid or the market's reserve."""

import numpy as np

from autobid.core.base.arrays import Bools, Reals
from autobid.core.pacing.spend_model import SpendModel
from autobid.core.strategy import View

ABOVE_RESERVE = 1.002
"""Clear of rounding."""

_CLIFF_RATIO = 0.9  # a zero this close under a curve's first spend marks a reserve
# With less traffic left than this, the next tick is the period's last.
_LAST_TICKS = 1.5
_WORTH_A_TICK = 0.01  # of the budget


def curve_reserve_micros(view: View, wanted_micros: Reals) -> Reals:
    """Where the curve says that the wanted bid wins nothing, its lowest bid that wins."""
    knots = view.curves.knots
    reserve_micros = np.zeros(len(wanted_micros))
    is_cliff = knots.losing_bid_micros > _CLIFF_RATIO * knots.winning_bid_micros
    edge_micros = np.where(is_cliff, knots.winning_bid_micros, knots.losing_bid_micros)
    rows = np.flatnonzero(wanted_micros <= edge_micros)
    lowest_micros = knots.winning_bid_micros[rows]
    reserve_micros[rows] = ABOVE_RESERVE * np.minimum(
        lowest_micros, view.cheapest_micros[rows]
    )
    return reserve_micros


def serving_share(
    view: View,
    model: SpendModel,
    floor_micros: Reals,
    needed_micros: Reals,
    is_prompt: Bools,
) -> Reals:
    """The share of the time for which a bid at the floor spends as needed."""
    share = np.ones(len(floor_micros), np.float32)
    rows = np.flatnonzero(floor_micros > 0)
    if not rows.size:
        return share
    rate_micros = model.rate_at(view.curves, rows, floor_micros[rows])
    share[rows] = np.minimum(needed_micros[rows] / np.maximum(rate_micros, 1), 1)
    # A prompt stop can end a tick early, so the last one need not be worth a whole tick.
    is_last = view.traffic_left < _LAST_TICKS * view.traffic_past
    is_worth_it = view.left_micros > _WORTH_A_TICK * view.budget_micros
    share[is_prompt & is_last & is_worth_it] = 1
    return share
