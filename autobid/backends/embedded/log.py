"""The log in a SQLite file. A row holds a run of records, without keys: no reader needs them."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from autobid.backends.embedded import formats, groups
from autobid.backends.embedded.database import SqliteFile
from autobid.errors import InputError
from autobid.service.ports.log import Batch, Bounds, Topic

T = TypeVar("T")

_RUN_BYTES = 256 * 1024
_POLL_BYTES = 4 * 2**20
# For what other processes append. This one's own appends wake readers at once.
_LOOK_AGAIN_SECONDS = 0.05
_PRUNE_EVERY_SECONDS = 600.0
_DAY_SECONDS = 86_400
_decode_run = msgspec.msgpack.Decoder(list[bytes]).decode


class SqliteLog:
    def __init__(
        self, path: Path, fsync: bool = True, lease_seconds: float = 10.0
    ) -> None:
        self._database = SqliteFile(path, formats.LOG, fsync)
        self._lease_seconds = lease_seconds
        self._changed: dict[str, asyncio.Event] = {}
        # Not at once: after a long stop, readers must have time to catch up on old records.
        self._prune_at = time.monotonic() + _PRUNE_EVERY_SECONDS

    async def ensure(self, topic: Topic) -> int:
        if not await self.partitions(topic.name):
            with self._database.transaction(write=True) as db:
                if not _bounds(db, topic.name):
                    rows = [
                        (topic.name, part, topic.retention_days)
                        for part in range(topic.partitions)
                    ]
                    db.executemany(
                        "INSERT INTO partitions VALUES (?, ?, 0, 0, ?)", rows
                    )
        return await self.partitions(topic.name)

    async def partitions(self, topic: str) -> int:
        with self._database.transaction() as db:
            return len(_bounds(db, topic))

    async def delete(self, topic: str) -> None:
        with self._database.transaction(write=True) as db:
            for table in ("partitions", "runs", "commits"):
                db.execute(f"DELETE FROM {table} WHERE topic = ?", (topic,))

    async def append(
        self,
        topic: str,
        partition: int,
        values: Sequence[bytes],
        keys: Sequence[bytes] | None = None,
    ) -> int:
        if time.monotonic() > self._prune_at:
            self.prune(time.time())
        with self._database.transaction(write=True) as db:
            end = _require_bounds(db, topic)[partition].end
            for run in _runs(values):
                end += len(run)
                db.execute(
                    "INSERT INTO runs VALUES (?, ?, ?, ?, ?)",
                    (topic, partition, end, time.time(), msgspec.msgpack.encode(run)),
                )
            db.execute(
                "UPDATE partitions SET next = ? WHERE topic = ? AND part = ?",
                (end, topic, partition),
            )
        self._wake(topic)
        return end - 1

    def prune(self, now_seconds: float) -> None:
        """Drop what is past its topic's retention, unless a group has yet to read it."""
        self._prune_at = time.monotonic() + _PRUNE_EVERY_SECONDS
        with self._database.transaction(write=True) as db:
            limited = db.execute(
                "SELECT topic, part, retention_days FROM partitions "
                "WHERE retention_days IS NOT NULL"
            )
            for topic, part, days in limited.fetchall():
                _prune(db, topic, part, now_seconds - days * _DAY_SECONDS)

    async def bounds(self, topic: str) -> dict[int, Bounds]:
        with self._database.transaction() as db:
            return _require_bounds(db, topic)

    async def committed(self, topic: str, group: str) -> dict[int, int]:
        with self._database.transaction() as db:
            return _committed(db, topic, group)

    @asynccontextmanager
    async def read(
        self, topic: str, offsets: Mapping[int, int]
    ) -> AsyncIterator["_Reader"]:
        await self.bounds(topic)
        yield _Reader(self, topic, dict(offsets))

    @asynccontextmanager
    async def consume(self, topic: str, group: str) -> AsyncIterator["_Member"]:
        partitions = len(await self.bounds(topic))
        membership = groups.Membership(
            self._database, topic, group, partitions, self._lease_seconds
        )
        try:
            membership.refresh()
            self._wake(topic)
            yield _Member(self, topic, group, membership)
        finally:
            membership.leave()
            self._wake(topic)

    claim = consume

    def close(self) -> None:
        self._database.close()

    def _wake(self, topic: str) -> None:
        if changed := self._changed.pop(topic, None):
            changed.set()

    async def _wait_for(
        self, topic: str, look: Callable[[], T], wait_seconds: float
    ) -> T:
        """Return what `look` finds as soon as it is something, or after the wait."""
        # A reader with a backlog must not starve the other roles.
        await asyncio.sleep(0)
        deadline = time.monotonic() + wait_seconds
        while True:
            found = look()
            left = deadline - time.monotonic()
            if found or left <= 0:
                return found
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _LOOK_AGAIN_SECONDS)):
                    await self._changed.setdefault(topic, asyncio.Event()).wait()


class _Reader:
    def __init__(self, log: SqliteLog, topic: str, positions: dict[int, int]) -> None:
        self._log = log
        self._topic = topic
        self._positions = positions

    async def poll(self, wait_seconds: float) -> list[Batch]:
        return await self._log._wait_for(self._topic, self._fetch, wait_seconds)

    def _fetch(self) -> list[Batch]:
        batches = []
        with self._log._database.transaction() as db:
            bounds = _require_bounds(db, self._topic)
            for part, wanted in self._positions.items():
                if wanted == bounds[part].end:
                    continue
                lost = not bounds[part].first <= wanted < bounds[part].end
                start = bounds[part].first if lost else wanted
                values = _read(db, self._topic, part, start)
                end = start + len(values)
                batches.append(Batch(part, range(start, end), values, end, lost))
        for batch in batches:
            self._positions[batch.partition] = batch.next_offset
        return batches


class _Member(_Reader):
    def __init__(
        self, log: SqliteLog, topic: str, group: str, membership: groups.Membership
    ) -> None:
        super().__init__(log, topic, {})
        self._group = group
        self._membership = membership

    def assignment(self) -> frozenset[int]:
        return frozenset(self._positions)

    async def held(self, wait_seconds: float) -> frozenset[int]:
        await self._log._wait_for(self._topic, self._rebalance, wait_seconds)
        return self.assignment()

    async def commit(self, next_offsets: Mapping[int, int]) -> None:
        held = self._membership.refresh()
        rows = [
            (self._topic, self._group, part, at)
            for part, at in next_offsets.items()
            if part in held
        ]
        with self._log._database.transaction(write=True) as db:
            db.executemany("INSERT OR REPLACE INTO commits VALUES (?, ?, ?, ?)", rows)

    def _fetch(self) -> list[Batch]:
        self._rebalance()
        return super()._fetch()

    def _rebalance(self) -> bool:
        held = self._membership.refresh()
        if held == self.assignment():
            return False
        with self._log._database.transaction() as db:
            bounds = _require_bounds(db, self._topic)
            oldest = {part: kept.first for part, kept in bounds.items()}
            known = oldest | _committed(db, self._topic, self._group) | self._positions
        self._positions = {part: known[part] for part in held}
        return True


def _bounds(db: sqlite3.Connection, topic: str) -> dict[int, Bounds]:
    rows = db.execute(
        "SELECT part, first, next FROM partitions WHERE topic = ?", (topic,)
    )
    return {part: Bounds(first, end) for part, first, end in rows}


def _require_bounds(db: sqlite3.Connection, topic: str) -> dict[int, Bounds]:
    if bounds := _bounds(db, topic):
        return bounds
    raise InputError(
        f"The embedded log has no topic '{topic}'. Check storage.folder, or configure [kafka]."
    )


def _committed(db: sqlite3.Connection, topic: str, group: str) -> dict[int, int]:
    query = "SELECT part, next FROM commits WHERE topic = ? AND name = ?"
    return dict(db.execute(query, (topic, group)))


def _read(db: sqlite3.Connection, topic: str, part: int, start: int) -> list[bytes]:
    values: list[bytes] = []
    size = 0
    for after, records in db.execute(
        "SELECT next, records FROM runs WHERE topic = ? AND part = ? AND next > ? ORDER BY next",
        (topic, part, start),
    ):
        values += _decode_run(records)[start - after :]
        size += len(records)
        if size >= _POLL_BYTES:
            break
    return values


def _prune(db: sqlite3.Connection, topic: str, part: int, until_seconds: float) -> None:
    here = (topic, part)
    where = "WHERE topic = ? AND part = ?"
    (read,) = db.execute(f"SELECT min(next) FROM commits {where}", here).fetchone()
    runs = db.execute(f"SELECT next, appended FROM runs {where} ORDER BY next", here)
    first = None
    for after, appended in runs:
        is_unread = read is not None and after > read
        if is_unread or appended > until_seconds:
            break
        first = after
    runs.close()
    if first is not None:
        db.execute(f"DELETE FROM runs {where} AND next <= ?", (*here, first))
        db.execute(f"UPDATE partitions SET first = ? {where}", (first, *here))


def _runs(values: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    start = size = 0
    for end, value in enumerate(values, 1):
        size += len(value)
        if size >= _RUN_BYTES or end == len(values):
            yield values[start:end]
            start = end
            size = 0
