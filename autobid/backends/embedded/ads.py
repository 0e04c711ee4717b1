"""The ad index in a SQLite file. Every campaign has exactly one ad, with the campaign's id."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import msgspec

from autobid.backends.embedded import formats
from autobid.backends.embedded.database import SqliteFile
from autobid.service.ports.ad_index import Ad, Change, Failure, Fault

_PAGE = 2000
_WRITE = """
INSERT INTO bids VALUES (?, ?, ?, ?) ON CONFLICT (campaign_id) DO UPDATE
SET bid_micros = excluded.bid_micros, version = excluded.version, revision = excluded.revision
WHERE revision = excluded.revision - 1
"""
_SCAN = f"SELECT * FROM bids WHERE campaign_id > ? ORDER BY 1 LIMIT {_PAGE}"
_FIND = """
SELECT value, bid_micros, version, coalesce(revision, 0)
FROM json_each(?) LEFT JOIN bids ON campaign_id = value
"""


class SqliteAdIndex:
    def __init__(self, path: Path, fsync: bool = True) -> None:
        self._database = SqliteFile(path, formats.INDEX, fsync)

    async def close(self) -> None:
        self._database.close()

    async def check(self) -> frozenset[str]:
        return frozenset({"bids"})

    async def find(self, campaign_ids: Sequence[str]) -> list[Ad]:
        distinct = list(dict.fromkeys(campaign_ids))
        return self._select(_FIND, msgspec.json.encode(distinct).decode())

    async def scan(self, only_new: bool = False) -> AsyncIterator[list[Ad]]:
        if only_new:
            return  # a row always has a version
        after = ""
        while page := self._select(_SCAN, after):
            after = page[-1].campaign_id
            yield page

    async def reread(self, ads: Sequence[Ad]) -> list[Ad]:
        return await self.find([ad.id for ad in ads])

    def representable(self, bid_micros: int) -> int:
        return bid_micros

    async def write(
        self, changes: Sequence[Change], refresh: bool = False
    ) -> list[Failure]:
        with self._database.transaction(write=True) as db:
            stored = []
            for ad, bid_micros, version in changes:
                row = (ad.id, bid_micros, version, ad.revision[1] + 1)
                stored.append(db.execute(_WRITE, row).rowcount)
        failures = []
        for (ad, bid_micros, version), done in zip(changes, stored, strict=True):
            if done:
                ad.bid_micros = bid_micros
                ad.version = version
                ad.written = True
                ad.revision = (0, ad.revision[1] + 1)
            else:
                failures.append(Failure(ad, Fault.CHANGED))
        return failures

    async def refresh(self) -> None:
        """A committed write is visible already."""

    def _select(self, query: str, argument: str) -> list[Ad]:
        with self._database.transaction() as db:
            rows = db.execute(query, (argument,))
            return [
                Ad(name, name, bid, version, (0, revision))
                for name, bid, version, revision in rows
            ]
