"""The promises of `ports.CheckpointStore`, held against every implementation."""

import asyncio
import random
from contextlib import closing

import pytest

from autobid.backends.embedded.checkpoints import open_checkpoint_file
from autobid.backends.sql.checkpoints import SqlCheckpoints
from autobid.backends.sql.database import Database
from autobid.service.formats.messages import make_version
from autobid.service.ports.checkpoints import Checkpoint

SERVERS = [
    pytest.param(name, marks=pytest.mark.server) for name in ("redis", "postgres")
]


@pytest.fixture(params=["embedded", "sqlite", *SERVERS])
def store(request, tmp_path):
    if request.param == "redis":
        yield request.getfixturevalue("redis_checkpoints")
    elif request.param == "embedded":
        with closing(
            open_checkpoint_file(tmp_path / "checkpoints.sqlite", fsync=False)
        ) as store:
            yield store
    else:
        place = (
            request.getfixturevalue("postgres_url")
            if request.param == "postgres"
            else tmp_path / "sql"
        )
        with closing(Database(place)) as database:
            yield SqlCheckpoints(database)


def whole(version, head=b"head", **parts):
    return Checkpoint(version, head, frozenset(parts), parts)


async def test_each_shard_has_its_own(store):
    assert await store.load(0) is None

    assert await store.save(0, whole(1, b"zero", a=b"0"))
    assert await store.save(1, whole(1, b"one", a=b"1"))

    assert await store.load(0) == whole(1, b"zero", a=b"0")
    assert await store.load(1) == whole(1, b"one", a=b"1")


async def test_a_late_writer_cannot_rewind_spend(store):
    version = make_version(8191, 2**40 - 2)
    assert await store.save(0, whole(version + 1, b"newer", a=b"kept"))

    assert not await store.save(0, whole(version, b"older", b=b"stray"))
    assert not await store.save(0, whole(version + 1, b"rival"))

    assert await store.load(0) == whole(version + 1, b"newer", a=b"kept")


async def test_stored_parts_need_not_be_sent_again_and_unnamed_ones_go(store):
    await store.save(0, whole(1, a=b"A", b=b"B"))

    assert await store.save(0, Checkpoint(2, b"head", frozenset("bc"), {"c": b"C"}))
    assert not await store.save(0, Checkpoint(3, b"needs a", frozenset("ab")))

    assert await store.load(0) == whole(2, b=b"B", c=b"C")


async def test_any_bytes_and_large_ones_come_back(store):
    data = random.Random(1).randbytes(9_000_000)

    assert await store.save(0, whole(1, data, large=data[::-1], empty=b""))

    assert await store.load(0) == whole(1, data, large=data[::-1], empty=b"")


async def test_racing_writers_leave_one_whole_checkpoint(store):
    rivals = [
        whole(version, b"%d" % version, **{f"part{version}": b"x"})
        for version in (3, 9, 5, 1, 7)
    ]

    await asyncio.gather(*(store.save(0, checkpoint) for checkpoint in rivals))

    assert await store.load(0) == rivals[1]


async def test_a_head_in_pieces_comes_back_whole_and_leaves_none_behind(database):
    store = SqlCheckpoints(database, piece_bytes=3)

    for version, head in enumerate([bytes(range(40)), b"sixsix", b""]):
        assert await store.save(0, whole(version, head, a=b"A"))
        assert await store.load(0) == whole(version, head, a=b"A")
