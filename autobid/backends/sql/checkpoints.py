"""Checkpoints in SQL: the daily copy in the history, and the main store where there is no Redis."""

import asyncio
from collections.abc import Mapping
from itertools import count

from sqlalchemy import Connection, bindparam, select

from autobid.backends.sql import stored_json
from autobid.backends.sql.database import Database
from autobid.backends.sql.schema import checkpoint_parts, checkpoints
from autobid.service.ports.checkpoints import Checkpoint

# Neither database passes a value of over a gigabyte, and PostgreSQL can double one on its way out.
_MOST_PIECE_BYTES = 2**29 - 2**10

# Built once, because building a statement takes longer than running it on a small checkpoint.
_IN_HEADS = checkpoints.c.shard == bindparam("shard")
_IN_PARTS = checkpoint_parts.c.shard == bindparam("shard")
_SELECT_HEAD = select(checkpoints).where(_IN_HEADS)
_SELECT_VERSION = select(checkpoints.c.version).where(_IN_HEADS)
_DELETE_HEAD = checkpoints.delete().where(_IN_HEADS)
_INSERT_HEAD = checkpoints.insert()
_SELECT_PARTS = select(checkpoint_parts).where(_IN_PARTS)
_SELECT_NAMES = select(checkpoint_parts.c.name).where(_IN_PARTS)
_IS_NAMED = checkpoint_parts.c.name == bindparam("name")
_DELETE_PART = checkpoint_parts.delete().where(_IN_PARTS, _IS_NAMED)
_INSERT_PART = checkpoint_parts.insert()


class SqlCheckpoints:
    """A head of over `piece_bytes` goes on among the parts, as `head:1`, `head:2` and so on."""

    def __init__(
        self, database: Database, piece_bytes: int = _MOST_PIECE_BYTES
    ) -> None:
        self._database = database
        self._piece_bytes = piece_bytes

    async def load(self, shard: int) -> Checkpoint | None:
        return await asyncio.to_thread(self._load, shard)

    async def save(self, shard: int, checkpoint: Checkpoint) -> bool:
        return await asyncio.to_thread(self._save, shard, checkpoint)

    def close(self) -> None:
        self._database.close()

    def _load(self, shard: int) -> Checkpoint | None:
        key = {"shard": shard}
        # No save may come between the head and its parts.
        with self._database.reading(snapshot=True) as connection:
            row = connection.execute(_SELECT_HEAD, key).first()
            stored = connection.execute(_SELECT_PARTS, key)
            parts = {part.name: part.content for part in stored}
        if row is None:
            return None
        head = b"".join([row.head, *_take_pieces(parts)])
        names = frozenset(stored_json.decode_texts(row.names))
        if not names <= parts.keys():
            return None
        return Checkpoint(row.version, head, names, parts)

    def _save(self, shard: int, checkpoint: Checkpoint) -> bool:
        key = {"shard": shard}
        with self._database.writing(alone=True) as connection:
            stored_version = connection.scalar(_SELECT_VERSION, key)
            if stored_version is not None and stored_version >= checkpoint.version:
                return False
            stored_names = set(connection.scalars(_SELECT_NAMES, key))
            needed = checkpoint.names - stored_names
            if not needed <= checkpoint.parts.keys():
                return False
            # No checkpoint names the pieces of the old head, so they go too.
            unused = stored_names - checkpoint.names
            if unused:
                rows = [{"shard": shard, "name": name} for name in unused]
                connection.execute(_DELETE_PART, rows)
            self._replace_head(connection, shard, checkpoint)
            new_parts = {name: checkpoint.parts[name] for name in needed}
            _insert_parts(connection, shard, new_parts)
        return True

    def _replace_head(
        self, connection: Connection, shard: int, checkpoint: Checkpoint
    ) -> None:
        head = memoryview(checkpoint.head)
        size = self._piece_bytes
        row = {
            "shard": shard,
            "version": checkpoint.version,
            "names": stored_json.encode_texts(sorted(checkpoint.names)),
            "head": head[:size],
        }
        connection.execute(_DELETE_HEAD, {"shard": shard})
        connection.execute(_INSERT_HEAD, row)
        pieces = {
            _piece_name(start // size): head[start : start + size]
            for start in range(size, len(head), size)
        }
        _insert_parts(connection, shard, pieces)


def _insert_parts(
    connection: Connection, shard: int, parts: Mapping[str, bytes | memoryview]
) -> None:
    for name, content in parts.items():
        row = {"shard": shard, "name": name, "content": content}
        connection.execute(_INSERT_PART, row)


def _take_pieces(parts: dict[str, bytes]) -> list[bytes]:
    """Remove the rest of the head from among the parts, and return it in order."""
    pieces = []
    for name in map(_piece_name, count(1)):
        if name not in parts:
            break
        pieces.append(parts.pop(name))
    return pieces


def _piece_name(number: int) -> str:
    return f"head:{number}"
