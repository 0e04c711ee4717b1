"""The role that copies the controllers' reports into the history, so that no bid waits for SQL."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import structlog

from autobid.core.base.instants import from_us
from autobid.errors import RefusedValue, Unavailable
from autobid.service.formats.messages import DeadLetter
from autobid.service.formats.reports import Report, decode_report
from autobid.service.ports.history import History
from autobid.service.ports.log import Batch, Reader
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.service.runtime.faults import RecordFault, blaming_the_record
from autobid.service.runtime.switch_log import SwitchLog
from autobid.service.runtime.topics import send_dead_letters
from autobid.versioning import Damaged

ROLE = "history-writer"

# One transaction for a burst of reports costs far less than one for each.
_GATHER_SECONDS = 0.25
# A burst is cut here, to bound the memory and how long the write lock is held.
_BYTES_AT_ONCE = 4_000_000
# With no report to store, the lag metric is still refreshed this often.
_IDLE_SECONDS = 1.0
# Fresher than Prometheus usually scrapes.
_SWITCH_SECONDS = 5
# A resume only ends other switches, so it is never in force.
_COUNTED_ACTIONS = ("freeze", "stop", "revert")
# Retention is set in days.
_PRUNE_EVERY = timedelta(days=1)

# A server that is down and a newer format are none of these.
_REPORT_FAULTS = (RecordFault, Damaged, RefusedValue)

_log = structlog.get_logger()


async def write_history(context: Context, history: History) -> None:
    """The offset is stored with the rows, so a database restored from backup catches up."""
    topic = context.topics.reports.name
    stored = await asyncio.to_thread(history.position)
    offset = stored.next_offset
    retention = _Retention(context, history)
    async with context.log.read(topic, {0: offset}) as reader:
        while True:
            batches = await _gather(reader)
            if batches:
                reports = await _record_all_but_faulty(
                    context, history, batches, offset
                )
                offset = batches[-1].next_offset
                if reports:
                    await retention.prune_if_due(from_us(reports[-1].time_us))
            bounds = await context.log.bounds(topic)
            metrics.LAG_RECORDS.labels(ROLE).set(max(0, bounds[0].end - offset))


async def count_switches(context: Context) -> None:
    """So that an alert can say that a freeze was forgotten."""
    switch_log = SwitchLog(context.log, context.topics)
    while True:
        thrown = await switch_log.read()
        counts = Counter[str](switch.action for switch in thrown.in_force)
        for action in _COUNTED_ACTIONS:
            metrics.SWITCHES.labels(action).set(counts[action])
        await asyncio.sleep(_SWITCH_SECONDS)


async def _gather(reader: Reader) -> list[Batch]:
    """The next burst of reports, or [] if none comes for a while."""
    batches = await reader.poll(_IDLE_SECONDS)
    deadline = time.monotonic() + _GATHER_SECONDS
    while batches and _size_bytes(batches) < _BYTES_AT_ONCE:
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0:
            break
        batches += await reader.poll(seconds_left)
    return batches


def _size_bytes(batches: Sequence[Batch]) -> int:
    return sum(map(len, _values(batches)))


def _values(batches: Sequence[Batch]) -> Iterator[bytes]:
    for batch in batches:
        yield from batch.values


async def _record_all_but_faulty(
    context: Context, history: History, batches: Sequence[Batch], offset: int
) -> list[Report]:
    """If the burst fails as a whole, its reports are stored one by one."""
    with suppress(*_REPORT_FAULTS):
        return await asyncio.to_thread(_record, history, batches, offset)
    reports = []
    for single in _singly(batches):
        try:
            reports += await asyncio.to_thread(_record, history, [single], offset)
        except _REPORT_FAULTS as fault:
            await _set_aside(context, history, single, offset, fault)
        offset = single.next_offset
    return reports


def _singly(batches: Sequence[Batch]) -> Iterator[Batch]:
    for batch in batches:
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            lost = batch.lost and offset == batch.offsets[0]
            yield Batch(batch.partition, [offset], [value], offset + 1, lost)


async def _set_aside(
    context: Context, history: History, single: Batch, offset: int, fault: Exception
) -> None:
    if isinstance(fault, RecordFault) and fault.out_of_memory:
        raise Unavailable(str(fault))  # a report is small, so the machine is at fault
    now = from_us(context.clock.now_us())
    origin = f"{context.topics.reports.name}/0@{single.offsets[0]}"
    letter = DeadLetter("report", str(fault), now, origin, single.values[0])
    await send_dead_letters(context.log, context.topics, [letter])
    end = single.next_offset
    await asyncio.to_thread(history.record, [], offset, end, lost=single.lost, gap=now)
    metrics.HISTORY_GAPS.inc()
    _log.error(
        "a report was set aside, so the ledger may lack its spend",
        origin=origin,
        problem=letter.problem,
    )


@blaming_the_record()
def _record(history: History, batches: Sequence[Batch], offset: int) -> list[Report]:
    """Store the batches that were read from `offset`, and return their reports."""
    reports = [decode_report(value) for value in _values(batches)]
    lost = any(batch.lost for batch in batches)
    history.record(reports, offset, batches[-1].next_offset, lost=lost)
    if lost:
        metrics.HISTORY_GAPS.inc()
        _log.error(
            "reports expired before they were stored, so the ledger lacks their spend",
            offset=offset,
        )
    return reports


class _Retention:
    """Prunes daily, by the reports' time: a wrong clock on this machine cannot erase the books."""

    def __init__(self, context: Context, history: History) -> None:
        self._settings = context.settings.history
        self._history = history
        self._due: datetime | None = None

    async def prune_if_due(self, now: datetime) -> None:
        if self._due is not None and now < self._due:
            return
        bids_before = now - timedelta(days=self._settings.keep_bids_days)
        ledger_before = now - timedelta(days=self._settings.keep_ledger_days)
        await asyncio.to_thread(self._history.prune, bids_before, ledger_before)
        self._due = now + _PRUNE_EVERY
