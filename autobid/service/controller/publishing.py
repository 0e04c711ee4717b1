"""Sending what a shard's records caused: in order, except that stops go ahead."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import replace

import polars as pl
import structlog

from autobid.service.controller.bids import publish_bids
from autobid.service.controller.shard import Effects
from autobid.service.formats.reports import Report, encode_report
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.service.runtime.topics import send_dead_letters

OFF_THE_LOOP_CAMPAIGNS = (
    20_000  # from here a tick is long enough to hold up the process's other roles
)
_MOST_WAITING = 256
_log = structlog.get_logger()


class Publisher:
    """A stop may overtake a tick's bids, because readers keep each campaign's highest version."""

    def __init__(self, context: Context, shard: int, bid_partitions: int) -> None:
        self._context = context
        self._shard = shard
        self._bid_partitions = bid_partitions
        self._waiting: asyncio.Queue[tuple[Effects, float]] = asyncio.Queue(
            _MOST_WAITING
        )
        self.unsent = 0
        self.unsent_ticks = 0

    async def add(self, outcome: Effects, started: float) -> None:
        """Stops are durable on return. The rest is sent by `run`."""
        if outcome.status:
            if self.unsent_ticks:
                await self.drain()  # each holds a description of the whole shard
            self.unsent_ticks += 1
        elif outcome.bids is not None and not outcome.bids["bid_micros"].max():
            await publish(self._context, self._bid_partitions, Effects(outcome.bids))
            outcome = replace(outcome, bids=None)
        if outcome.bids is not None or outcome.reports or outcome.dead_letters:
            self.unsent += 1
            await self._waiting.put((outcome, started))

    async def run(self) -> None:
        while True:
            outcome, started = await self._waiting.get()
            await publish(self._context, self._bid_partitions, outcome)
            if outcome.status:
                self.unsent_ticks -= 1
                self._context.precedence.tick_published(self._shard)
                metrics.TICK_SECONDS.observe(time.perf_counter() - started)
            self.unsent -= 1
            self._waiting.task_done()

    async def drain(self) -> None:
        await self._waiting.join()


def only_withdrawals(outcome: Effects) -> Effects:
    """While catching up, old bids are left out. A return to shadow is kept: no later message repeats it."""
    return replace(
        outcome,
        bids=None if outcome.bids is None else outcome.bids.filter(~pl.col("live")),
    )


async def publish(context: Context, bid_partitions: int, outcome: Effects) -> None:
    log, topics = context.log, context.topics
    if outcome.bids is not None:
        await publish_bids(log, topics.bids.name, bid_partitions, outcome.bids)
        metrics.BIDS_PUBLISHED.inc(outcome.bids.height)
    large = (
        outcome.status is not None
        and outcome.status.campaigns >= OFF_THE_LOOP_CAMPAIGNS
    )
    if (
        values := await asyncio.to_thread(_encode, outcome.reports)
        if large
        else _encode(outcome.reports)
    ):
        await log.append(topics.reports.name, 0, values)
    for letter in outcome.dead_letters:
        _log.warning(
            "events were set aside",
            problem=letter.problem,
            origin=letter.origin,
            events=letter.preview,
        )
    await send_dead_letters(log, topics, outcome.dead_letters)


def _encode(reports: Iterable[Report]) -> list[bytes]:
    return [encode_report(report) for report in reports]
