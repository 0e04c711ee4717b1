"""The role that owns shards: it applies their journals, publishes what follows, and saves checkpoints.

The order is apply, publish, await the acknowledgement, checkpoint. A crash anywhere repeats work with the
same versions, and so does a worker that froze and wakes, so ownership need not be exclusive to be safe.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import TypeVar

import structlog

from autobid.core.campaigns.rollout import Rollout
from autobid.errors import Unavailable
from autobid.service.controller.gauges import Gauges, warn
from autobid.service.controller.publishing import (
    OFF_THE_LOOP_CAMPAIGNS,
    Publisher,
    only_withdrawals,
    publish,
)
from autobid.service.controller.restoring import StateLost, catch_up, restore
from autobid.service.controller.saving import Saver
from autobid.service.controller.shard import Shard
from autobid.service.controller.ticking import append_ticks
from autobid.service.formats.records import Configure, Republish
from autobid.service.formats.reports import ActiveAlert
from autobid.service.journal.journal import Journal, open_journal
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import cancel, keep_trying, together
from autobid.service.settings.schema import Settings

T = TypeVar("T")

_LAST_SAVE_SECONDS = 15.0
_log = structlog.get_logger()


async def run_controller(context: Context) -> None:
    journal = await open_journal(context)
    owned: dict[int, asyncio.Task[None]] = {}
    async with context.log.claim(
        journal.topic, context.topics.group(f"controller.{journal.layout.generation}")
    ) as claim:
        try:
            while True:
                held = await claim.held(1.0)
                await journal.require_current()
                await cancel([owned.pop(number) for number in owned.keys() - held])
                for number in (
                    held.intersection(range(journal.layout.shards)) - owned.keys()
                ):
                    owned[number] = asyncio.create_task(
                        keep_trying("controller", partial(_own, journal, number))
                    )
                for task in owned.values():
                    if task.done():
                        task.result()
        finally:
            await cancel(owned.values())


async def _own(journal: Journal, number: int) -> None:
    structlog.contextvars.bind_contextvars(shard=number)
    gauges = Gauges(number)
    try:
        bid_partitions = await journal.context.log.partitions(
            journal.context.topics.bids.name
        )
        await _Owner(
            journal, await restore(journal, number), gauges, bid_partitions
        ).run()
    except StateLost as lost:
        gauges.show_alerts([ActiveAlert("state_lost", str(lost))])
        while True:
            _log.error(
                "state is lost, so this shard sends no bids; see `autobid recover`",
                cause=str(lost),
            )
            await asyncio.sleep(60)
    finally:
        gauges.remove()


class _Owner:
    def __init__(
        self, journal: Journal, shard: Shard, gauges: Gauges, bid_partitions: int
    ) -> None:
        self._journal = journal
        self._shard = shard
        self._gauges = gauges
        self._bid_partitions = bid_partitions
        self._publisher = Publisher(journal.context, shard.number, bid_partitions)
        self._saver = Saver(journal.context, shard)
        self._between_records = True

    async def run(self) -> None:
        context, shard = self._journal.context, self._shard
        async for outcome in catch_up(self._journal, shard):
            await publish(context, self._bid_partitions, only_withdrawals(outcome))
        now_us = context.clock.now_us()
        await self._journal.write(
            shard.number, configuration(context.settings, now_us), Republish(now_us)
        )
        _log.info(
            "took over a shard",
            campaigns=len(shard.engine.keys),
            offset=shard.memory.offset,
        )
        try:
            await together(
                self._follow(),
                self._publisher.run(),
                append_ticks(self._journal, shard),
            )
        finally:
            # A state may be saved only once all that it caused has been published.
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_SAVE_SECONDS):
                    await self._saver.finish(
                        self._between_records and not self._publisher.unsent
                    )

    async def _follow(self) -> None:
        start = {self._shard.number: self._shard.memory.offset + 1}
        async with self._journal.context.log.read(self._journal.topic, start) as reader:
            while True:
                for batch in await reader.poll(0.05 if self._saver.is_due() else 1.0):
                    if batch.lost:
                        raise Unavailable(
                            "the journal no longer holds the shard's next record"
                        )
                    for offset, value in zip(batch.offsets, batch.values, strict=True):
                        await self._step(offset, value)
                if self._saver.is_due() and not self._publisher.unsent_ticks:
                    await self._publisher.drain()
                    self._saver.start(await self._compute(self._saver.copy))

    async def _step(self, offset: int, value: bytes) -> None:
        started, self._between_records = time.perf_counter(), False
        outcome = await self._compute(partial(self._shard.apply, offset, value))
        await self._publisher.add(outcome, started)
        self._between_records = True
        self._saver.note(len(value), ticked=outcome.status is not None)
        for warning in outcome.warnings:
            warn(warning)
        if outcome.status:
            self._gauges.show_tick(self._shard.tick_us, outcome.status)

    async def _compute(self, work: Callable[[], T]) -> T:
        if len(self._shard.engine.keys) < OFF_THE_LOOP_CAMPAIGNS:
            return work()
        return await asyncio.to_thread(work)


def configuration(settings: Settings, now_us: int) -> Configure:
    chosen = settings.rollout
    if not settings.is_live:
        rollout = Rollout(everyone=False)
    elif chosen.model_fields_set & {
        "markets",
        "campaigns",
        "percent",
    }:  # an empty list selects nobody
        rollout = Rollout(
            False, chosen.markets, chosen.campaigns, chosen.percent or 0.0
        )
    else:
        rollout = Rollout()
    return Configure(now_us, asdict(settings.pacing), asdict(rollout))
