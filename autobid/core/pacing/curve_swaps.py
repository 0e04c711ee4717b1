"""Taking up a fresh spend curve without a jump in the bid."""

import numpy as np

from autobid.core.base.arrays import TINY, Bools, Ints, Reals
from autobid.core.market.curves import Curves
from autobid.core.pacing.first_bid import FIRST_EVIDENCE, FirstBids
from autobid.core.pacing.period_end import ENDING_RATIO
from autobid.core.pacing.spend_model import SpendModel, price_effect

# A curve is suspect if it differs this much from the corrected old one, in both directions.
_SUSPECT_BID_RATIO = 3.0
_SUSPECT_SPEND_RATIO = 1.5
_USUAL_PRICE_EFFECT = -0.8  # before there is a bid at which to read it


def swap_curves(
    model: SpendModel, first: FirstBids, rows: Ints, curves: Curves, had_curve: Bools
) -> Bools:
    """Restate the correction against the fresh curves of `rows`. Returns which look corrupt."""
    point = model.point
    started = first.given[rows]
    settled = model.settled[rows]
    log_curve_spend = curves.log_spend_at(point.log_bid)
    seamless = (model.filter.integral + point.log_curve_spend - log_curve_spend)[rows]
    asked_log_bid = curves.log_bid_for(point.log_curve_spend + model.log_gain)
    log_bid_change = (asked_log_bid - point.log_bid)[rows]
    suspect = started & (had_curve | settled)
    suspect &= _disagrees(model, rows, log_bid_change, seamless)

    # A fresh curve holds most of what the correction learned, so it counts only for the rest.
    curve_variance = curves.knots.uncertainty[rows] ** 2
    believed = ~suspect | (~settled & (log_bid_change < 0))
    unlearned = np.minimum(model.filter.variance[rows] / (curve_variance + TINY), 1.0)
    trust = unlearned**2 * believed
    model.filter.integral[rows] = started * (1 - trust) * seamless
    effect = price_effect(curves)[rows] * started + _USUAL_PRICE_EFFECT * ~started
    model.filter.adopt_curve(rows, curve_variance, effect)
    model.filter.doubt(rows[suspect & ~settled])  # either curve may be the wrong one
    point.log_curve_spend = log_curve_spend
    point.elasticity_ratio[rows] = 1.0

    # Until there is evidence, a campaign simply starts again from its better curve.
    unproven = model.filter.evidence[rows] < FIRST_EVIDENCE
    first.restart(rows[(unproven | (~had_curve & ~settled)) & ~suspect])
    return suspect


def _disagrees(
    model: SpendModel, rows: Ints, log_bid_change: Reals, log_spend_change: Reals
) -> Bools:
    # Far from the usual bid, and where spend hardly depends on it, honest curves differ too.
    off_usual = np.abs(model.point.log_bid[rows] - model.point.usual_log_bid[rows])
    disagrees: Bools = off_usual < np.log(ENDING_RATIO)
    disagrees &= np.abs(log_bid_change) > np.log(_SUSPECT_BID_RATIO)
    disagrees &= np.abs(log_spend_change) > np.log(_SUSPECT_SPEND_RATIO)
    return disagrees
