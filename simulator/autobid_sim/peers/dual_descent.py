"""Dual mirror descent on the budget's price, after Balseiro, Lu and Mirrokni."""

from typing import ClassVar

import numpy as np

from autobid.core.base.arrays import Floats
from autobid.core.strategy import View
from autobid_sim.peers.base import (
    MAX_LOG_OFFSET,
    Gains,
    Peer,
    period_shares,
    spent_share,
)


class DualDescent(Peer):
    """The bid is one over the dual variable, which the entropy mirror map updates by multiplying.

    The paper's target is a fixed share of the budget. `catch_up` mixes in the rate that the rest of
    the budget needs, as deployed versions do; tuning is free to leave it at zero.
    """

    TUNED: ClassVar[Gains] = {
        "margin": (0.00019, 0.0015, 0.0015),
        "step": (3.3, 8, 16),
        "catch_up": (1.0, 1.0, 1.0),
    }
    TUNED_FOR_JUMPS: ClassVar[Gains] = {
        "margin": (0.0062, 0.0023, 0.0017),
        "step": (4.2, 11.0, 28.0),
        "catch_up": (0.78, 1.0, 1.0),
    }
    MEMORY = ("offset", "spent")

    def offset(self, view: View) -> Floats:
        gain = self.gain
        memory = self.memory
        passed, done = period_shares(view)
        aim = 1 + gain["margin"]
        needed = (aim - spent_share(view)) / np.maximum(1 - done, 0.01)
        target = (aim + gain["catch_up"] * (needed - aim)) * passed
        gradient = target - (view.spent_micros - memory["spent"]) / np.maximum(
            view.budget_micros, 1
        )
        memory["spent"] = view.spent_micros.astype(np.float64)
        memory["offset"] = np.clip(
            memory["offset"] + gain["step"] * gradient, -MAX_LOG_OFFSET, MAX_LOG_OFFSET
        )
        return memory["offset"]
