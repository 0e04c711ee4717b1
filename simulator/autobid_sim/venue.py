"""What the two ways of selling ads, real auctions and drawn prices, have in common."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from autobid.core.base.arrays import Floats, Ints
from autobid_sim.conditions import Conditions
from autobid_sim.fleet import Fleet
from autobid_sim.landscape import Landscapes, look_up

PCTR_SPREAD = 0.6  # of the click rate, from one of a campaign's auctions to the next


@dataclass(frozen=True)
class Sales:
    """A quarter hour's results, by campaign but for the last two, which have a row per click."""

    impressions: Ints
    click_chances: Floats  # the true chances of a click, summed over the impressions
    price: Floats  # of a click, averaged by those chances
    expected_clicks: Floats
    expected_spend: Floats
    click_campaign: Ints
    click_price: Floats


@dataclass(frozen=True)
class SampledAuctions:
    """A sample of a quarter hour's auctions, won or lost, with a row per campaign in each."""

    campaign: Ints
    click_chance: Floats
    price: Floats  # the lowest bid that would have won


@dataclass(frozen=True)
class Supply:
    """The market at the start of the month, as each campaign meets it."""

    landscapes: Landscapes
    kind: Ints  # the campaign's row in the landscapes
    log_scale: Floats  # its price scale
    auctions: Floats  # in an ordinary month
    ctr: Floats

    def totals(self, log_bid: Floats, price_shift: Floats | float = 0.0) -> Floats:
        """A month's [impressions, clicks, spend] at each of a [point, campaign] table of bids."""
        scale = self.log_scale + price_shift
        tables = self.landscapes.wins, self.landscapes.clicks, self.landscapes.cost
        factors: list[Floats | float] = [1.0, self.ctr, self.ctr * np.exp(scale)]
        level = log_bid - scale
        return np.stack(
            [
                look_up(t, self.kind, level) * (f * self.auctions)
                for t, f in zip(tables, factors, strict=True)
            ]
        )

    def log_bid_for(self, spend: Floats, price_shift: Floats | float = 0.0) -> Floats:
        """The constant bid that spends this much in a month of ordinary traffic."""
        scale = self.log_scale + price_shift
        return scale + self.landscapes.level_for(
            self.kind, spend / (self.auctions * self.ctr * np.exp(scale))
        )

    def curve_bids(self, fleet: Fleet) -> Floats:
        """The [point, campaign] log bids of the curves, from 1/5 to 5 times the right one."""
        return np.asarray(
            self.log_bid_for(fleet.budget) + np.linspace(-1.6, 1.6, 20)[:, None]
        )


class Venue(Protocol):
    supply: Supply

    def sell(self, tick: int, conditions: Conditions, bids: Floats) -> Sales:
        """Run one quarter hour."""
        ...

    def sample_log(self, conditions: Conditions, share: Floats) -> SampledAuctions:
        """Log this share of each campaign's auctions in the last quarter hour. No result moves."""
        ...

    def close_day(self) -> Floats:
        """The [impressions, clicks, spend] that the past day offered at each curve bid."""
        ...

    def best_constant(self, budget: Floats) -> tuple[Floats, Floats]:
        """In hindsight, the constant bid that spends each budget on average, and its clicks."""
        ...
