"""A contestant's own copy of the ads, and the rivals' ways of writing to it."""

import asyncio
import json
import random
import sqlite3
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

import msgspec

from autobid.backends.elasticsearch.client import SearchClient
from autobid.backends.elasticsearch.index import SearchAdIndex
from autobid.backends.embedded.ads import SqliteAdIndex
from autobid.errors import InputError, Unavailable
from autobid.service.ports.ad_index import AdIndex
from autobid.service.runtime.topics import chunks
from autobid.service.settings.servers import IndexSettings

Bids = Mapping[str, int]
OnWritten = Callable[[Sequence[str]], None]

_FIELDS = {"campaign_id": "keyword", "bid_micros": "long", "autobid_version": "long"}
_FIELDS |= {"title": "text", "text": "text", "category": "keyword"}
_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class BulkPace:
    batch_size: int
    concurrency: int


class Store(Protocol):
    index: AdIndex
    paces: Sequence[BulkPace]  # worth trying for the floor

    async def backend(self) -> str: ...

    async def fill(self, campaign_ids: Sequence[str]) -> None: ...

    async def count(self, lowest_micros: int) -> int:
        """How many ads a search finds with this bid or more."""
        ...

    async def settle(self) -> None:
        """Wait for work in the background, so that it does not slow the next contestant."""
        ...

    async def write_as_stock(self, messages: Sequence[dict[str, Any]]) -> None: ...

    def prepare_floor(
        self, bids: Bids, pace: BulkPace
    ) -> Callable[[OnWritten], Awaitable[None]]:
        """Do beforehand all that is not the index's own work."""
        ...

    async def remove(self) -> None: ...


class SearchStore:
    paces: Sequence[BulkPace] = [
        BulkPace(size, lanes) for size in (1000, 3000) for lanes in (2, 3, 4)
    ]

    def __init__(self, connection: IndexSettings, name: str) -> None:
        """Only the connection is taken from the settings, so no live index can be reached."""
        account = {
            "url",
            "username",
            "password",
            "api_key",
            "ca_file",
            "cert_file",
            "key_file",
        }
        self._settings = IndexSettings(
            name=name, **connection.model_dump(include=account)
        )
        self.index: AdIndex = SearchAdIndex(self._settings)
        self._client = SearchClient(self._settings)
        self._path = f"/{name}"

    async def backend(self) -> str:
        with suppress(Unavailable, InputError):  # an account may lack the right to ask
            return str(
                (await self._client.json("GET", "/"))["version"].get(
                    "distribution", "elasticsearch"
                )
            )
        return "elasticsearch"

    async def fill(self, campaign_ids: Sequence[str]) -> None:
        # One second is the default interval. Naming it keeps an index that nobody searches
        # refreshing.
        mappings = {
            "properties": {name: {"type": kind} for name, kind in _FIELDS.items()}
        }
        await self._client.json(
            "PUT",
            self._path,
            {"settings": {"refresh_interval": "1s"}, "mappings": mappings},
        )
        bodies = map(_indexing_request, _ads(campaign_ids))

        async def load() -> None:
            for body in bodies:
                await self._bulk(body)

        await asyncio.gather(load(), load())
        await self.index.refresh()

    async def count(self, lowest_micros: int) -> int:
        query = {"query": {"range": {"bid_micros": {"gte": lowest_micros}}}}
        return int(
            (await self._client.json("POST", f"{self._path}/_count", query))["count"]
        )

    async def settle(self) -> None:
        await self.index.refresh()
        await self._client.send("POST", f"{self._path}/_flush")
        while await self._merges():  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def write_as_stock(self, messages: Sequence[dict[str, Any]]) -> None:
        """Send the request that `async_bulk` makes of one chunk, and read the whole answer.

        The helper itself needs the `elasticsearch` client, which refuses OpenSearch.
        """
        lines = []
        for message in messages:
            target = {"_id": message["campaign_id"], "_index": self._settings.name}
            lines.append(_compact_json({"update": target}))
            lines.append(_compact_json({"doc": {"bid_micros": message["bid_micros"]}}))
        body = "\n".join(lines) + "\n"
        answer = await self._client.send("POST", "/_bulk", body.encode())
        _require_no_errors(json.loads(answer))

    def prepare_floor(
        self, bids: Bids, pace: BulkPace
    ) -> Callable[[OnWritten], Awaitable[None]]:
        line = b'{"update":{"_id":"%b"}}\n{"doc":{"bid_micros":%d}}\n'
        bodies = [
            (names, b"".join(line % (name.encode(), bids[name]) for name in names))
            for names in chunks(list(bids), pace.batch_size)
        ]

        async def write(on_written: OnWritten) -> None:
            waiting = iter(bodies)
            alone = len(bodies) == 1

            async def lane() -> None:
                for names, body in waiting:
                    await self._bulk(body, refresh=alone)
                    on_written(names)

            await asyncio.gather(*(lane() for _ in range(pace.concurrency)))
            if not alone:
                await self.index.refresh()

        return write

    async def remove(self) -> None:
        try:
            await self._client.json("DELETE", self._path, ignore_unavailable="true")
        finally:
            await asyncio.gather(self._client.close(), self.index.close())

    async def _merges(self) -> int:
        stats = await self._client.json("GET", f"{self._path}/_stats/merge")
        return int(stats["_all"]["total"]["merges"]["current"])

    async def _bulk(self, body: bytes, refresh: bool = False) -> None:
        query = {"filter_path": "errors", "refresh": str(refresh).lower()}
        answer = await self._client.send("POST", f"{self._path}/_bulk", body, **query)
        _require_no_errors(msgspec.json.decode(answer))


class SqliteStore:
    paces: Sequence[BulkPace] = [BulkPace(size, 1) for size in (10_000, 1_000_000)]

    def __init__(self, path: Path, fsync: bool) -> None:
        self.index: AdIndex = SqliteAdIndex(path, fsync)
        self._connection = sqlite3.connect(path)
        self._connection.execute(f"PRAGMA synchronous = {'FULL' if fsync else 'OFF'}")

    async def backend(self) -> str:
        return "embedded"

    async def fill(self, campaign_ids: Sequence[str]) -> None:
        with self._connection as db:
            db.executemany("INSERT INTO bids VALUES (?, 1, 0, 1)", zip(campaign_ids))

    async def count(self, lowest_micros: int) -> int:
        query = "SELECT count(*) FROM bids WHERE bid_micros >= ?"
        return int(self._connection.execute(query, (lowest_micros,)).fetchone()[0])

    async def settle(self) -> None:
        self._connection.execute("PRAGMA wal_checkpoint")

    async def write_as_stock(self, messages: Sequence[dict[str, Any]]) -> None:
        self._update(
            [(message["bid_micros"], message["campaign_id"]) for message in messages]
        )

    def prepare_floor(
        self, bids: Bids, pace: BulkPace
    ) -> Callable[[OnWritten], Awaitable[None]]:
        batches = [
            (names, [(bids[name], name) for name in names])
            for names in chunks(sorted(bids), pace.batch_size)
        ]

        async def write(on_written: OnWritten) -> None:
            for names, rows in batches:
                self._update(rows)
                on_written(names)

        return write

    async def remove(self) -> None:
        self._connection.close()
        await self.index.close()

    def _update(self, rows: Sequence[tuple[int, str]]) -> None:
        with self._connection as db:
            db.executemany("UPDATE bids SET bid_micros = ? WHERE campaign_id = ?", rows)


def _require_no_errors(bulk_answer: dict[str, Any]) -> None:
    if bulk_answer["errors"]:
        raise Unavailable(
            "The index refused some of the benchmark's writes. Try again when it is less busy."
        )


def _indexing_request(ads: Sequence[dict[str, Any]]) -> bytes:
    lines = []
    for ad in ads:
        lines += [{"index": {"_id": ad["campaign_id"]}}, ad]
    return msgspec.json.Encoder().encode_lines(lines)


def _ads(campaign_ids: Sequence[str]) -> Iterator[list[dict[str, Any]]]:
    """Documents of about 1 KB, the same in every copy."""
    rng = random.Random(0)
    words = [
        "".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(3, 9)))
        for _ in range(5000)
    ]
    commonness = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for names in chunks(campaign_ids, 1000):
        yield [
            {
                "campaign_id": name,
                "bid_micros": 1,
                "category": rng.choice(words[:200]),
                "title": " ".join(rng.choices(words, k=5)),
                "text": " ".join(rng.choices(words, cum_weights=commonness, k=125)),
            }
            for name in names
        ]
