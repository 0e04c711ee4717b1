"""The log on Apache Kafka."""

import asyncio
from collections.abc import (
    AsyncIterator,
    Callable,
    Coroutine,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from itertools import repeat
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from autobid.backends.kafka_readers import (
    REQUEST_SECONDS,
    KafkaClaim,
    KafkaConsumer,
    KafkaReader,
    translated,
)
from autobid.errors import InputError, Unavailable
from autobid.service.ports.log import Bounds, Topic
from autobid.service.runtime.backoff import poll
from autobid.service.settings.servers import KafkaSettings

_CLOSE_SECONDS = 3
_BATCH_BYTES = 512 * 1024
# Survives the loss of a broker while writes still reach two.
_REPLICAS = 3
DAY_MS = 86_400_000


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
            async with asyncio.timeout(REQUEST_SECONDS):
                # The brokers learn of it later.
                return await poll(partial(self.partitions, topic.name), until=bool)

    async def create(self, topic: Topic, only_validate: bool = False) -> None:
        async with self._using(AIOKafkaAdminClient) as admin:
            cluster = await admin.describe_cluster()
            usual_replicas = min(_REPLICAS, len(cluster["brokers"]))
            replicas = self._settings.replication_factor or usual_replicas
            wanted = _new_topic(topic, replicas)
            answer = await admin.create_topics([wanted], validate_only=only_validate)
            ((_, code, message),) = answer.topic_errors
            failure = errors.for_code(code)
            if failure.retriable:
                raise failure(message)
            if failure not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise InputError(
                    f"Kafka would not create the topic '{topic.name}': {message} "
                    "Check kafka.replication_factor, and the rights listed in docs/deploying.md."
                )

    async def topics(self) -> dict[str, int]:
        """Every topic's number of partitions. Asking for one by name can create it."""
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
        # A client that has used the topic goes on asking for it, which can create it.
        await self.close()
        async with self._using(AIOKafkaAdminClient) as admin:
            answer = await admin.delete_topics([topic])
            ((_, code),) = answer.topic_error_codes
            failure = errors.for_code(code)
            if failure not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise failure(topic)
            # The brokers learn of it later.
            await poll(partial(self.partitions, topic), until=lambda count: count == 0)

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
            # One batch at a time, each with a deadline: an idempotent producer has none.
            async with self._using(AIOKafkaProducer) as producer:
                batch = producer.create_batch()
                while record:
                    key, value = record
                    if not batch.append(timestamp=None, key=key, value=value):
                        break
                    record = next(records, None)
                delivery = await producer.send_batch(batch, topic, partition=partition)
                stored = await delivery
        last_offset: int = stored.offset + batch.record_count() - 1
        return last_offset

    async def bounds(self, topic: str) -> dict[int, Bounds]:
        count = await self._require(topic)
        wanted = [TopicPartition(topic, partition) for partition in range(count)]
        async with self._using(AIOKafkaConsumer) as consumer:
            first, end = await asyncio.gather(
                consumer.beginning_offsets(wanted), consumer.end_offsets(wanted)
            )
        return {one.partition: Bounds(first[one], end[one]) for one in wanted}

    async def committed(self, topic: str, group: str) -> dict[int, int]:
        await self._require(topic)
        async with self._using(AIOKafkaAdminClient) as admin:
            look = partial(_group_offsets, admin, group)
            offsets = await poll(look, until=lambda found: found is not None)
        return {
            one.partition: at.offset
            for one, at in offsets.items()
            if one.topic == topic and at.offset >= 0
        }

    async def topic_settings(self, topic: str) -> dict[str, str]:
        """The broker's configuration of a topic, defaults included."""
        async with self._using(AIOKafkaAdminClient) as admin:
            resource = ConfigResource(ConfigResourceType.TOPIC, topic)
            (response,) = await admin.describe_configs([resource])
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
            # Joining may take a whole session.
            request_timeout_ms=REQUEST_SECONDS * 1000 + session_ms,
        )
        try:
            yield consumer
        finally:
            await _stop(consumer)

    async def _require(self, topic: str, fresh: bool = False) -> int:
        known = None if fresh else self._known.get(topic)
        count = known or await self.partitions(topic)
        if count:
            return count
        raise InputError(
            f"Kafka at {self._settings.servers} has no topic '{topic}', or this account may not "
            "see it. Check its name; autobid's own topics are created by `autobid run`."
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
                async with asyncio.timeout(REQUEST_SECONDS):
                    yield client
        except Unavailable:
            # The client may be broken for good, as a producer is once its sequence is lost.
            self._known = {}
            if self._clients.get(kind) is client:
                await _stop(self._clients.pop(kind))
            raise

    async def _start(self, kind: type, **options: Any) -> Any:
        client = kind(**self._connection | _OPTIONS[kind] | options)
        try:
            with self._explaining_refusal(), translated():
                async with asyncio.timeout(REQUEST_SECONDS):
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
                f"Cannot connect to Kafka at {self._settings.servers}: it is down, or the "
                "address, the TLS settings or the password in [kafka] are wrong."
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
        # The readers go to the oldest record themselves, and say so.
        "auto_offset_reset": "none",
        "isolation_level": "read_committed",
        "max_partition_fetch_bytes": 4 * 2**20,
    },
}


def connection_options(settings: KafkaSettings) -> dict[str, Any]:
    protocol = "SSL" if settings.tls else "PLAINTEXT"
    options: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.servers.split(",")],
        "client_id": "autobid",
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "security_protocol": f"SASL_{protocol}" if settings.password else protocol,
        "ssl_context": settings.ssl_context() if settings.tls else None,
    }
    if settings.password:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = settings.password.get_secret_value()
    return options


async def _group_offsets(admin: AIOKafkaAdminClient, group: str) -> Any:
    """None while the group has no coordinator: a new cluster elects one on demand."""
    try:
        return await admin.list_consumer_group_offsets(group)
    except errors.GroupCoordinatorNotAvailableError:
        return None


def _new_topic(topic: Topic, replicas: int) -> NewTopic:
    days = topic.retention_days
    retention_ms = -1 if days is None else int(days * DAY_MS)
    configs = {
        "retention.ms": str(retention_ms),
        "retention.bytes": "-1",
        # Compaction could keep a frozen worker's stale bid and drop the newest.
        "cleanup.policy": "delete",
        "min.insync.replicas": str(max(1, replicas - 1)),
    }
    return NewTopic(topic.name, topic.partitions, replicas, topic_configs=configs)


async def _stop(client: Any) -> None:
    """Close a client even with the brokers down, when aiokafka would hang or leave parts on."""
    if isinstance(client, AIOKafkaAdminClient):
        await _try_closing(client.close)
        return
    if isinstance(client, AIOKafkaProducer):
        parts = [client._sender, client.client]
    else:
        parts = [client._fetcher, client._client]
    if await _try_closing(client.stop):
        return
    for part in filter(None, parts):
        await _try_closing(part.close)


async def _try_closing(close: Callable[[], Coroutine[Any, Any, None]]) -> bool:
    # In a task of its own, because it can raise the CancelledError of one of aiokafka's tasks.
    closing = asyncio.create_task(close())
    await asyncio.wait([closing], timeout=_CLOSE_SECONDS)
    if not closing.done():
        closing.cancel()
        return False
    return not closing.cancelled() and closing.exception() is None
