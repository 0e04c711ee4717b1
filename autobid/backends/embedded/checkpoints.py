"""Checkpoints in a SQLite file."""

from pathlib import Path

from autobid.backends.embedded.database import SqliteFile
from autobid.service.ports.checkpoints import Checkpoint
from autobid.service.runtime.topics import chunks

# The head is stored in pieces because one SQLite value may not pass a gigabyte.
_PIECE_BYTES = 64 * 2**20
_SCHEMA = """
CREATE TABLE IF NOT EXISTS heads (
    shard INTEGER, piece INTEGER, version INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (shard, piece));
CREATE TABLE IF NOT EXISTS parts (shard INTEGER, name TEXT, data BLOB NOT NULL, PRIMARY KEY (shard, name))
"""


class SqliteCheckpoints:
    def __init__(self, path: Path, fsync: bool = True) -> None:
        self._database = SqliteFile(path, _SCHEMA, fsync)

    async def load(self, shard: int) -> Checkpoint | None:
        with self._database.transaction() as db:
            head = db.execute(
                "SELECT version, data FROM heads WHERE shard = ? ORDER BY piece",
                (shard,),
            ).fetchall()
            parts = dict(
                db.execute("SELECT name, data FROM parts WHERE shard = ?", (shard,))
            )
        if not head:
            return None
        return Checkpoint(
            head[0][0], b"".join(data for _, data in head), frozenset(parts), parts
        )

    async def save(self, shard: int, checkpoint: Checkpoint) -> bool:
        with self._database.transaction(write=True) as db:
            (newest,) = db.execute(
                "SELECT max(version) FROM heads WHERE shard = ?", (shard,)
            ).fetchone()
            stored = {
                name
                for (name,) in db.execute(
                    "SELECT name FROM parts WHERE shard = ?", (shard,)
                )
            }
            needed = checkpoint.names - stored
            if (
                newest is not None and newest >= checkpoint.version
            ) or needed - checkpoint.parts.keys():
                return False
            db.execute("DELETE FROM heads WHERE shard = ?", (shard,))
            pieces = list(chunks(memoryview(checkpoint.head), _PIECE_BYTES)) or [b""]
            db.executemany(
                "INSERT INTO heads VALUES (?, ?, ?, ?)",
                [
                    (shard, number, checkpoint.version, piece)
                    for number, piece in enumerate(pieces)
                ],
            )
            db.executemany(
                "DELETE FROM parts WHERE shard = ? AND name = ?",
                [(shard, name) for name in stored - checkpoint.names],
            )
            db.executemany(
                "INSERT INTO parts VALUES (?, ?, ?)",
                [(shard, name, checkpoint.parts[name]) for name in needed],
            )
        return True

    def close(self) -> None:
        self._database.close()
