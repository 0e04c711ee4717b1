"""Appending a shard's ticks to the journal, once intake has caught up or the grace has run out."""

import asyncio
import time

from autobid.core.base.instants import SECOND_US
from autobid.service.controller.shard import Shard
from autobid.service.formats.records import Tick
from autobid.service.journal.journal import Journal
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context

_FIRST_TABLES_SECONDS = 1.0  # for the curves that usually follow the first campaigns


async def append_ticks(journal: Journal, shard: Shard) -> None:
    clock = journal.context.clock
    interval_us = round(journal.context.settings.controller.tick_seconds * SECOND_US)
    last_us = shard.tick_us
    # The first bids are decided at once, so that a new installation does not sit idle until the next tick.
    at_once = shard.engine.tick_us is None
    while True:
        if not at_once:
            at_once = await _wait(
                journal.context, shard, (last_us // interval_us + 1) * interval_us
            )
        now_us = clock.now_us()
        time_us = now_us if at_once else now_us // interval_us * interval_us
        at_once = False
        if time_us > last_us:
            journal.context.precedence.tick_due(shard.number)
            await journal.write(
                shard.number, await _tick_when_read(journal.context, time_us)
            )
            last_us = time_us


async def _wait(context: Context, shard: Shard, due_us: int) -> bool:
    """Until the time is due, or, with True, until an empty shard has got its first campaigns."""
    while not len(shard.engine.keys):
        try:
            async with asyncio.timeout(_FIRST_TABLES_SECONDS / 4):
                await context.clock.sleep_until(due_us)
            return False
        except TimeoutError:
            if len(shard.engine.keys) and context.clock.now_us() > shard.tick_us:
                await asyncio.sleep(_FIRST_TABLES_SECONDS)
                return context.clock.now_us() < due_us
    await context.clock.sleep_until(due_us)
    return False


async def _tick_when_read(context: Context, time_us: int) -> Tick:
    """Intake commits after it appends, so the tick then follows all that the sources held at its time."""
    deadline = time.monotonic() + context.settings.controller.grace_seconds
    ends, unread = await wait_for_intake(context, "events", deadline)
    await wait_for_intake(context, "edits", deadline)
    await wait_for_intake(context, "switches", deadline)
    metrics.LAG_RECORDS.labels("intake").set(unread)
    return Tick(
        time_us,
        behind=unread > 0,
        source_ends=ends if context.settings.controller.watch_partitions else {},
    )


async def wait_for_intake(
    context: Context, source: str, deadline: float
) -> tuple[dict[int, int], int]:
    """The source's present end offsets, and how many records before them were unread at the deadline."""
    log, topic = context.log, getattr(context.topics, source).name
    bounds, pause_seconds = await log.bounds(topic), 0.001
    while True:
        committed = await log.committed(topic, context.topics.intake_group(source))
        unread = sum(
            max(b.end - committed.get(part, b.first), 0) for part, b in bounds.items()
        )
        if not unread or time.monotonic() >= deadline:
            return {part: b.end for part, b in bounds.items()}, unread
        await asyncio.sleep(pause_seconds)
        pause_seconds = min(pause_seconds * 1.5, 0.25)
