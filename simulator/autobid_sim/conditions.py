"""How prices and traffic move through the month, for whole markets and for single campaigns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats
from autobid_sim.fleet import Fleet
from autobid_sim.scenarios import DAYS, Setup

HOURS = DAYS * 24
RIVAL_STAY_HOURS = 7 * 24


@dataclass(frozen=True)
class Conditions:
    """One hour, for each campaign."""

    price_shift: Floats  # log of prices over those at the start
    traffic_shift: Floats  # log of lasting traffic over that at the start
    # This hour's auctions, passing noise included, as a share of an ordinary month's.
    traffic: Floats


def hourly_conditions(
    setup: Setup, fleet: Fleet, rng: np.random.Generator
) -> Iterator[Conditions]:
    """Yield each hour's conditions. They depend on the seed alone, whatever the strategy."""
    world = setup.world
    scenario = setup.scenario
    count = len(fleet)

    def walk(members: int, share: float, drift: float, jump: float) -> Floats:
        step = drift * np.sqrt(share / 24) * rng.standard_normal(members)
        struck = rng.integers(members, size=rng.poisson(members * share / HOURS))
        step[struck] += jump * rng.standard_normal(len(struck))
        return np.asarray(step)

    def move(drift: float, jump: float) -> Floats:
        together = walk(world.markets, world.shared, drift, jump)
        return together[fleet.market] + walk(count, 1 - world.shared, drift, jump)

    price_jump = max(scenario.price_jump, world.price_jump)
    traffic_jump = max(scenario.traffic_jump, world.traffic_jump)
    price = np.zeros(count)
    traffic = np.zeros(count)
    # +1 while the campaign's big rival is away.
    next_turn = rng.choice([-1.0, 1.0], count)
    for hour in range(HOURS):
        if hour % 24 == 0:
            today = _noise(world.daily_noise, world.markets, rng)
        planned = (fleet.hourly_traffic[:, hour] * today)[fleet.market]
        yield Conditions(
            price,
            traffic,
            planned * np.exp(traffic) * _noise(world.hourly_noise, count, rng),
        )
        price = price + move(scenario.price_drift, price_jump)
        traffic = traffic + move(scenario.traffic_drift, traffic_jump)
        turning = rng.integers(count, size=rng.poisson(count / RIVAL_STAY_HOURS))
        price[turning] += scenario.rival_lift * next_turn[turning]
        next_turn[turning] *= -1


def _noise(spread: float, count: int, rng: np.random.Generator) -> Floats:
    return np.exp(spread * rng.standard_normal(count) - spread**2 / 2)
