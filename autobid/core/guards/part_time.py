"""Serving for a share of the time, evenly, by bidding zero for the rest."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Keys, Reals
from autobid.core.base.columns import Columns, estimate
from autobid.core.market.plan import UNIT_HOURS

_QUARTER_HOUR_TRAFFIC = 0.25 / UNIT_HOURS  # for a first tick, which has no past
_PHASES = 1024  # campaigns take turns, so that a fleet does not come on all at once


@dataclass
class PartTime(Columns):
    share: Reals = estimate(1.0, stored="share")
    owed_traffic: Reals = estimate(0.0, stored="owed_traffic")
    """Its share of the traffic so far, less the traffic for which it served."""

    def set_shares(self, wanted: Reals | None, held: Bools, stalled: Bools) -> Bools:
        """A switch holds the share, and a stall keeps it from rising. Returns who is new."""
        old = self.share
        share = np.ones_like(old) if wanted is None else wanted.astype(np.float32)
        share = np.where(stalled & (old < 1), np.minimum(share, old), share)
        self.share = np.where(held, old, share)
        return (self.share < 1) & (old >= 1)

    def resting(
        self, keys: Keys, is_new: Bools, traffic: Reals, served: Bools, may_serve: Bools
    ) -> Bools:
        """Who sits out the next tick. `traffic` and `served` are since the last."""
        resting = np.zeros(len(self), np.bool_)
        rows = np.flatnonzero((self.share < 1) & may_serve)
        share = self.share[rows]
        tick_traffic = np.where(traffic[rows] > 0, traffic[rows], _QUARTER_HOUR_TRAFFIC)
        owed = self.owed_traffic[rows] + (share - served[rows]) * traffic[rows]
        phase = (keys[rows] >> np.uint64(20)) % _PHASES / _PHASES - 0.5
        owed = np.where(is_new[rows], phase * tick_traffic, owed)
        self.owed_traffic[rows] = owed
        resting[rows] = owed + (share - 0.5) * tick_traffic < 0
        return resting
