"""Stops during a full update, through the whole daemon: from the event topic to the index."""

import asyncio
import json
import random
from collections.abc import Sequence
from functools import partial

import polars as pl

from autobid.core.base.instants import QUARTER_HOUR_US, from_us
from autobid.service.controller.role import run_controller
from autobid.service.intake.role import run_intake
from autobid.service.intake.submit import send_table
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import cancel, run_roles
from autobid_sim.latency.contestants import Autobid
from autobid_sim.latency.trials import LatencyTrace, trace_singles

_BUDGET = 300.0
# The clicks take this share of a full update's time, so that every one falls inside it.
_CLICKS_SHARE = 0.8


async def trace_stops(
    ours: Autobid,
    campaign_ids: Sequence[str],
    floor_micros: int,
    stops: int,
    update_seconds: float,
) -> LatencyTrace:
    """The clicks begin with the tick, so the first wait while bids are decided and published."""
    context = ours.context
    assert isinstance(context.clock, ManualClock)
    clock = context.clock
    traces = []

    async def await_bids(bid_micros: int, of: int) -> None:
        while await ours.store.count(bid_micros) < of:  # noqa: ASYNC110
            await asyncio.sleep(0.25)

    async def measure() -> None:
        await await_bids(floor_micros, len(campaign_ids))
        await ours.store.settle()
        await _set_bids(context, campaign_ids, 2 * floor_micros)
        # The edit is applied before the tick, as it would be.
        await asyncio.sleep(1 + update_seconds / 4)
        clock.set(clock.now_us() + QUARTER_HOUR_US)
        rng = random.Random(0)
        clicks = {
            name: (0, partial(_click, context, name))
            for name in rng.sample(campaign_ids, stops)
        }
        ours.only_stops = True
        traces.append(
            await trace_singles(
                ours, clicks, _CLICKS_SHARE * update_seconds / stops, rng
            )
        )
        await await_bids(2 * floor_micros, len(campaign_ids) - stops)

    await _set_bids(context, campaign_ids, floor_micros)
    daemon = asyncio.create_task(
        run_roles(context, {"intake": run_intake, "controller": run_controller})
    )
    measuring = asyncio.create_task(measure())
    try:
        tasks = [daemon, measuring]
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for done in finished:
            done.result()
    finally:
        await cancel([measuring, daemon])
    return traces[0]


async def _set_bids(
    context: Context, campaign_ids: Sequence[str], bid_micros: int
) -> None:
    """Pin every campaign's bid between its limits, so that the next tick changes them all."""
    bid = bid_micros / 1e6
    start = from_us(context.clock.now_us()).replace(day=1, hour=0, minute=0)
    rows = pl.DataFrame({"campaign_id": campaign_ids}).with_columns(
        budget=pl.lit(_BUDGET),
        start=pl.lit(start),
        min_bid=bid,
        max_bid=bid,
        initial_bid=bid,
    )
    await send_table(context, "campaigns", rows)


async def _click(context: Context, campaign_id: str) -> None:
    time = from_us(context.clock.now_us()).isoformat()
    event = {
        "event_id": "last",
        "campaign_id": campaign_id,
        "time": time,
        "type": "click",
        "cost": _BUDGET,
    }
    await context.log.append(
        context.topics.events.name, 0, [json.dumps(event).encode()]
    )
