"""The slope on which small moves of a bid are made."""

import numpy as np
import polars as pl
import pytest

from autobid.core.market.curves import Curves
from autobid.core.market.knots import fit_knots
from autobid.core.pacing.blurred_slope import blurred_elasticity

BIDS = np.geomspace(0.25, 4, 21)


def elasticity_at_one(spend):
    points = pl.DataFrame({"bid": BIDS, "spend": spend, "clicks": 2 * spend / BIDS})
    points = points.with_columns(row=0, uncertainty=pl.lit(None, pl.Float64))
    curves = Curves(fit_knots(points)[1])
    log_bid = np.log(np.array([1e6], np.float32))
    return blurred_elasticity(curves, log_bid, curves.log_spend_at(log_bid)).item()


@pytest.mark.parametrize("power", [0.5, 1, 2, 3])
def test_a_smooth_curve_keeps_its_own_slope(power):
    assert elasticity_at_one(100 * BIDS**power) == pytest.approx(power, rel=0.06)


def test_a_narrow_flat_does_not_make_a_bid_leap():
    spend = np.where((BIDS > 0.8) & (BIDS < 1.2), 100, 100 * BIDS**2)

    assert elasticity_at_one(spend) == pytest.approx(2, rel=0.1)
