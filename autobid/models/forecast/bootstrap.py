"""A first spend curve for a campaign that has no history.

A forecast gives clicks for money, and the controller needs money for a bid. At second price the bid
that spends a budget is the cost of the last click bought: the cost per click over the elasticity of
clicks.
"""

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats
from autobid.models.forecast.ladder import RUNG_STEP
from autobid.models.forecast.model import Model

_OCTAVES = 4
_MOST_OF_CAPACITY = np.log(0.7)
_LEAST_ELASTICITY = 0.15
# The controller could not steer by a curve on which spend leaps at one bid.
_STEEPEST_SPEND = 3.0
# A report shows no margin. These stand in: the last click costs about 1.4 times the average, give
# or take.
_REPORT_ELASTICITY = 0.7
_REPORT_UNCERTAINTY = 0.6


def first_curves(model: Model, features: pl.DataFrame) -> pl.DataFrame:
    """A canonical curves table, with points on both sides of each `budget` for 30 days."""
    ladder = model.ladder
    scores, widening = model.score(features)
    on_ladder = ladder.clicks(scores)
    capacity = ladder.capacity(scores)

    def clicks_at(spend: Floats) -> Floats:
        return ladder.read(on_ladder, spend) + ladder.shortfall(spend)

    aim = np.minimum(
        np.log(np.maximum(features["budget"].to_numpy(), 1.0)),
        capacity + _MOST_OF_CAPACITY,
    )
    spend = np.minimum(
        aim + np.log(2) * np.arange(-_OCTAVES, _OCTAVES + 1)[:, None], capacity
    )
    clicks = clicks_at(spend)
    from_report = ladder.from_report
    rise = clicks_at(spend + RUNG_STEP / 2) - clicks_at(spend - RUNG_STEP / 2)
    elasticity = rise / RUNG_STEP
    elasticity = elasticity.clip(
        _LEAST_ELASTICITY, _REPORT_ELASTICITY if from_report else 1
    )
    bid = _rising(spend - clicks - model.markup * np.log(elasticity), spend)

    # An error in clicks is an error in price, which the curve's steepness turns into one of spend.
    around = [_OCTAVES - 1, _OCTAVES + 1]
    steepness = (np.diff(spend[around], axis=0) / np.diff(bid[around], axis=0))[0]
    spread = np.interp(aim, ladder.budgets, model.errors.spread) * widening
    uncertainty = np.hypot(
        spread * np.maximum(steepness, 1), _REPORT_UNCERTAINTY * from_report
    )
    campaign, point = np.nonzero(np.diff(spend, axis=0, prepend=-np.inf).T > 0)
    values = {"bid": bid, "spend": spend, "clicks": clicks}
    points = {
        name: np.exp(logs[point, campaign]).round(6) for name, logs in values.items()
    }
    ids = features["campaign_id"].gather(campaign)
    return pl.DataFrame({"campaign_id": ids, **points}).with_columns(
        impressions=pl.lit(None, pl.Float64), uncertainty=uncertainty[campaign].round(4)
    )


def _rising(bid: Floats, spend: Floats) -> Floats:
    """Make log bids rise with log spend, leaving the middle one as it is."""
    excess = bid - spend / _STEEPEST_SPEND
    excess[_OCTAVES:] = np.maximum.accumulate(excess[_OCTAVES:])
    excess[_OCTAVES::-1] = np.minimum.accumulate(excess[_OCTAVES::-1])
    return excess + spend / _STEEPEST_SPEND
