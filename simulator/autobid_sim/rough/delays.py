"""When the charge for a sale reaches the bidder."""

import math

import numpy as np

from autobid.core.base.arrays import Floats, Ints
from autobid.core.base.instants import DAY_US, HOUR_US
from autobid_sim.rough.case import DAY_HOURS, START_US, Case

# Real conversions: 40% within an hour, half within a day, a quarter after a week, and all within
# 30 days. Ages are in medians, and the shares between them are even in the logarithm of age.
_HEAVY_SHARES = np.array([0, 0.4, 0.5, 0.75, 1])
_HEAVY_LOG_AGES = np.log([1 / 1440, 1 / 24, 1, 7, 30])


def is_random(case: Case) -> bool:
    """Two sales of the same moment may be reported at different times."""
    return case.delay in ("random", "heavy")


def arrival_us(case: Case, sold_us: Ints, rank: Floats) -> Ints:
    """`rank`, from 0 to below 1, is a charge's place among those of its moment."""
    hours_us = round(case.delay_hours * HOUR_US)
    match case.delay:
        case "prompt" | "steady":
            return sold_us + hours_us
        case "batch":
            return _next_multiple_us(sold_us, hours_us)
        case "nightly":
            return _next_multiple_us(sold_us, DAY_US) + hours_us
        case "random":
            ages = -np.log1p(-rank)
        case "heavy":
            ages = np.exp(np.interp(rank, _HEAVY_SHARES, _HEAVY_LOG_AGES))
    return sold_us + (ages * hours_us).astype(np.int64)


def reported_share(case: Case, sold_us: Ints, now_us: int) -> Floats:
    """The chance that a charge from each of these times has arrived."""
    if not is_random(case):
        arrived = arrival_us(case, sold_us, np.zeros(0)) <= now_us
        return np.asarray(arrived, np.float64)
    ages = np.maximum(now_us - sold_us, 1) / (case.delay_hours * HOUR_US)
    if case.delay == "random":
        return np.asarray(-np.expm1(-ages))
    return np.asarray(np.interp(np.log(ages), _HEAVY_LOG_AGES, _HEAVY_SHARES))


def median_hours(case: Case) -> float:
    match case.delay:
        case "random":
            return case.delay_hours * math.log(2)
        case "batch":
            return case.delay_hours / 2
        case "nightly":
            return case.delay_hours + (DAY_HOURS - case.dead_hours) / 2
        case _:
            return case.delay_hours


def complete_through_us(case: Case, now_us: int) -> int | None:
    """What an honest sender can promise. Of charges that straggle in, it can promise nothing."""
    if not case.complete_through:
        return None
    hours_us = round(case.delay_hours * HOUR_US)
    if case.dated_on_arrival and case.impressions != "late":
        return now_us
    match case.delay:
        case "prompt" | "steady":
            return now_us - hours_us
        case "batch":
            return now_us - (now_us - START_US) % hours_us
        case "nightly":
            return (now_us - hours_us) // DAY_US * DAY_US - 1
        case _:
            return None


def _next_multiple_us(times_us: Ints, step_us: int) -> Ints:
    return times_us + step_us - (times_us - START_US) % step_us
