"""What only Kafka has: transactions, compression, trimmed logs, and a broker that goes away."""

import asyncio
import time

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from autobid.backends.kafka import KafkaLog
from autobid.errors import Unavailable
from autobid.service.ports.log import Topic
from autobid.service.runtime.daemon import keep_trying
from autobid.service.runtime.topics import read_to_end
from autobid.service.settings.servers import KafkaSettings

pytestmark = pytest.mark.server


async def drain(reader, end):
    batches = []
    async with asyncio.timeout(60):
        while not batches or batches[-1].next_offset < end:
            batches += await reader.poll(0.2)
    return batches


def values(batches):
    return [value for batch in batches for value in batch.values]


async def test_aborted_events_are_skipped_and_the_end_is_reached_past_the_markers(
    kafka_log, kafka_address, unique
):
    await kafka_log.ensure(Topic(unique))
    async with AIOKafkaProducer(
        bootstrap_servers=kafka_address, transactional_id=unique
    ) as producer:
        for value, finish in [
            (b"kept", producer.commit_transaction),
            (b"aborted", producer.abort_transaction),
        ]:
            await producer.begin_transaction()
            await producer.send_and_wait(unique, value)
            await finish()

    async with kafka_log.consume(unique, unique) as consumer:
        assert values(await drain(consumer, 4)) == [b"kept"]
        await consumer.commit({0: 1})
    async with kafka_log.consume(unique, unique) as consumer:
        assert values(await drain(consumer, 4)) == []
    assert (await kafka_log.bounds(unique))[0].end == 4


async def test_every_compression_that_a_team_may_use_is_read(
    kafka_log, kafka_address, unique
):
    await kafka_log.ensure(Topic(unique))
    codecs = ["gzip", "lz4", "snappy", "zstd"]
    for codec in codecs:
        async with AIOKafkaProducer(
            bootstrap_servers=kafka_address, compression_type=codec
        ) as producer:
            await producer.send_and_wait(unique, codec.encode() * 100)

    batches = [batch async for batch in read_to_end(kafka_log, unique)]

    assert values(batches) == [codec.encode() * 100 for codec in codecs]


@pytest.mark.parametrize(("first", "left"), [(2, [b"2", b"3"]), (4, [])])
async def test_a_group_whose_records_expired_is_told_and_does_not_jump_to_the_end(
    kafka_log, kafka_address, unique, first, left
):
    await kafka_log.ensure(Topic(unique))
    await kafka_log.append(unique, 0, [b"0", b"1", b"2", b"3"])
    async with kafka_log.consume(unique, unique) as consumer:
        await drain(consumer, 4)
        await consumer.commit({0: 1})
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka_address)
    await admin.start()
    await admin.delete_records(
        {TopicPartition(unique, 0): RecordsToDelete(before_offset=first)}
    )
    await admin.close()

    async with kafka_log.consume(unique, unique) as consumer:
        (batch,) = await drain(consumer, 4)

    assert (batch.lost, batch.values) == (True, left)


async def test_a_killed_broker_is_unavailable_and_then_has_every_acknowledged_record(
    private_servers,
):
    private_servers.start("kafka")
    log = KafkaLog(KafkaSettings(servers=private_servers.env["KAFKA"]))
    await keep_trying("test", lambda: log.ensure(Topic("topic")))
    await log.append("topic", 0, [b"before"])
    async with log.consume("topic", "group") as consumer:
        await drain(consumer, 1)
        private_servers.kill("kafka")
        started = time.monotonic()
        attempts = [
            log.append("topic", 0, [b"lost"]),
            log.bounds("topic"),
            consumer.commit({0: 1}),
        ]
        outcomes = await asyncio.gather(*attempts, return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [Unavailable] * 3
        assert await consumer.poll(0.1) == []
    assert time.monotonic() - started < 60

    private_servers.start("kafka")
    await keep_trying("test", lambda: log.append("topic", 0, [b"after"]))

    assert values([batch async for batch in read_to_end(log, "topic")]) == [
        b"before",
        b"after",
    ]
    await log.close()
