"""The log on Apache Kafka."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import repeat
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from autobid.backends.kafka_readers import (
    KafkaClaim,
    KafkaConsumer,
    KafkaReader,
    translated,
)
from autobid.errors import InputError, Unavailable
from autobid.service.ports.log import Bounds, Topic
from autobid.service.settings.servers import KafkaSettings

_REQUEST_SECONDS = 15
_CLOSE_SECONDS = 3
_BATCH_BYTES = 512 * 1024
_DAY_MS = 86_400_000


class KafkaLog:
    """Connects on first use, and again after a failure."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._connection = connection_options(settings)
        self._clients: dict[type, Any] = {}
        self._connecting = asyncio.Lock()
        self._known: dict[str, int] = {}

    async def close(self) -> None:
        clients, self._clients = self._clients, {}
        await asyncio.gather(*map(_stop, clients.values()))

    async def ensure(self, topic: Topic) -> int:
        if count := await self.partitions(topic.name):
            return count
        await self.create(topic)
        with translated():
            async with asyncio.timeout(_REQUEST_SECONDS):
                while not (count := await self.partitions(topic.name)):  # noqa: ASYNC110 - brokers lag
                    await asyncio.sleep(0.02)
        return count

    async def create(self, topic: Topic, only_validate: bool = False) -> None:
        async with self._using(AIOKafkaAdminClient) as admin:
            brokers = len((await admin.describe_cluster())["brokers"])
            wanted = _new_topic(
                topic, self._settings.replication_factor or min(3, brokers)
            )
            ((_, code, message),) = (
                await admin.create_topics([wanted], validate_only=only_validate)
            ).topic_errors
            failure = errors.for_code(code)
            if failure.retriable:
                raise failure(message)
            if failure not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise InputError(
                    f"Kafka would not create the topic '{topic.name}': {message} "
                    "Check kafka.replication_factor, and the rights listed in docs/deploying.md."
                )

    async def topics(self) -> dict[str, int]:
        """Every topic's number of partitions. Asking for one by name can make the broker create it."""
        async with self._using(AIOKafkaAdminClient) as admin:
            self._known = {
                found["topic"]: len(found["partitions"])
                for found in await admin.describe_topics()
            }
        return self._known

    async def partitions(self, topic: str) -> int:
        return (await self.topics()).get(topic, 0)

    async def delete(self, topic: str) -> None:
        if not await self.partitions(topic):
            return
        await (
            self.close()
        )  # a client that has used the topic goes on asking for it, which can create it
        async with self._using(AIOKafkaAdminClient) as admin:
            ((_, code),) = (await admin.delete_topics([topic])).topic_error_codes
            if errors.for_code(code) not in (
                errors.NoError,
                errors.UnknownTopicOrPartitionError,
            ):
                raise errors.for_code(code)(topic)
            while await self.partitions(topic):  # noqa: ASYNC110 - brokers learn of it later
                await asyncio.sleep(0.02)

    async def append(
        self,
        topic: str,
        partition: int,
        values: Sequence[bytes],
        keys: Sequence[bytes] | None = None,
    ) -> int:
        await self._require(topic)
        records = zip(repeat(None) if keys is None else keys, values, strict=False)
        record = next(records, None)
        while record:
            # One batch at a time, each with a deadline of its own: an idempotent producer has none.
            async with self._using(AIOKafkaProducer) as producer:
                batch = producer.create_batch()
                while record and batch.append(
                    timestamp=None, key=record[0], value=record[1]
                ):
                    record = next(records, None)
                stored = await (
                    await producer.send_batch(batch, topic, partition=partition)
                )
        last_offset: int = stored.offset + batch.record_count() - 1
        return last_offset

    async def bounds(self, topic: str) -> dict[int, Bounds]:
        wanted = [
            TopicPartition(topic, partition)
            for partition in range(await self._require(topic))
        ]
        async with self._using(AIOKafkaConsumer) as consumer:
            first, end = await asyncio.gather(
                consumer.beginning_offsets(wanted), consumer.end_offsets(wanted)
            )
        return {one.partition: Bounds(first[one], end[one]) for one in wanted}

    async def committed(self, topic: str, group: str) -> dict[int, int]:
        await self._require(topic)
        async with self._using(AIOKafkaAdminClient) as admin:
            while True:
                with suppress(
                    errors.GroupCoordinatorNotAvailableError
                ):  # a new cluster elects one on demand
                    offsets = await admin.list_consumer_group_offsets(group)
                    break
                await asyncio.sleep(0.1)
        return {
            one.partition: at.offset
            for one, at in offsets.items()
            if one.topic == topic and at.offset >= 0
        }

    async def topic_settings(self, topic: str) -> dict[str, str]:
        """The broker's configuration of a topic, defaults included."""
        async with self._using(AIOKafkaAdminClient) as admin:
            (response,) = await admin.describe_configs(
                [ConfigResource(ConfigResourceType.TOPIC, topic)]
            )
            ((code, _, _, _, entries),) = response.resources
            if code:
                raise errors.for_code(code)(topic)
        return {name: value for name, value, *_ in entries}

    async def replicas(self, topic: str) -> int:
        """The fewest copies that a partition of the topic has."""
        await self._require(topic)
        async with self._using(AIOKafkaAdminClient) as admin:
            (found,) = await admin.describe_topics([topic])
        return min(len(partition["replicas"]) for partition in found["partitions"])

    @asynccontextmanager
    async def read(
        self, topic: str, offsets: Mapping[int, int]
    ) -> AsyncIterator[KafkaReader]:
        async with (
            self._consumer(topic) as consumer,
            KafkaReader(consumer, topic, offsets) as reader,
        ):
            yield reader

    @asynccontextmanager
    async def consume(self, topic: str, group: str) -> AsyncIterator[KafkaConsumer]:
        async with (
            self._consumer(topic, group) as consumer,
            KafkaConsumer(consumer, topic) as member,
        ):
            yield member

    @asynccontextmanager
    async def claim(self, topic: str, group: str) -> AsyncIterator[KafkaClaim]:
        async with (
            self._consumer(topic, group) as consumer,
            KafkaClaim(consumer, topic) as member,
        ):
            yield member

    @asynccontextmanager
    async def _consumer(
        self, topic: str, group: str | None = None
    ) -> AsyncIterator[AIOKafkaConsumer]:
        await self._require(topic, fresh=group is not None)
        session_ms = int(self._settings.session_seconds * 1000)
        consumer = await self._start(
            AIOKafkaConsumer,
            group_id=group,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 4),
            request_timeout_ms=_REQUEST_SECONDS * 1000
            + session_ms,  # joining may take a whole session
        )
        try:
            yield consumer
        finally:
            await _stop(consumer)

    async def _require(self, topic: str, fresh: bool = False) -> int:
        if count := (0 if fresh else self._known.get(topic)) or await self.partitions(
            topic
        ):
            return count
        raise InputError(
            f"Kafka at {self._settings.servers} has no topic '{topic}', or this account may not see it. "
            "Check its name; autobid's own topics are created by `autobid run`."
        )

    @asynccontextmanager
    async def _using(self, kind: type) -> AsyncIterator[Any]:
        if kind not in self._clients:
            async with self._connecting:
                if kind not in self._clients:
                    self._clients[kind] = await self._start(kind)
        client = self._clients[kind]
        try:
            with translated():
                async with asyncio.timeout(_REQUEST_SECONDS):
                    yield client
        except Unavailable:
            # The client may be broken for good, as a producer is once the broker has lost its sequence.
            self._known = {}
            if self._clients.get(kind) is client:
                await _stop(self._clients.pop(kind))
            raise

    async def _start(self, kind: type, **options: Any) -> Any:
        client = kind(**self._connection | _OPTIONS[kind] | options)
        try:
            with self._explaining_refusal(), translated():
                async with asyncio.timeout(_REQUEST_SECONDS):
                    await client.start()
        except BaseException:
            await _stop(client)
            raise
        return client

    @contextmanager
    def _explaining_refusal(self) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            raise Unavailable(
                f"Cannot connect to Kafka at {self._settings.servers}: it is down, or the address, the TLS "
                "settings or the password in [kafka] are wrong."
            ) from error


_OPTIONS: dict[type, dict[str, Any]] = {
    AIOKafkaAdminClient: {},
    AIOKafkaProducer: {
        "acks": "all",
        "enable_idempotence": True,
        "max_batch_size": _BATCH_BYTES,
    },
    AIOKafkaConsumer: {
        "enable_auto_commit": False,
        "auto_offset_reset": "none",  # the readers go to the oldest record themselves, and say so
        "isolation_level": "read_committed",
        "max_partition_fetch_bytes": 4 * 2**20,
    },
}


def connection_options(settings: KafkaSettings) -> dict[str, Any]:
    protocol = "SSL" if settings.tls else "PLAINTEXT"
    options: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.servers.split(",")],
        "client_id": "autobid",
        "request_timeout_ms": _REQUEST_SECONDS * 1000,
        "security_protocol": f"SASL_{protocol}" if settings.password else protocol,
        "ssl_context": settings.ssl_context() if settings.tls else None,
    }
    if settings.password:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = settings.password.get_secret_value()
    return options


def _new_topic(topic: Topic, replicas: int) -> NewTopic:
    retention_ms = (
        -1 if topic.retention_days is None else int(topic.retention_days * _DAY_MS)
    )
    configs = {
        "retention.ms": str(retention_ms),
        "retention.bytes": "-1",
        "cleanup.policy": "delete",  # compaction could keep a frozen worker's stale bid and drop the newest
        "min.insync.replicas": str(max(1, replicas - 1)),
    }
    return NewTopic(topic.name, topic.partitions, replicas, topic_configs=configs)


async def _stop(client: Any) -> None:
    """Close a client even with the brokers down, when aiokafka would wait for ever or leave parts running."""
    if isinstance(client, AIOKafkaAdminClient):
        steps = [client.close]
    elif isinstance(client, AIOKafkaProducer):
        steps = [client.stop, client._sender.close, client.client.close]
    else:
        steps = [
            client.stop,
            *([client._fetcher.close] if client._fetcher else []),
            client._client.close,
        ]
    for step in steps:
        # In a task of its own, because a step can raise the CancelledError of one of aiokafka's tasks.
        closing = asyncio.create_task(step())
        await asyncio.wait([closing], timeout=_CLOSE_SECONDS)
        if (
            closing.done()
            and not closing.cancelled()
            and not closing.exception()
            and step is steps[0]
        ):
            return
        closing.cancel()
