"""The role that owns shards: it applies their journals, publishes what follows, and saves checkpoints.

The order is apply, publish, await the acknowledgement, checkpoint. A crash anywhere repeats work with the
same versions, and so does a worker that froze and wakes, so ownership need not be exclusive to be safe.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import TypeVar

import polars as pl
import structlog

from autobid.core.arrays import DAY_US
from autobid.core.switches import Rollout
from autobid.service import metrics
from autobid.service.bids import publish_bids
from autobid.service.context import Context
from autobid.service.daemon import cancel, keep_trying, together
from autobid.service.journal import Journal, open_journal
from autobid.service.ports import Checkpoint, Unavailable
from autobid.service.records import Configure, Republish
from autobid.service.reports import ActiveAlert, Report, Status, encode_report
from autobid.service.restoring import Saver, StateLost, catch_up, restore
from autobid.service.settings import Settings
from autobid.service.shard import Outcome, Shard
from autobid.service.ticking import append_ticks
from autobid.service.topics import send_dead_letters

T = TypeVar("T")

_OFF_THE_LOOP_CAMPAIGNS = 20_000  # from here a tick is long enough to hold up the process's other roles
_SAVE_AFTER_BYTES = 256 * 2**20
_SAVE_AT_MOST_EVERY_SECONDS = 5.0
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
                for number in held.intersection(range(journal.layout.shards)) - owned.keys():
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
    gauges = _Gauges(number)
    try:
        await _Owner(journal, await restore(journal, number), gauges).run()
    except StateLost as lost:
        gauges.show_alerts([ActiveAlert("state_lost", str(lost))])
        while True:
            _log.error("state is lost, so this shard sends no bids; see `autobid recover`", cause=str(lost))
            await asyncio.sleep(60)
    finally:
        gauges.remove()


class _Owner:
    def __init__(self, journal: Journal, shard: Shard, gauges: "_Gauges") -> None:
        self._journal = journal
        self._context = journal.context
        self._shard = shard
        self._gauges = gauges
        self._saver = Saver(journal.context.checkpoints)
        self._saving: asyncio.Task[None] | None = None
        self._saved_version = shard.version
        self._save_allowed_at = 0.0
        self._save_wanted = False
        self._unsaved_bytes = 0
        self._archived_us: int | None = None
        self._published = True  # all that the state has caused; only then may it be saved

    async def run(self) -> None:
        context, shard = self._context, self._shard
        self._bid_partitions = await context.log.partitions(context.topics.bids.name)
        async for outcome in catch_up(self._journal, shard):
            await publish(context, self._bid_partitions, only_withdrawals(outcome))
        now_us = context.clock.now_us()
        await self._journal.write(shard.number, configuration(context.settings, now_us), Republish(now_us))
        _log.info("took over a shard", campaigns=len(shard.engine.keys), offset=shard.memory.offset)
        try:
            await together(self._follow(), append_ticks(self._journal, shard))
        finally:
            await self._save_last()

    async def _follow(self) -> None:
        shard = self._shard
        async with self._context.log.read(
            self._journal.topic, {shard.number: shard.memory.offset + 1}
        ) as reader:
            while True:
                for batch in await reader.poll(1.0):
                    if batch.lost:
                        raise Unavailable("the journal no longer holds the shard's next record")
                    for offset, value in zip(batch.offsets, batch.values, strict=True):
                        await self._step(offset, value)
                await self._save_if_due()

    async def _step(self, offset: int, value: bytes) -> None:
        shard, started = self._shard, time.perf_counter()
        self._published = False
        outcome = await self._compute(partial(shard.apply, offset, value))
        await publish(self._context, self._bid_partitions, outcome)
        self._published = True
        self._unsaved_bytes += len(value)
        self._save_wanted |= outcome.status is not None or self._unsaved_bytes > _SAVE_AFTER_BYTES
        for warning in outcome.warnings:
            _warn(warning)
        if outcome.status:
            self._context.precedence.tick_published(shard.number)
            metrics.TICK_SECONDS.observe(time.perf_counter() - started)
            self._gauges.show_tick(shard.tick_us, outcome.status)

    async def _compute(self, work: Callable[[], T]) -> T:
        if len(self._shard.engine.keys) < _OFF_THE_LOOP_CAMPAIGNS:
            return work()
        return await asyncio.to_thread(work)

    async def _save_if_due(self) -> None:
        """The state is copied here, between records. It is stored in the background: stops must not wait."""
        if self._save_wanted and time.monotonic() >= self._save_allowed_at and self._is_idle():
            self._save_wanted, self._unsaved_bytes = False, 0
            self._save_allowed_at = time.monotonic() + _SAVE_AT_MOST_EVERY_SECONDS
            tick_us = self._shard.tick_us
            archiving = self._archived_us is None or tick_us - self._archived_us >= DAY_US
            stored = frozenset() if archiving and self._context.archive else self._saver.stored
            checkpoint = await self._compute(partial(self._shard.checkpoint, stored))
            self._saving = asyncio.create_task(self._store(checkpoint, tick_us if archiving else None))

    def _is_idle(self) -> bool:
        if self._saving and self._saving.done():
            self._saving.result()
            self._saving = None
        return self._saving is None

    async def _store(self, checkpoint: Checkpoint, archive_us: int | None) -> None:
        number, archive = self._shard.number, self._context.archive
        if await self._saver.save(number, checkpoint):
            self._saved_version = checkpoint.version
            metrics.LAST_CHECKPOINT.labels(number).set_to_current_time()
        if archive_us is not None and (archive is None or await Saver(archive).save(number, checkpoint)):
            self._archived_us = archive_us

    async def _save_last(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_SAVE_SECONDS):
                if self._saving:
                    await self._saving
                if self._published and self._shard.version > self._saved_version:
                    await self._store(self._shard.checkpoint(self._saver.stored), None)


def configuration(settings: Settings, now_us: int) -> Configure:
    chosen = settings.rollout
    if not settings.is_live:
        rollout = Rollout(everyone=False)
    elif chosen.markets or chosen.campaigns or chosen.percent is not None:
        rollout = Rollout(False, chosen.markets, chosen.campaigns, chosen.percent or 0.0)
    else:
        rollout = Rollout()
    return Configure(now_us, settings.pacing.model_dump(), asdict(rollout))


def only_withdrawals(outcome: Outcome) -> Outcome:
    """While catching up, old bids are left out. A return to shadow is kept: no later message repeats it."""
    return replace(outcome, bids=None if outcome.bids is None else outcome.bids.filter(~pl.col("live")))


async def publish(context: Context, bid_partitions: int, outcome: Outcome) -> None:
    log, topics = context.log, context.topics
    if outcome.bids is not None:
        await publish_bids(log, topics.bids.name, bid_partitions, outcome.bids)
        metrics.BIDS_PUBLISHED.inc(outcome.bids.height)
    large = outcome.status is not None and outcome.status.campaigns >= _OFF_THE_LOOP_CAMPAIGNS
    if values := await asyncio.to_thread(_encode, outcome.reports) if large else _encode(outcome.reports):
        await log.append(topics.reports.name, 0, values)
    for letter in outcome.dead_letters:
        _log.warning(
            "events were set aside", problem=letter.problem, origin=letter.origin, events=letter.preview
        )
    await send_dead_letters(log, topics, outcome.dead_letters)


def _encode(reports: Iterable[Report]) -> list[bytes]:
    return [encode_report(report) for report in reports]


def _warn(alert: ActiveAlert) -> None:
    _log.warning(alert.message, alert=alert.kind, campaigns=alert.campaigns, examples=list(alert.examples))


class _Gauges:
    """One shard's metrics, and a log line when an alert starts or ends."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._alerts: dict[str, bool] = {}

    def show_tick(self, tick_us: int, status: Status) -> None:
        _log.info(
            "tick", campaigns=status.campaigns, live=status.live, changed=status.changed, events=status.events
        )
        metrics.LAST_TICK.labels(self._number).set(tick_us / 1e6)
        metrics.CAMPAIGNS.labels(self._number).set(status.campaigns)
        if status.newest_event_us is not None:
            metrics.FEED_LAG_SECONDS.labels(self._number).set(max(tick_us - status.newest_event_us, 0) / 1e6)
        self.show_alerts(status.alerts)

    def show_alerts(self, alerts: list[ActiveAlert]) -> None:
        for alert in alerts:
            if not self._alerts.get(alert.kind):
                _warn(alert)
        active = {alert.kind for alert in alerts}
        for kind in self._alerts.keys() | active:
            if self._alerts.get(kind) and kind not in active:
                _log.info("an alert ended", alert=kind)
            self._alerts[kind] = kind in active
            metrics.ALERT.labels(self._number, kind).set(kind in active)

    def remove(self) -> None:
        for gauge in (
            metrics.LAST_TICK,
            metrics.LAST_CHECKPOINT,
            metrics.CAMPAIGNS,
            metrics.FEED_LAG_SECONDS,
        ):
            gauge.remove(self._number)
        for kind in self._alerts:
            metrics.ALERT.remove(self._number, kind)
