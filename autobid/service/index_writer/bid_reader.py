"""Filling the queue from the bid topic."""

import asyncio
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec

from autobid.core.base.instants import from_us
from autobid.service.formats.messages import Bid, DeadLetter
from autobid.service.index_writer import ROLE
from autobid.service.index_writer.queue import BidQueue, EndOffsets
from autobid.service.ports.log import Batch, Bounds, Consumer
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import cancel
from autobid.service.runtime.topics import send_dead_letters

# A poll returns as soon as there are bids. This bounds how late a new partition is noticed.
_POLL_SECONDS = 0.1
# Shorter while a commit is owed, since the commit tells others that the bids are in the index.
_POLL_TO_COMMIT_SECONDS = 0.02
# The records of a partition's past are there already, so only a slow log makes a poll wait.
_POLL_PAST_SECONDS = 1.0
# Each report of the lag asks the log, and metrics are scraped no more often than this.
_LAG_SECONDS = 5.0
# The past is read in windows of this size, which bounds memory and the wait of the newest bids.
_WINDOW_RECORDS = 200_000
# Controllers publish every live bid at least once a day, so older records hold nothing needed.
_NEEDED_PAST = timedelta(days=2)
# From here on, the JSON readers of an index round an integer.
_EXACT_LIMIT = 2**53

_decode = msgspec.json.Decoder(Bid).decode


@dataclass
class _HeldPartition:
    position: int  # every record before it is in the queue, once `restoring` is done
    restoring: asyncio.Task[None]
    committed: int = -1


@dataclass
class _PastWindow:
    """What a range of offsets holds."""

    newest: dict[str, Bid] = field(default_factory=dict)  # by campaign
    first_time: datetime | None = None

    def add(self, bids: Sequence[Bid]) -> None:
        if bids and self.first_time is None:
            self.first_time = bids[0].time
        newest = self.newest
        for bid in bids:
            known = newest.get(bid.campaign_id)
            if known is None or bid.version >= known.version:
                newest[bid.campaign_id] = bid


class BidReader:
    """Reads new records forwards, and a newly assigned partition's past backwards.

    The committed offset is not needed to resume. It says that every earlier bid is in the index.
    In shadow mode it holds partitions and commits, but queues nothing.
    """

    def __init__(self, context: Context, queue: BidQueue) -> None:
        self._context = context
        self._log = context.log
        self._topic = context.topics.bids.name
        self._queue = queue
        self._is_live = context.settings.is_live
        self._held: dict[int, _HeldPartition] = {}
        self.partitions = 1  # of the whole topic

    def has_read(self, partition: int, offset: int = 0) -> bool:
        """Whether this writer holds the partition and knows its bids before the offset."""
        held = self._held.get(partition)
        return held is not None and held.restoring.done() and held.position >= offset

    async def restored(self) -> None:
        """Wait until this writer holds a partition, and knows the past of each that it holds."""
        while True:
            if self._held and all(map(self.has_read, self._held)):
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def ends(self) -> EndOffsets:
        bounds = await self._log.bounds(self._topic)
        return {partition: kept.end for partition, kept in bounds.items()}

    async def follow(self) -> None:
        group = self._context.topics.group(ROLE)
        async with self._log.consume(self._topic, group) as consumer:
            try:
                while True:
                    await self._read_next(consumer)
                    # A long backlog must not keep the writes waiting.
                    await asyncio.sleep(0)
            finally:
                await cancel(held.restoring for held in self._held.values())

    async def report_lag(self) -> None:
        while True:
            ends = await self.ends()
            lag_records = 0
            for partition, held in self._held.items():
                lag_records += max(0, ends[partition] - held.position)
            metrics.LAG_RECORDS.labels(ROLE).set(lag_records)
            await asyncio.sleep(_LAG_SECONDS)

    async def _read_next(self, consumer: Consumer) -> None:
        owes_commit = any(
            held.position != held.committed for held in self._held.values()
        )
        wait_seconds = _POLL_TO_COMMIT_SECONDS if owes_commit else _POLL_SECONDS
        batches = await consumer.poll(wait_seconds)
        assigned = consumer.assignment()
        await self._give_up(frozenset(self._held) - assigned)
        await self._take_on(assigned - self._held.keys())
        for batch in batches:
            await self._accept(batch)
        metrics.INDEX_BACKLOG.set(self._queue.backlog)
        await self._commit(consumer)

    async def _give_up(self, partitions: frozenset[int]) -> None:
        if not partitions:
            return
        lost = [self._held.pop(partition) for partition in partitions]
        await cancel(held.restoring for held in lost)
        self._queue.drop(partitions)

    async def _take_on(self, partitions: frozenset[int]) -> None:
        if not partitions:
            return
        bounds = await self._log.bounds(self._topic)
        self.partitions = len(bounds)
        for partition in partitions:
            kept = bounds[partition]
            restoring = asyncio.create_task(self._restore(partition, kept))
            self._held[partition] = _HeldPartition(kept.end, restoring)

    async def _accept(self, batch: Batch) -> None:
        held = self._held.get(batch.partition)
        if held is None:
            return
        if batch.lost:
            # The topic may have been made anew, with offsets that start again.
            first_offset = batch.offsets[0] if batch.offsets else batch.next_offset
            held.position = min(held.position, first_offset)
        if self._is_live and batch.next_offset > held.position:
            first_new = bisect_left(batch.offsets, held.position)
            bids, problems = _decode_all(batch.values[first_new:], first_new)
            self._queue.accept(batch.partition, bids, is_timed=True)
            await self._set_aside(batch, problems)
        held.position = max(held.position, batch.next_offset)

    async def _commit(self, consumer: Consumer) -> None:
        positions = {}
        for partition, held in self._held.items():
            if not held.restoring.done():
                continue
            held.restoring.result()  # raises if the past could not be read
            if held.position != held.committed:
                positions[partition] = held.position
        if positions and not self._queue.backlog:
            await consumer.commit(positions)
            for partition, position in positions.items():
                self._held[partition].committed = position

    async def _restore(self, partition: int, kept: Bounds) -> None:
        """Newest first, so that a stop which was never written does not wait for days of bids."""
        end = kept.end
        last_time: datetime | None = None
        while self._is_live and end > kept.first:
            start = max(kept.first, end - _WINDOW_RECORDS)
            window = await self._read_window(partition, start, end)
            bids = window.newest.values()
            unknown = filter(self._queue.is_newer, bids)
            self._queue.accept(partition, unknown, is_timed=False)
            if last_time is None:
                last_time = max((bid.time for bid in bids), default=None)
            first_time = window.first_time
            if last_time and first_time and last_time - first_time > _NEEDED_PAST:
                return
            end = start

    async def _read_window(self, partition: int, start: int, end: int) -> _PastWindow:
        window = _PastWindow()
        position = start
        async with self._log.read(self._topic, {partition: start}) as reader:
            while position < end:
                for batch in await reader.poll(_POLL_PAST_SECONDS):
                    position = batch.next_offset
                    inside = bisect_left(batch.offsets, end)
                    bids, _ = _decode_all(batch.values[:inside])
                    window.add(bids)
                await asyncio.sleep(0)
        return window

    async def _set_aside(self, batch: Batch, problems: dict[int, str]) -> None:
        now = from_us(self._context.clock.now_us())
        letters = []
        for row, problem in problems.items():
            origin = f"{self._topic}/{batch.partition}@{batch.offsets[row]}"
            letters.append(DeadLetter("bid", problem, now, origin, batch.values[row]))
        metrics.INDEX_WRITES.labels("set_aside").inc(len(letters))
        await send_dead_letters(self._log, self._context.topics, letters)


def _decode_all(
    values: Iterable[bytes], first_row: int = 0
) -> tuple[list[Bid], dict[int, str]]:
    """The bids, and what is wrong with each of the other rows."""
    bids = []
    problems = {}
    for row, value in enumerate(values, first_row):
        try:
            bid = _decode(value)
        except (ValueError, RecursionError) as error:
            problems[row] = f"Not a bid: {error}."
            continue
        fits = 0 <= bid.bid_micros < _EXACT_LIMIT and 0 <= bid.version < _EXACT_LIMIT
        if fits and bid.time.tzinfo:
            bids.append(bid)
        else:
            problems[row] = (
                "Not a bid: bid_micros or version is out of range, or time has no offset."
            )
    return bids, problems
