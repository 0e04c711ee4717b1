"""The daily and weekly rhythm of traffic."""

import numpy as np

from autobid.core.base.arrays import Floats
from autobid_sim.scenarios import World

WEEK_HOURS = 168


def weekly_shapes(world: World, rng: np.random.Generator) -> Floats:
    """Each market's share of a week's traffic by hour, from Monday 00:00.

    A day is a main peak and a later shoulder over a night at about a tenth of the peak.
    """
    hour = np.arange(24) + 0.5
    peak = world.peak_hour + rng.normal(0, 1, (world.markets, 1))
    shoulder = rng.uniform(0.3, 0.7, (world.markets, 1))

    def bump(centre: Floats, sharpness: float) -> Floats:
        return np.asarray(
            np.exp(sharpness * (np.cos((hour - centre) * np.pi / 12) - 1))
        )

    day = 0.07 + bump(peak - 1, 2.2) + shoulder * bump(peak + 6, 2.6)
    weekday = np.array([1.06, 1.08, 1.02, 1.0, 0.95, world.weekend, world.weekend])
    weekday = weekday * rng.lognormal(0, 0.04, (world.markets, 7))
    return _as_shares(
        (weekday[:, :, None] * day[:, None, :]).reshape(world.markets, WEEK_HOURS)
    )


def as_forecast(shapes: Floats, rng: np.random.Generator) -> Floats:
    """The shapes as a team would know them: each hour is off by about 5%."""
    return _as_shares(shapes * rng.lognormal(0, 0.05, shapes.shape))


def _as_shares(traffic: Floats) -> Floats:
    return np.asarray(traffic / traffic.sum(axis=1, keepdims=True))
