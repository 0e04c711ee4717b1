"""The role that copies the controllers' reports into the history, on its own so that no bid waits for SQL."""

import asyncio
import time
from collections.abc import Sequence
from datetime import timedelta

import structlog

from autobid.core.base.instants import from_us
from autobid.service.formats.reports import decode_report
from autobid.service.ports.history import History
from autobid.service.ports.log import Batch, Reader
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.service.runtime.switch_log import SwitchLog

ROLE = "history-writer"

_BYTES_AT_ONCE = 4_000_000
_GATHER_SECONDS = (
    0.25  # one transaction for a burst of reports costs far less than one for each
)
_SWITCH_SECONDS = 5
_PRUNE_EVERY = timedelta(days=1)

log = structlog.get_logger()


async def write_history(context: Context, history: History) -> None:
    """The offset is stored with the rows, so a database restored from backup catches up by itself."""
    topic = context.topics.reports.name
    position = (await asyncio.to_thread(history.position)).next_offset
    retention = _Retention(context, history)
    async with context.log.read(topic, {0: position}) as reader:
        while True:
            if batches := await _gather(reader):
                time_us = await asyncio.to_thread(_record, history, batches, position)
                position = batches[-1].next_offset
                await retention.apply(time_us)
            end = (await context.log.bounds(topic))[0].end
            metrics.LAG_RECORDS.labels(ROLE).set(max(0, end - position))


async def count_switches(context: Context) -> None:
    """So that an alert can say that a freeze was forgotten."""
    switch_log = SwitchLog(context.log, context.topics)
    while True:
        thrown = await switch_log.read()
        actions = [switch.action for switch in thrown.in_force]
        for action in ("freeze", "stop", "revert"):
            metrics.SWITCHES.labels(action).set(actions.count(action))
        await asyncio.sleep(_SWITCH_SECONDS)


async def _gather(reader: Reader) -> list[Batch]:
    batches = await reader.poll(1.0)
    deadline = time.monotonic() + _GATHER_SECONDS
    while (
        batches
        and _size(batches) < _BYTES_AT_ONCE
        and (left := deadline - time.monotonic()) > 0
    ):
        batches += await reader.poll(left)
    return batches


def _size(batches: Sequence[Batch]) -> int:
    return sum(len(value) for batch in batches for value in batch.values)


def _record(history: History, batches: Sequence[Batch], position: int) -> int:
    """Store the batches, and return the time of their last report."""
    reports = [decode_report(value) for batch in batches for value in batch.values]
    lost = any(batch.lost for batch in batches)
    history.record(reports, position, batches[-1].next_offset, lost=lost)
    if lost:
        metrics.HISTORY_GAPS.inc()
        log.error(
            "reports expired before they were stored, so the ledger lacks their spend",
            offset=position,
        )
    return reports[-1].time_us if reports else 0


class _Retention:
    """Prunes daily, by the reports' time: a wrong clock on this machine cannot erase the books."""

    def __init__(self, context: Context, history: History) -> None:
        self._settings = context.settings.history
        self._history = history
        self._due = from_us(1)

    async def apply(self, time_us: int) -> None:
        now = from_us(time_us)
        if now >= self._due:
            bids_before = now - timedelta(days=self._settings.keep_bids_days)
            ledger_before = now - timedelta(days=self._settings.keep_ledger_days)
            await asyncio.to_thread(self._history.prune, bids_before, ledger_before)
            self._due = now + _PRUNE_EVERY
