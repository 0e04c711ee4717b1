"""Reading from Kafka: alone, as a member of a group, or holding partitions without reading."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.consumer.fetcher import FetchResult

from autobid.errors import InputError, Unavailable
from autobid.service.ports.log import Batch

REQUEST_SECONDS = 15
# In one poll, which bounds its memory and how long it holds the event loop.
_MAX_RECORDS = 20_000
# Lets a fetch that waited its whole time end within the same poll.
_SLACK_SECONDS = 0.05
_FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)
_BEYOND_LIMITS = (errors.InvalidSessionTimeoutError, errors.MessageSizeTooLargeError)
_REVOKED = (errors.CommitFailedError, errors.IllegalStateError)


@contextmanager
def translated() -> Iterator[None]:
    """Turn aiokafka's errors into those of the port."""
    try:
        yield
    except _FORBIDDEN as error:
        raise InputError(
            f"Kafka refused: {error}. Grant the rights listed in docs/deploying.md."
        ) from error
    except _BEYOND_LIMITS as error:
        raise InputError(
            f"Kafka refused: {error}. Compare the broker's limits with docs/deploying.md."
        ) from error
    except (errors.KafkaError, OSError) as error:
        raise Unavailable(f"Kafka failed: {error!r}") from error


class _BareRecords(OrderedDict[TopicPartition, Any]):
    """aiokafka's buffer of fetched data, changed to yield (offset, value) for a `ConsumerRecord`.

    Building those is half the cost of an event. This leans on private names, so pyproject.toml
    pins the minor version, and every Kafka test reads through it.
    """

    def __setitem__(self, source: TopicPartition, result: Any) -> None:
        if isinstance(result, FetchResult):
            result._partition_records._consumer_record = _bare_record
        super().__setitem__(source, result)


def _bare_record(_source: TopicPartition, record: Any) -> tuple[int, bytes]:
    return record.offset, record.value or b""


class KafkaReader:
    def __init__(
        self, consumer: AIOKafkaConsumer, topic: str, offsets: Mapping[int, int]
    ) -> None:
        consumer._fetcher._records = _BareRecords()
        self._consumer = consumer
        self._topic = topic
        self._reported = dict(offsets)  # the position that the caller last heard of
        self._lost: set[int] = set()
        self._fetching: asyncio.Task[list[Batch]] | None = None

    async def __aenter__(self) -> Self:
        sources = [TopicPartition(self._topic, number) for number in self._reported]
        self._consumer.assign(sources)
        for source in sources:
            self._consumer.seek(source, self._reported[source.partition])
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._fetching:
            self._fetching.cancel()
            await asyncio.gather(self._fetching, return_exceptions=True)

    async def poll(self, wait_seconds: float) -> list[Batch]:
        # `getmany` outlasts its timeout during a rebalance, and cancelling it would disable the
        # watchdog that drops a stuck member. So it runs on as a task, for the next poll to pick up.
        fetching = self._fetching or asyncio.create_task(self._fetch(wait_seconds))
        self._fetching = fetching
        await asyncio.wait([fetching], timeout=wait_seconds + _SLACK_SECONDS)
        if not fetching.done():
            return []
        self._fetching = None
        with translated():
            return fetching.result()

    async def _fetch(self, wait_seconds: float) -> list[Batch]:
        while True:
            try:
                fetched = await self._consumer.getmany(
                    timeout_ms=wait_seconds * 1000, max_records=_MAX_RECORDS
                )
                break
            except errors.NoOffsetForPartitionError as error:
                await self._rewind(error.args[0])
            except errors.OffsetOutOfRangeError as error:
                for source in error.args[0]:
                    self._lost.add(source.partition)
                    await self._rewind(source)
        batches = [
            await self._batch(source, records) for source, records in fetched.items()
        ]
        return batches or await self._silent_moves()

    async def _rewind(self, source: TopicPartition) -> None:
        first = (await self._consumer.beginning_offsets([source]))[source]
        if source in self._consumer.assignment():
            self._consumer.seek(source, first)
            self._reported.setdefault(source.partition, first)

    async def _batch(
        self, source: TopicPartition, records: list[tuple[int, bytes]]
    ) -> Batch:
        partition = source.partition
        position = await self._consumer.position(source)
        self._reported[partition] = position
        lost = partition in self._lost
        self._lost.discard(partition)
        offsets = [offset for offset, _ in records]
        values = [value for _, value in records]
        return Batch(partition, offsets, values, position, lost)

    async def _silent_moves(self) -> list[Batch]:
        """Partitions whose position moved without a record, as past a transaction's marker."""
        batches = []
        for source in self._consumer.assignment():
            if source.partition not in self._reported:
                continue
            with suppress(errors.IllegalStateError):  # it was revoked meanwhile
                position = await self._consumer.position(source)
                moved = position != self._reported.get(source.partition)
                if moved or source.partition in self._lost:
                    batches.append(await self._batch(source, []))
        return batches


class KafkaConsumer(KafkaReader, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        super().__init__(consumer, topic, {})
        self._assigned: frozenset[int] = frozenset()
        self._polled: frozenset[int] = frozenset()

    async def __aenter__(self) -> Self:
        self._consumer.subscribe([self._topic], listener=self)
        return self

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """Every rebalance revokes everything, and most of it comes back: wait for the outcome."""

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._assigned = frozenset(source.partition for source in assigned)
        self._reported.clear()

    async def poll(self, wait_seconds: float) -> list[Batch]:
        batches = await super().poll(wait_seconds)
        self._polled = self._assigned
        return [batch for batch in batches if batch.partition in self._polled]

    async def _silent_moves(self) -> list[Batch]:
        for source in self._consumer.assignment():
            if source.partition not in self._reported:
                committed = await self._consumer.committed(source)
                if committed is not None:
                    self._reported[source.partition] = committed
        return await super()._silent_moves()

    def assignment(self) -> frozenset[int]:
        return self._polled

    async def commit(self, next_offsets: Mapping[int, int]) -> None:
        held = {
            source: next_offsets[source.partition]
            for source in self._consumer.assignment()
            if source.partition in next_offsets
        }
        if held:
            with translated(), suppress(*_REVOKED):
                async with asyncio.timeout(REQUEST_SECONDS):
                    await self._consumer.commit(held)


class KafkaClaim(KafkaConsumer):
    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        super().__init__(consumer, topic)
        self._changed = asyncio.Event()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        super().on_partitions_assigned(assigned)
        self._consumer.pause(*assigned)
        self._changed.set()

    async def held(self, wait_seconds: float) -> frozenset[int]:
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_seconds):
                await self._changed.wait()
        # It reads nothing, but keeps the membership and raises the group's errors.
        await self.poll(0)
        self._changed.clear()
        return self._assigned

    async def _silent_moves(self) -> list[Batch]:
        return []
