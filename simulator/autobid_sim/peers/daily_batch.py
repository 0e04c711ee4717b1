"""The usual first system: a nightly job reads each bid off the newest spend curve."""

from typing import ClassVar

import numpy as np

from autobid.core.base.arrays import Floats
from autobid.core.base.instants import DAY_US
from autobid.core.strategy import View
from autobid_sim.peers.base import Gains, Peer, curve_bid


class DailyBatch(Peer):
    """Without a curve, it scales the bid by the root of needed over yesterday's spend rate."""

    TUNED: ClassVar[Gains] = {"margin": (0.16, 0.11, 0.12)}
    TUNED_FOR_JUMPS: ClassVar[Gains] = {"margin": (0.16, 0.22, 0.16)}
    MEMORY = ("offset", "day", "spent", "traffic")

    def offset(self, view: View) -> Floats:
        memory = self.memory
        memory["traffic"] += view.traffic_past
        day = ((view.now_us - view.period_start_us) // DAY_US + 1).astype(np.float64)
        due = day != memory["day"]
        if due.any():
            needed = (
                (1 + self.gain["margin"])
                * (view.budget_micros - view.spent_micros)
                / view.traffic_left
            )
            ratio = (np.maximum(needed, 0) * memory["traffic"] + 1) / np.maximum(
                view.spent_micros - memory["spent"], 1
            )
            scaled = memory["offset"] + np.log(np.clip(ratio, 0.25, 4)) / 2
            read = np.log(curve_bid(view, self.gain["margin"]) / self.first_bid)
            memory["offset"][due] = np.where(view.curves.present, read, scaled)[due]
            memory["day"], memory["spent"][due], memory["traffic"][due] = (
                day,
                view.spent_micros[due],
                0.0,
            )
        return memory["offset"]
