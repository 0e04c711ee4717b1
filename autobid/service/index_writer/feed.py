"""Filling the book from the bid topic."""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec

from autobid.core.base.instants import from_us
from autobid.service.formats.messages import Bid, DeadLetter
from autobid.service.index_writer.queue import BidQueue
from autobid.service.ports.log import Batch, Bounds, Consumer
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import cancel
from autobid.service.runtime.topics import send_dead_letters

_POLL_SECONDS = 0.1
_LAG_SECONDS = 5.0
_WINDOW_RECORDS = 200_000
# Controllers publish every live bid at least once a day, so older records hold nothing that is needed.
_HISTORY = timedelta(days=2)

_decode = msgspec.json.Decoder(Bid).decode


@dataclass
class _Partition:
    position: int  # every record before it is in the book, once `restoring` is done
    restoring: asyncio.Task[None]
    committed: int = -1


class BidFeed:
    """Reads new records forwards, and a newly assigned partition's past backwards.

    The committed offset is not needed to resume. It says that every earlier bid is in the index.
    """

    def __init__(self, context: Context, book: BidQueue, live: bool) -> None:
        self._context = context
        self._log = context.log
        self._topic = context.topics.bids.name
        self._book = book
        self._live = live
        self._partitions: dict[int, _Partition] = {}
        self.partitions = 1  # of the whole topic

    def has_read(self, partition: int, offset: int = 0) -> bool:
        held = self._partitions.get(partition)
        return held is not None and held.restoring.done() and held.position >= offset

    async def restored(self) -> None:
        """Wait until this writer holds a partition, and knows the past of each that it holds."""
        while not (self._partitions and all(map(self.has_read, self._partitions))):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    async def ends(self) -> dict[int, int]:
        return {
            partition: bounds.end
            for partition, bounds in (await self._log.bounds(self._topic)).items()
        }

    async def follow(self) -> None:
        async with self._log.consume(
            self._topic, self._context.topics.group("index-writer")
        ) as consumer:
            try:
                while True:
                    settled = all(
                        held.position == held.committed
                        for held in self._partitions.values()
                    )
                    batches = await consumer.poll(
                        _POLL_SECONDS if settled else _POLL_SECONDS / 5
                    )
                    await self._assign(consumer.assignment())
                    for batch in batches:
                        await self._accept(batch)
                    await self._commit(consumer)
                    await asyncio.sleep(
                        0
                    )  # a long backlog must not keep the writes waiting
            finally:
                await cancel(held.restoring for held in self._partitions.values())

    async def report_lag(self) -> None:
        while True:
            ends = await self.ends()
            lag = sum(
                max(0, ends[number] - held.position)
                for number, held in self._partitions.items()
            )
            metrics.LAG_RECORDS.labels("index-writer").set(lag)
            await asyncio.sleep(_LAG_SECONDS)

    async def _assign(self, assigned: frozenset[int]) -> None:
        if lost := frozenset(self._partitions) - assigned:
            await cancel(
                self._partitions.pop(partition).restoring for partition in lost
            )
            self._book.drop(lost)
        if gained := assigned - self._partitions.keys():
            bounds = await self._log.bounds(self._topic)
            self.partitions = len(bounds)
            for partition in gained:
                restoring = asyncio.create_task(
                    self._restore(partition, bounds[partition])
                )
                self._partitions[partition] = _Partition(
                    bounds[partition].end, restoring
                )

    async def _accept(self, batch: Batch) -> None:
        held = self._partitions.get(batch.partition)
        if held is None:
            return
        if (
            batch.lost
        ):  # the topic may have been made anew, with offsets that start again
            held.position = min(
                held.position, batch.offsets[0] if batch.offsets else batch.next_offset
            )
        if self._live and batch.next_offset > held.position:
            known = bisect_left(batch.offsets, held.position)
            bids, unreadable = _decode_all(batch.values[known:])
            self._book.accept(batch.partition, bids, awaited=True)
            await self._set_aside(
                batch, {known + row: problem for row, problem in unreadable.items()}
            )
        held.position = max(held.position, batch.next_offset)

    async def _commit(self, consumer: Consumer) -> None:
        for held in self._partitions.values():
            if held.restoring.done():
                held.restoring.result()
        metrics.INDEX_BACKLOG.set(self._book.backlog)
        done = {
            partition: held.position
            for partition, held in self._partitions.items()
            if held.restoring.done() and held.position != held.committed
        }
        if done and not self._book.backlog:
            await consumer.commit(done)
            for partition, position in done.items():
                self._partitions[partition].committed = position

    async def _restore(self, partition: int, bounds: Bounds) -> None:
        """Newest first, so that a stop which the last owner never wrote does not wait behind days of bids."""
        end = bounds.end
        newest: datetime | None = None
        while self._live and end > bounds.first:
            start = max(bounds.first, end - _WINDOW_RECORDS)
            bids, oldest = await self._newest_between(partition, start, end)
            entries = self._book.entries
            unknown = (
                bid
                for name, bid in bids.items()
                if name not in entries or entries[name].bid.version < bid.version
            )
            self._book.accept(partition, unknown, awaited=False)
            newest = newest or max((bid.time for bid in bids.values()), default=None)
            if newest and oldest and newest - oldest > _HISTORY:
                return
            end = start

    async def _newest_between(
        self, partition: int, start: int, end: int
    ) -> tuple[dict[str, Bid], datetime | None]:
        """Each campaign's newest bid in a range of offsets, and the time of the range's first bid."""
        newest: dict[str, Bid] = {}
        oldest = None
        async with self._log.read(self._topic, {partition: start}) as reader:
            while start < end:
                for batch in await reader.poll(1.0):
                    start = batch.next_offset
                    for bid in _decode_all(
                        batch.values[: bisect_left(batch.offsets, end)]
                    )[0]:
                        oldest = oldest or bid.time
                        if bid.version >= newest.get(bid.campaign_id, bid).version:
                            newest[bid.campaign_id] = bid
                await asyncio.sleep(0)
        return newest, oldest

    async def _set_aside(self, batch: Batch, problems: dict[int, str]) -> None:
        now = from_us(self._context.clock.now_us())
        letters = [
            DeadLetter(
                "bid",
                problem,
                now,
                f"{self._topic}/{batch.partition}@{batch.offsets[row]}",
                batch.values[row],
            )
            for row, problem in problems.items()
        ]
        metrics.INDEX_WRITES.labels("set_aside").inc(len(letters))
        await send_dead_letters(self._log, self._context.topics, letters)


def _decode_all(values: Sequence[bytes]) -> tuple[list[Bid], dict[int, str]]:
    """The bids, and what is wrong with each of the other rows."""
    bids, problems = [], {}
    for row, value in enumerate(values):
        try:
            bid = _decode(value)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            problems[row] = f"Not a bid: {error}."
            continue
        if 0 <= bid.bid_micros < 2**53 and 0 <= bid.version < 2**53 and bid.time.tzinfo:
            bids.append(bid)
        else:
            problems[row] = (
                "Not a bid: bid_micros or version is out of range, or time has no offset."
            )
    return bids, problems
