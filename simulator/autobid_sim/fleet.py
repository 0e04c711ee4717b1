"""The simulated advertisers, and the truth about each that no strategy is told."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats, Ints
from autobid_sim.rhythm import weekly_shapes
from autobid_sim.scenarios import DAYS, Setup

# The commonest monthly budgets of local advertisers, in dollars, with their percent of campaigns.
COMMON_BUDGETS = {
    275: 34.9,
    475: 15.3,
    150: 7.8,
    300: 7.1,
    725: 5.4,
    975: 3.4,
    200: 2.8,
    450: 2.7,
}
CONVERSION_RATE = 0.2


@dataclass(frozen=True)
class Fleet:
    """One row per campaign. Under CPA billing, read "conversion" for "click" throughout."""

    market: Ints
    size: Ints
    budget: Floats
    cpc: Floats  # about what a click costs when the budget is spent evenly
    ctr: Floats
    win_rate: Floats
    pctr_bias: Floats  # predicted over true click rate
    edit_hour: Ints  # when the budget changes; -1 for never
    final_budget: Floats
    hourly_traffic: (
        Floats  # [market, hour of the month]: shares of the month, before any surprise
    )
    weekly_shapes: Floats

    def __len__(self) -> int:
        return len(self.budget)


def draw_fleet(setup: Setup, rng: np.random.Generator) -> Fleet:
    count = setup.campaigns
    world = setup.world
    scenario = setup.scenario
    popularity = np.array(list(COMMON_BUDGETS.values()))
    size = np.resize(np.array(setup.sizes), count)
    budget = size * rng.choice(
        np.array(list(COMMON_BUDGETS), float), count, p=popularity / popularity.sum()
    )
    market = rng.integers(world.markets, size=count)
    charged_share = CONVERSION_RATE if setup.billing == "cpa" else 1.0
    dearness = rng.lognormal(0, 0.35, world.markets)[market] * rng.lognormal(
        0, 0.35, count
    )
    edited = rng.random(count) < scenario.edited_share
    shapes = weekly_shapes(world, rng)
    hourly = np.tile(shapes, 5)[:, : DAYS * 24]
    return Fleet(
        market=market,
        size=size,
        budget=budget,
        cpc=world.typical_cpc * dearness / charged_share,
        ctr=world.typical_ctr * rng.lognormal(0, 0.4, count) * charged_share,
        win_rate=rng.uniform(*world.win_rates, count),
        pctr_bias=np.exp(scenario.pctr_bias * (0.5 + rng.standard_normal(count))),
        edit_hour=np.where(edited, rng.integers(3 * 24, 18 * 24, count), -1),
        final_budget=budget * np.where(edited, rng.choice([0.75, 1.5], count), 1.0),
        hourly_traffic=hourly / hourly.sum(axis=1, keepdims=True),
        weekly_shapes=shapes,
    )
