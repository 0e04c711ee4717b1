"""Sending what a shard's records caused: in order, except that stops go ahead."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import structlog

from autobid.service.controller.bids import publish_bids
from autobid.service.controller.effects import Effects
from autobid.service.formats.reports import Report, encode_report
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.service.runtime.topics import send_dead_letters

T = TypeVar("T")

# From here a tick is long enough to hold up the process's other roles.
_OFF_THE_LOOP_CAMPAIGNS = 20_000
# Bounds the memory while the log is slow: the shard then waits for it.
_MOST_WAITING = 256
_log = structlog.get_logger()


class Publisher:
    """A stop may overtake a tick's bids, because readers keep each campaign's highest version."""

    def __init__(self, context: Context, shard: int, bid_partitions: int) -> None:
        self._context = context
        self._shard = shard
        self._bid_partitions = bid_partitions
        self._waiting = asyncio.Queue[tuple[Effects, float]](_MOST_WAITING)
        self.unsent = 0
        self.unsent_ticks = 0

    async def add(self, effects: Effects, started: float) -> None:
        """Stops are durable on return. The rest is sent by `run`."""
        if effects.status:
            if self.unsent_ticks:
                await self.drain()  # each holds a description of the whole shard
            self.unsent_ticks += 1
        elif effects.has_only_stops:
            await self.send(Effects(effects.bids))
            effects = replace(effects, bids=None)
        if effects.has_messages:
            self.unsent += 1
            await self._waiting.put((effects, started))

    async def run(self) -> None:
        while True:
            effects, started = await self._waiting.get()
            await self.send(effects)
            if effects.status:
                self.unsent_ticks -= 1
                self._context.precedence.tick_published(self._shard)
                metrics.TICK_SECONDS.observe(time.perf_counter() - started)
            self.unsent -= 1
            self._waiting.task_done()

    async def drain(self) -> None:
        await self._waiting.join()

    async def send(self, effects: Effects) -> None:
        """At once, ahead of whatever waits."""
        await publish(self._context, self._bid_partitions, effects)


async def publish(context: Context, bid_partitions: int, effects: Effects) -> None:
    log = context.log
    topics = context.topics
    if effects.bids is not None:
        await publish_bids(log, topics.bids.name, bid_partitions, effects.bids)
        metrics.BIDS_PUBLISHED.inc(effects.bids.height)
    campaigns = effects.status.campaigns if effects.status else 0
    reports = await compute(partial(_encode, effects.reports), campaigns)
    if reports:
        await log.append(topics.reports.name, 0, reports)
    for letter in effects.dead_letters:
        _log.warning(
            "input was set aside",
            problem=letter.problem,
            origin=letter.origin,
            events=letter.preview,
        )
    await send_dead_letters(log, topics, effects.dead_letters)


async def compute(work: Callable[[], T], campaigns: int) -> T:
    """Do work on so many campaigns: in a thread only if it is long, since the hop takes time."""
    if campaigns < _OFF_THE_LOOP_CAMPAIGNS:
        return work()
    return await asyncio.to_thread(work)


def _encode(reports: Iterable[Report]) -> list[bytes]:
    return [encode_report(report) for report in reports]
