"""Groups on the embedded log: each member holds a lease, and all work out the same assignment."""

import time
from contextlib import suppress
from uuid import uuid4

from autobid.backends.embedded.database import SqliteFile
from autobid.errors import Unavailable


class Membership:
    def __init__(
        self,
        database: SqliteFile,
        topic: str,
        group: str,
        partitions: int,
        lease_seconds: float,
    ):
        self._database = database
        self._group = (topic, group)
        self._partitions = partitions
        self._lease_seconds = lease_seconds
        self._member = uuid4().hex
        self._renewed = 0.0

    def refresh(self) -> frozenset[int]:
        """Renew the lease if it is due, and return this member's partitions."""
        now = time.time()
        if abs(now - self._renewed) > self._lease_seconds / 4:
            self._renew(now)
        # The newest comes first, so a daemon restarted after a crash need not wait out its lease.
        with self._database.transaction() as db:
            rows = db.execute(
                "SELECT member FROM members WHERE topic = ? AND name = ? ORDER BY joined DESC",
                self._group,
            )
            members = [member for (member,) in rows]
        if self._member not in members:
            return frozenset()
        place = members.index(self._member)
        return frozenset(range(place, self._partitions, len(members)))

    def _renew(self, now: float) -> None:
        with self._database.transaction(write=True) as db:
            db.execute(
                "INSERT INTO members (topic, name, member, seen) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (member) DO UPDATE SET seen = excluded.seen",
                (*self._group, self._member, now),
            )
            db.execute(
                "DELETE FROM members WHERE topic = ? AND name = ? AND abs(seen - ?) > ?",
                (*self._group, now, self._lease_seconds),
            )
        self._renewed = now

    def leave(self) -> None:
        # With a full disk the lease runs out instead.
        with suppress(Unavailable), self._database.transaction(write=True) as db:
            db.execute("DELETE FROM members WHERE member = ?", (self._member,))
