"""Timing bids from their decision until a search returns them."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats
from autobid.errors import Unavailable
from autobid.service.runtime.daemon import cancel
from autobid_sim.latency.contestants import Contestant, Send
from autobid_sim.latency.stores import Bids

_WATCH_SECONDS = 0.25  # while a large update is being written
_LOOK_SECONDS = 0.005  # once it has been
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class LatencyTrace:
    """For each bid, the seconds from its decision to the end of each stage."""

    queued: Floats
    written: Floats
    searchable: Floats


async def trace_update(
    contestant: Contestant, changed: Bids, standing: Bids
) -> LatencyTrace:
    """The changed bids must be above all that stand, so that a search can count them."""
    bids = {**standing, **changed} if contestant.sends_every_bid else changed
    send = contestant.prepare(bids)
    lowest_micros = min(changed.values())
    written_at = contestant.written_at
    written_at.clear()
    searchable = np.zeros(len(changed))
    found = 0
    started = time.perf_counter()
    queuing = asyncio.create_task(_time(send))
    while found < len(changed) or len(written_at) < len(bids):
        if len(written_at) < len(bids):
            await _wait(
                contestant, lambda: len(written_at) >= len(bids), _WATCH_SECONDS
            )
        found, before = await contestant.store.count(lowest_micros), found
        searchable[before:found] = time.perf_counter() - started
        if found < len(changed):
            _require_progress(contestant, next(reversed(written_at.values()), started))
            await asyncio.sleep(_LOOK_SECONDS)
    written = np.array([written_at[name] for name in changed]) - started
    return LatencyTrace(
        np.full(len(changed), await queuing - started), np.sort(written), searchable
    )


async def trace_singles(
    contestant: Contestant,
    sends: Mapping[str, tuple[int, Send]],
    gap_seconds: float,
    rng: random.Random,
) -> LatencyTrace:
    """Each campaign's bid and how to send it. They go at random times, and none waits."""
    contestant.written_at.clear()
    decided: dict[str, float] = {}
    queuing = []
    expected = {name: bid for name, (bid, _) in sends.items()}
    watching = asyncio.create_task(_watch(contestant, expected))
    try:
        due = time.perf_counter()
        for name, (_, send) in sends.items():
            due += gap_seconds * rng.uniform(0.5, 1.5)
            await asyncio.sleep(due - time.perf_counter())
            # A busy event loop wakes late. That is part of the latency, so it counts from when it
            # was due.
            decided[name] = due
            queuing.append(asyncio.create_task(_time(send)))
        queued = await asyncio.gather(*queuing)
        found_at = await watching
    finally:
        await cancel([watching, *queuing])
    starts = np.array(list(decided.values()))
    written, found = (
        [times[name] for name in decided] for times in (contestant.written_at, found_at)
    )
    return LatencyTrace(
        np.array(queued) - starts, np.array(written) - starts, np.array(found) - starts
    )


async def _watch(contestant: Contestant, expected: Bids) -> dict[str, float]:
    """When a search first returned each bid. One search covers all written and not yet found."""
    found_at: dict[str, float] = {}
    last = time.perf_counter()
    while len(found_at) < len(expected):
        await _wait(
            contestant,
            lambda: len(contestant.written_at) > len(found_at),
            _WATCH_SECONDS,
        )
        awaited = [
            name
            for name in expected
            if name in contestant.written_at and name not in found_at
        ]
        for ad in await contestant.store.index.find(awaited):
            if ad.bid_micros == expected[ad.campaign_id]:
                found_at[ad.campaign_id] = last = time.perf_counter()
        _require_progress(contestant, last)
        await asyncio.sleep(_LOOK_SECONDS)
    return found_at


async def _time(send: Send) -> float:
    await send()
    return time.perf_counter()


async def _wait(
    contestant: Contestant, done: Callable[[], bool], seconds: float
) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not done():
                contestant.wrote.clear()
                await contestant.wrote.wait()


def _require_progress(contestant: Contestant, since: float) -> None:
    contestant.raise_if_failed()
    if time.perf_counter() - since > _PATIENCE_SECONDS:
        raise Unavailable(
            f"No bid of {contestant.name} arrived for {_PATIENCE_SECONDS} s. Try `autobid doctor`."
        )
