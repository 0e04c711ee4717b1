"""A textbook PID with an exponential actuator, after Zhang et al. 2016."""

from typing import ClassVar

from autobid.core.base.arrays import Floats
from autobid.core.strategy import View
from autobid_sim.peers.base import Gains, Peer, period_shares, spent_share


class TextbookPid(Peer):
    """The error is planned less real spend, over the budget. Time is the period's traffic."""

    TUNED: ClassVar[Gains] = {
        "margin": (0.01, 0.0058, 0.0026),
        "kp": (3.1, 6.2, 11.0),
        "ki": (8.0, 16.0, 26.0),
        "kd": (0.59, 1.0, 1.9),
    }
    TUNED_FOR_JUMPS: ClassVar[Gains] = {
        "margin": (0.016, 0.0098, 0.0041),
        "kp": (3.7, 12.0, 29.0),
        "ki": (8.0, 25.0, 59.0),
        "kd": (1.2, 1.4, 7.9),
    }
    MEMORY = ("integral", "error")

    def offset(self, view: View) -> Floats:
        gain = self.gain
        memory = self.memory
        step, done = period_shares(view)
        error = (1 + gain["margin"]) * done - spent_share(view)
        memory["integral"] += error * step
        change = error - memory["error"]
        memory["error"] = error
        return (
            gain["kp"] * error + gain["ki"] * memory["integral"] + gain["kd"] * change
        )
