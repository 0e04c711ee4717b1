"""A reference that no real bidder can be: it is told the true present market."""

from typing import ClassVar

import numpy as np

from autobid.core.base.arrays import Floats
from autobid.core.strategy import View
from autobid_sim.market import Marketplace
from autobid_sim.peers.base import Gains, Peer


class Informed(Peer):
    """At every tick, solves for the bid that would spend what is truly left in today's market.

    It knows the landscape, today's price and traffic levels and the true weekly shape, and it sees
    through a late or stalled feed. It knows neither the future nor its luck with clicks.
    """

    TUNED: ClassVar[Gains] = {"margin": (0.016, 0.0016, 0.00025)}
    TUNED_FOR_JUMPS: ClassVar[Gains] = {"margin": (0.016, 0.00093, 0.00013)}
    MEMORY = ()

    def __init__(self, market: Marketplace, gains: Gains | None = None) -> None:
        super().__init__(gains or self.gains_for(market.setup.world))
        self._market = market
        quarters = np.repeat(market.fleet.hourly_traffic / 4, 4, axis=1)
        self._traffic_left = np.cumsum(quarters[:, ::-1], axis=1)[:, ::-1]

    def offset(self, view: View) -> Floats:
        market = self._market
        now = self._market.conditions
        tick = min(market.ticks, self._traffic_left.shape[1] - 1)
        left = self._traffic_left[market.fleet.market, tick]
        money = market.budget - market.books.spend_micros / 1e6
        # Aiming to finish a little early keeps the last bids finite, and wastes less than falling
        # short.
        needed = (
            money
            / np.maximum(left - self.gain["margin"], self.gain["margin"])
            / np.exp(now.traffic_shift)
        )
        log_bid = market.venue.supply.log_bid_for(needed, now.price_shift)
        return np.asarray(log_bid - np.log(self.first_bid / 1e6))
