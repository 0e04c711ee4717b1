"""The traffic-aware PID of Avito's BAT benchmark (Khirianova et al. 2025)."""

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

_LEAST_SHARE = 0.005
_MAX_STEP = 0.7


class TrafficAwarePid(Peer):
    """The error is in mean spend per unit of traffic so far; the PID's output moves the log bid.

    Errors here are relative to the budget and steps are weighted by traffic, so that one set of
    gains serves every currency and tick length.
    """

    TUNED: ClassVar[Gains] = {
        "margin": (0.078, 0.016, 0.0021),
        "kp": (2.3, 4.7, 14.0),
        "ki": (0, 0, 0),
        "kd": (0.19, 0.78, 2.6),
    }
    TUNED_FOR_JUMPS: ClassVar[Gains] = {
        "margin": (0.11, 0.031, 0.0073),
        "kp": (3.1, 9.4, 31.0),
        "ki": (0, 0, 0),
        "kd": (0.19, 0.93, 5.2),
    }
    MEMORY = ("offset", "integral", "error")

    def offset(self, view: View) -> Floats:
        gain = self.gain
        memory = self.memory
        step, done = period_shares(view)
        error = ((1 + gain["margin"]) * done - spent_share(view)) / np.maximum(
            done, _LEAST_SHARE
        )
        memory["integral"] += error * step
        change = error - memory["error"]
        memory["error"] = error
        push = gain["kp"] * error + gain["ki"] * memory["integral"]
        move = push * step + gain["kd"] * change
        moved = memory["offset"] + np.clip(move, -_MAX_STEP, _MAX_STEP)
        memory["offset"] = np.clip(moved, -MAX_LOG_OFFSET, MAX_LOG_OFFSET)
        return memory["offset"]
