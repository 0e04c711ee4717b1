"""A textbook PID with an exponential actuator, after Zhang et al. 2016."""

from typing import ClassVar

from autobid.core.arrays import Floats
from autobid.core.strategy import View
from autobid_sim.peers.base import Gains, Peer, period_shares, spent_share


class TextbookPid(Peer):
    """The error is planned less real spend, as a share of the budget. Time is the period's traffic."""

    TUNED: ClassVar[Gains] = {
        "margin": (0.04, 0.02, 0.01),
        "kp": (4, 8, 16),
        "ki": (4, 20, 80),
        "kd": (0, 0, 0),
    }
    MEMORY = ("integral", "error")

    def offset(self, view: View) -> Floats:
        gain, memory = self.gain, self.memory
        step, done = period_shares(view)
        error = (1 + gain["margin"]) * done - spent_share(view)
        memory["integral"] += error * step
        change, memory["error"] = error - memory["error"], error
        return gain["kp"] * error + gain["ki"] * memory["integral"] + gain["kd"] * change
