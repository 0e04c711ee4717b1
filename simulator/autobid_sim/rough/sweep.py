"""Many cases under one strategy, and a failing case made small."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from typing import Any

from autobid_sim.rough.case import DAY_HOURS, Case
from autobid_sim.rough.judge import Judgement, judge
from autobid_sim.rough.loop import Recording, run_case
from autobid_sim.rough.reference import KnowingBidder
from autobid_sim.strategies import OURS, make_strategy

REFERENCE = "reference"

_SMALL_FLEETS = (1, 3, 10, 100)
# Their defaults are no simpler than any other value.
_SIZES = ("seed", "campaigns", "budget", "offered", "hours", "period", "delay_hours")


def record(case: Case, strategy: str = OURS) -> Recording:
    if strategy == REFERENCE:
        return run_case(case, KnowingBidder(case))
    return run_case(case, make_strategy(strategy))


def try_case(case: Case, strategy: str = OURS) -> Judgement:
    return judge(record(case, strategy), needs_alert=strategy == OURS)


def sweep(
    cases: Sequence[Case], strategy: str = OURS, jobs: int = 1
) -> list[Judgement]:
    attempt = partial(try_case, strategy=strategy)
    if jobs == 1:
        return list(map(attempt, cases))
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        return list(pool.map(attempt, cases))


def shrink(failed: Judgement, strategy: str = OURS) -> Judgement:
    """Simplify a case for as long as it misses the same limit, with no new excuse."""
    limit = failed.misses[0].limit
    tried = {failed.case}
    while True:
        for case in _simpler(failed.case):
            if case in tried:
                continue
            tried.add(case)
            verdict = try_case(case, strategy)
            same_kind = verdict.in_time == failed.in_time
            same_kind &= set(verdict.excuses) <= set(failed.excuses)
            if same_kind and any(miss.limit == limit for miss in verdict.misses):
                failed = verdict
                break
        else:
            return failed


def _simpler(case: Case) -> Iterator[Case]:
    for campaigns in _SMALL_FLEETS:
        if campaigns < case.campaigns:
            yield replace(case, campaigns=campaigns)
    yield from _shorter(case)
    default = Case()
    for name in case.changed:
        if name not in _SIZES:
            reset: dict[str, Any] = {name: getattr(default, name)}
            if name == "delay":
                reset["delay_hours"] = default.delay_hours
            yield replace(case, **reset)


def _shorter(case: Case) -> Iterator[Case]:
    """Half the days, at the same pace."""
    days = case.run_hours // DAY_HOURS
    if days < 2:
        return
    hours = days // 2 * DAY_HOURS
    if case.period == "day":
        yield replace(case, hours=hours)
    else:
        budget = round(case.budget * hours / case.run_hours, 2)
        yield replace(case, period="flight", hours=hours, budget=budget)
