"""Appending a shard's ticks to the journal, once intake has caught up or the grace has run out."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

from autobid.core.base.instants import SECOND_US
from autobid.service.controller.shard import Shard
from autobid.service.formats.records import Tick
from autobid.service.journal.journal import Journal
from autobid.service.ports.log import Bounds, Topic
from autobid.service.runtime import metrics
from autobid.service.runtime.backoff import poll
from autobid.service.runtime.context import Context

_FIRST_TABLES_SECONDS = 1.0  # for the curves that usually follow the first campaigns
_EMPTY_SHARD_SECONDS = 0.25  # how soon an empty shard notices its first campaigns


async def append_ticks(journal: Journal, shard: Shard) -> None:
    context = journal.context
    interval_us = round(context.settings.controller.tick_seconds * SECOND_US)
    last_us = shard.tick_us
    # The first bids are decided at once, so that a new installation does not sit idle.
    at_once = shard.engine.tick_us is None
    while True:
        if not at_once:
            due_us = _round_down(last_us, interval_us) + interval_us
            at_once = await _wait(context, shard, due_us)
        now_us = context.clock.now_us()
        time_us = now_us if at_once else _round_down(now_us, interval_us)
        at_once = False
        if time_us > last_us:
            context.precedence.tick_due(shard.number)
            tick = await _tick_when_read(context, time_us)
            await journal.write(shard.number, tick)
            last_us = time_us


def _round_down(time_us: int, interval_us: int) -> int:
    return time_us // interval_us * interval_us


async def _wait(context: Context, shard: Shard, due_us: int) -> bool:
    """Until the time is due, or, with True, until an empty shard has got its first campaigns."""
    clock = context.clock
    while not shard.campaigns:
        try:
            async with asyncio.timeout(_EMPTY_SHARD_SECONDS):
                await clock.sleep_until(due_us)
            return False
        except TimeoutError:
            if shard.campaigns and clock.now_us() > shard.tick_us:
                await asyncio.sleep(_FIRST_TABLES_SECONDS)
                return clock.now_us() < due_us
    await clock.sleep_until(due_us)
    return False


@dataclass(frozen=True)
class _Backlog:
    ends: dict[int, int]
    """Each partition's end offset when the wait began."""
    unread: int
    """The records before those that intake had not committed when it ended."""


async def _tick_when_read(context: Context, time_us: int) -> Tick:
    """Intake commits after it appends, so the tick then follows all that the sources held."""
    topics = context.topics
    settings = context.settings.controller
    deadline = time.monotonic() + settings.grace_seconds
    events = await _wait_for_intake(context, "events", topics.events, deadline)
    await _wait_for_intake(context, "edits", topics.edits, deadline)
    await _wait_for_intake(context, "switches", topics.switches, deadline)
    metrics.LAG_RECORDS.labels("intake").set(events.unread)
    source_ends = events.ends if settings.watch_partitions else {}
    return Tick(time_us, behind=events.unread > 0, source_ends=source_ends)


async def _wait_for_intake(
    context: Context, source: str, topic: Topic, deadline: float
) -> _Backlog:
    group = context.topics.intake_group(source)
    bounds = await context.log.bounds(topic.name)

    async def count_unread() -> int:
        return _unread(bounds, await context.log.committed(topic.name, group))

    def is_over(unread: int) -> bool:
        return unread == 0 or time.monotonic() >= deadline

    unread = await poll(count_unread, until=is_over)
    ends = {partition: held.end for partition, held in bounds.items()}
    return _Backlog(ends, unread)


def _unread(bounds: Mapping[int, Bounds], committed: Mapping[int, int]) -> int:
    return sum(
        max(held.end - committed.get(partition, held.first), 0)
        for partition, held in bounds.items()
    )
