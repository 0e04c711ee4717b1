"""The promises of `ports.Log`, held against every implementation."""

import asyncio
import time
from contextlib import AsyncExitStack, closing

import pytest

from autobid.backends.embedded.log import SqliteLog
from autobid.errors import InputError
from autobid.service.ports.log import MAX_MESSAGE_BYTES, Bounds, Topic
from autobid.service.runtime.topics import read_to_end


@pytest.fixture
def sqlite_log(tmp_path):
    with closing(SqliteLog(tmp_path / "log.sqlite", fsync=False)) as log:
        yield log


@pytest.fixture(params=["sqlite", pytest.param("kafka", marks=pytest.mark.server)])
def log(request):
    return request.getfixturevalue(f"{request.param}_log")


@pytest.fixture
async def topic(log, unique):
    await log.ensure(Topic(unique, partitions=2, retention_days=14))
    return unique


async def take(reader, count):
    """The next records, as (partition, offset, value)."""
    found = []
    async with asyncio.timeout(60):
        while len(found) < count:
            for batch in await reader.poll(0.2):
                found += [
                    (batch.partition, *pair)
                    for pair in zip(batch.offsets, batch.values, strict=True)
                ]
    return found


async def settle(claims, wanted):
    async with asyncio.timeout(60):
        while (
            sorted(
                map(
                    sorted, await asyncio.gather(*(claim.held(0.1) for claim in claims))
                )
            )
            != wanted
        ):
            pass


async def test_a_topic_keeps_its_partitions_until_it_is_deleted(log, topic):
    assert await log.ensure(Topic(topic, partitions=5)) == 2
    await log.append(topic, 0, [b"old"])

    await log.delete(topic)
    await log.delete(topic)

    assert await log.partitions(topic) == 0
    assert await log.ensure(Topic(topic)) == 1
    assert await log.bounds(topic) == {0: Bounds(0, 0)}


async def test_a_missing_topic_is_named_and_never_created(log, unique):
    with pytest.raises(InputError, match=unique):
        await log.append(unique, 0, [b"x"])
    with pytest.raises(InputError, match=unique):
        await log.bounds(unique)
    with pytest.raises(InputError, match=unique):
        async with log.consume(unique, unique):
            pass
    assert await log.partitions(unique) == 0


async def test_records_come_back_in_order_from_any_offset(log, topic):
    assert await log.append(topic, 1, [b"a", b"", b"c"], keys=[b"1", b"2", b"3"]) == 2
    assert await log.append(topic, 1, [b"d"]) == 3

    assert await log.bounds(topic) == {0: Bounds(0, 0), 1: Bounds(0, 4)}
    async with log.read(topic, {0: 0, 1: 1}) as reader:
        assert await take(reader, 3) == [(1, 1, b""), (1, 2, b"c"), (1, 3, b"d")]
        assert await reader.poll(0.05) == []


async def test_many_records_and_the_largest_arrive_whole(log, topic):
    values = [b"%d" % number for number in range(50_000)] + [
        bytes([n]) * MAX_MESSAGE_BYTES for n in range(6)
    ]

    assert await log.append(topic, 0, values) == len(values) - 1

    assert [
        value async for batch in read_to_end(log, topic) for value in batch.values
    ] == values


async def test_a_waiting_reader_is_woken_by_an_append(log, topic):
    async with log.read(topic, {0: 0}) as reader, asyncio.timeout(60):
        waiting = asyncio.create_task(reader.poll(600))
        await asyncio.sleep(0.1)
        await log.append(topic, 0, [b"news"])
        assert list((await waiting)[0].values) == [b"news"]


async def test_an_offset_out_of_range_is_reported_and_skips_nothing(log, topic):
    await log.append(topic, 0, [b"a", b"b"])

    async with log.read(topic, {0: 99}) as reader, asyncio.timeout(60):
        while not (batches := await reader.poll(0.2)):
            pass

    assert batches[0].lost
    assert list(batches[0].values) == [b"a", b"b"]


async def test_a_group_goes_on_from_its_commit_and_repeats_the_rest(log, topic):
    await log.append(topic, 0, [b"a", b"b", b"c"])
    async with log.consume(topic, topic) as consumer:
        assert len(await take(consumer, 3)) == 3
        assert consumer.assignment() == {0, 1}
        await consumer.commit({0: 2})

    assert await log.committed(topic, topic) == {0: 2}
    assert await log.committed(topic, f"{topic}-other") == {}
    async with log.consume(topic, topic) as consumer:
        assert await take(consumer, 1) == [(0, 2, b"c")]


async def test_members_share_partitions_and_cannot_commit_for_each_other(log, topic):
    async with log.consume(topic, topic) as one, log.consume(topic, topic) as other:
        async with asyncio.timeout(60):
            while {one.assignment(), other.assignment()} != {
                frozenset([0]),
                frozenset([1]),
            }:
                await asyncio.gather(one.poll(0.1), other.poll(0.1))
        for partition in (0, 1):
            await log.append(topic, partition, [b"x"])
        (own,) = one.assignment()

        assert await take(one, 1) == [(own, 0, b"x")]
        await one.commit({0: 1, 1: 1})

    assert await log.committed(topic, topic) == {own: 1}


async def test_a_claim_passes_to_the_member_that_stays(log, topic):
    async with log.claim(topic, topic) as staying:
        await settle([staying], [[0, 1]])
        async with log.claim(topic, topic) as leaving:
            await settle([staying, leaving], [[0], [1]])
        await settle([staying], [[0, 1]])
        assert await staying.held(0) == {0, 1}


async def test_an_embedded_member_that_stops_polling_loses_its_partitions(tmp_path):
    async with AsyncExitStack() as stack:
        logs = [
            stack.enter_context(closing(SqliteLog(tmp_path / "log", False, 0.3)))
            for _ in range(2)
        ]
        await logs[0].ensure(Topic("t", 2))
        awake, frozen = [
            await stack.enter_async_context(log.claim("t", "g")) for log in logs
        ]
        await settle([awake, frozen], [[0], [1]])
        await settle([awake], [[0, 1]])
        assert await awake.held(0) == {0, 1}


async def test_the_embedded_log_drops_old_records_but_none_that_a_group_has_yet_to_read(
    sqlite_log,
):
    log, later = sqlite_log, time.time() + 15 * 86_400
    for topic in (
        Topic("read", 1, 14),
        Topic("lagging", 1, 14),
        Topic("for-ever"),
        Topic("long", 1, 30),
    ):
        await log.ensure(topic)
        for value in (b"a", b"b", b"c"):
            await log.append(topic.name, 0, [value])
    async with log.consume("lagging", "group") as consumer:
        await consumer.commit({0: 1})

    log.prune(later)

    firsts = [
        (await log.bounds(name))[0].first
        for name in ("read", "lagging", "for-ever", "long")
    ]
    assert firsts == [3, 1, 0, 0]
    assert await log.append("read", 0, [b"d"]) == 3
    async with log.read("read", {0: 0}) as reader:
        (batch,) = await reader.poll(0)
    assert (batch.lost, list(batch.offsets), batch.values) == (True, [3], [b"d"])


def test_a_newer_or_foreign_file_is_refused(tmp_path):
    import sqlite3

    with closing(sqlite3.connect(tmp_path / "newer")) as connection:
        connection.execute("PRAGMA user_version = 99")
    (tmp_path / "foreign").write_text("not a database " * 100)

    with pytest.raises(InputError, match="format 99"):
        SqliteLog(tmp_path / "newer")
    with pytest.raises(InputError, match=r"storage\.folder"):
        SqliteLog(tmp_path / "foreign")
