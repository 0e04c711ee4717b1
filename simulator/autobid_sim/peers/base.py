"""What the peers share: a first bid from the curve, and gains for each size of budget."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from autobid.core.base.arrays import Floats
from autobid.core.strategy import Proposal, View
from autobid_sim.scenarios import World

Gains = Mapping[str, Sequence[float]]
"""For each gain, its value for small, medium and large budgets."""

# Budget over first bid; the common budgets are near 50, 500 and 5,000.
_SIZE_LIMITS = (160, 1600)
MAX_LOG_OFFSET = 3.0  # no peer strays further than 20 times from its first bid


def curve_bid(view: View, margin: Floats | float = 0.0) -> Floats:
    """The bid at which the curve spends the budget left, and a margin, in the traffic left."""
    needed = (1 + margin) * (view.budget_micros - view.spent_micros) / view.traffic_left
    return np.where(
        view.curves.present, view.curves.bid_for(needed), view.initial_bid_micros
    )


class Peer(ABC):
    """Starts each campaign's period at the curve's bid, and moves away from it by `offset`.

    Every peer has the gain `margin`: it aims at this much more than the budget, so as to finish it.
    """

    TUNED: ClassVar[Gains]
    TUNED_FOR_JUMPS: ClassVar[Gains]
    MEMORY: ClassVar[tuple[str, ...]]
    """The names of the per-campaign arrays in `memory`, which are zero at the start of a period."""

    def __init__(self, gains: Gains | None = None) -> None:
        self._by_size = {
            name: np.array(values) for name, values in (gains or self.TUNED).items()
        }
        self.first_bid = np.zeros(0)
        self.size = np.zeros(0, np.int64)
        self.gain: dict[str, Floats] = {}
        self.memory: dict[str, Floats] = {}

    @classmethod
    def gains_for(cls, world: World) -> Gains:
        """A world with jumps of its own calls for other gains than the calmer ones share."""
        has_jumps = world.price_jump > 0 or world.traffic_jump > 0
        return cls.TUNED_FOR_JUMPS if has_jumps else cls.TUNED

    def decide(self, view: View) -> Proposal:
        if not len(self.first_bid):
            self.first_bid = np.zeros(len(view.serving))
            self.gain = {name: self.first_bid.copy() for name in self._by_size}
            self.memory = {name: self.first_bid.copy() for name in self.MEMORY}
        starting = view.new_period | (self.first_bid == 0)
        if starting.any():
            self.first_bid = np.where(starting, curve_bid(view), self.first_bid)
            self.size = np.digitize(view.budget_micros / self.first_bid, _SIZE_LIMITS)
            for name, values in self._by_size.items():
                self.gain[name][starting] = values[self.size[starting]]
            for remembered in self.memory.values():
                remembered[starting] = 0.0
        return Proposal(
            self.first_bid
            * np.exp(np.clip(self.offset(view), -MAX_LOG_OFFSET, MAX_LOG_OFFSET))
        )

    @abstractmethod
    def offset(self, view: View) -> Floats:
        """The logarithm of each bid over the period's first."""


def period_shares(view: View) -> tuple[Floats, Floats]:
    """The shares of the period's traffic that passed since the last tick, and in all."""
    whole = view.traffic_done + view.traffic_left
    return view.traffic_past * view.serving / whole, view.traffic_done / whole


def spent_share(view: View) -> Floats:
    return view.spent_micros / np.maximum(view.budget_micros, 1)
