"""Three ways for a decided bid to reach the index."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any, cast

import polars as pl
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from autobid.backends.kafka import connection_options
from autobid.service.controller.bids import publish_bids, stamp_bids
from autobid.service.index_writer.role import run_index_writer
from autobid.service.ports.ad_index import AdIndex, Change, Failure
from autobid.service.ports.log import Topic
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import cancel, keep_trying
from autobid.service.runtime.topics import chunks
from autobid_sim.latency.stores import Bids, Store

Send = Callable[[], Awaitable[None]]

_STOCK_CHUNK = 500  # async_bulk's default


class Contestant:
    name: str
    sends_every_bid = False  # changed or not

    def __init__(self, context: Context, store: Store) -> None:
        self.context = context
        self.store = store
        self.written_at: dict[str, float] = {}
        self.wrote = asyncio.Event()
        self._background: list[asyncio.Task[None]] = []

    async def start(self, stack: AsyncExitStack) -> None:
        stack.push_async_callback(cancel, self._background)

    def prepare(self, bids: Bids) -> Send:
        """The clock starts when the result is called, which returns once the bids are queued."""
        raise NotImplementedError

    def raise_if_failed(self) -> None:
        for task in self._background:
            if task.done():
                task.result()

    def note_written(self, campaign_ids: Sequence[str]) -> None:
        self.written_at.update(dict.fromkeys(campaign_ids, time.perf_counter()))
        self.wrote.set()


class Autobid(Contestant):
    """The controller's publishing and the index writer, as the daemon runs them."""

    name = "autobid"

    def __init__(self, context: Context, store: Store) -> None:
        super().__init__(context, store)
        self.only_stops = False
        self._version = 0

    async def start(self, stack: AsyncExitStack) -> None:
        await super().start(stack)
        index = cast(AdIndex, _Traced(self.store.index, self))
        writer = keep_trying(
            "index-writer", lambda: run_index_writer(self.context, index)
        )
        self._background.append(asyncio.create_task(writer))

    def prepare(self, bids: Bids) -> Send:
        decided = pl.DataFrame(
            {"campaign_id": list(bids), "bid_micros": list(bids.values())}
        ).with_columns(
            currency=pl.lit("USD"), reason=pl.lit("on plan"), market=pl.lit("")
        )

        async def send() -> None:
            self._version += 1
            topic = self.context.topics.bids
            stamped = stamp_bids(decided, self._version, self.context.clock.now_us())
            await publish_bids(self.context.log, topic.name, topic.partitions, stamped)

        return send


class Floor(Contestant):
    """Ready-made requests straight to the index, with no queue, no version and no check."""

    name = "floor"

    def __init__(self, context: Context, store: Store) -> None:
        super().__init__(context, store)
        self.pace = store.paces[0]

    def prepare(self, bids: Bids) -> Send:
        write = self.store.prepare_floor(bids, self.pace)

        async def send() -> None:
            self._background.append(asyncio.ensure_future(write(self.note_written)))

        return send


class Stock(Contestant):
    """As the libraries' documentation suggests: a JSON message a campaign, and their defaults."""

    name = "stock"
    sends_every_bid = True

    async def start(self, stack: AsyncExitStack) -> None:
        await super().start(stack)
        self._topic = stock_topic(self.context)
        self._producer = None
        await self.context.log.ensure(Topic(self._topic, retention_days=1))
        if kafka := self.context.settings.kafka:
            options = connection_options(kafka)
            self._producer = await stack.enter_async_context(
                AIOKafkaProducer(**options)
            )
            consumer = AIOKafkaConsumer(
                self._topic,
                group_id=self._topic,
                auto_offset_reset="earliest",
                **options,
            )
            messages = _from_kafka(await stack.enter_async_context(consumer))
        else:
            messages = self._from_embedded_log()
        self._background.append(asyncio.create_task(self._write(messages)))
        stack.push_async_callback(cancel, self._background)  # before its clients close

    def prepare(self, bids: Bids) -> Send:
        async def send() -> None:
            values = (
                json.dumps({"campaign_id": name, "bid_micros": bid}).encode()
                for name, bid in bids.items()
            )
            if self._producer is None:
                await self.context.log.append(self._topic, 0, list(values))
                return
            for name, value in zip(bids, values, strict=True):
                await self._producer.send(self._topic, value, key=name.encode())
            await self._producer.flush()

        return send

    async def _write(self, batches: AsyncIterator[Sequence[bytes]]) -> None:
        async for values in batches:
            chunk_size = _STOCK_CHUNK if self.context.settings.index else len(values)
            for some in chunks(values, max(chunk_size, 1)):
                messages = [json.loads(value) for value in some]
                await self.store.write_as_stock(messages)
                self.note_written([message["campaign_id"] for message in messages])

    async def _from_embedded_log(self) -> AsyncIterator[Sequence[bytes]]:
        async with self.context.log.read(self._topic, {0: 0}) as reader:
            while True:
                for batch in await reader.poll(1.0):
                    yield batch.values


def stock_topic(context: Context) -> str:
    return f"{context.settings.topics.prefix}.stock"


async def _from_kafka(consumer: Any) -> AsyncIterator[Sequence[bytes]]:
    while True:
        for records in (await consumer.getmany(timeout_ms=1000)).values():
            yield [record.value for record in records]


class _Traced:
    """An ad index that notes when each bid was written."""

    def __init__(self, index: AdIndex, contestant: Autobid) -> None:
        self._index = index
        self._contestant = contestant
        # Called for every bid, so not through __getattr__.
        self.representable = index.representable

    def __getattr__(self, name: str) -> Any:
        return getattr(self._index, name)

    async def write(
        self, changes: Sequence[Change], refresh: bool = False
    ) -> list[Failure]:
        failures = await self._index.write(changes, refresh)
        failed = {failure.ad.id for failure in failures}
        only_stops = self._contestant.only_stops
        self._contestant.note_written(
            [
                ad.campaign_id
                for ad, bid, _ in changes
                if ad.id not in failed and not (only_stops and bid)
            ]
        )
        return failures
