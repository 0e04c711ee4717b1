"""The daily copy of each shard's checkpoint, for when the main store loses its data."""

import asyncio

import msgspec
from sqlalchemy import select

from autobid.backends.sql.database import Database, as_upsert, insert_into
from autobid.backends.sql.schema import checkpoint_parts, checkpoints
from autobid.service.ports.checkpoints import Checkpoint


class SqlCheckpoints:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, shard: int) -> Checkpoint | None:
        return await asyncio.to_thread(self._load, shard)

    async def save(self, shard: int, checkpoint: Checkpoint) -> bool:
        return await asyncio.to_thread(self._save, shard, checkpoint)

    def _load(self, shard: int) -> Checkpoint | None:
        part = checkpoint_parts.c
        # Alone, so that no save comes between the head and its parts.
        with self._database.writing(alone=True) as connection:
            row = connection.execute(
                select(checkpoints).where(checkpoints.c.shard == shard)
            ).first()
            stored = connection.execute(
                select(part.name, part.content).where(part.shard == shard)
            )
            parts = {part.name: part.content for part in stored}
        if row is None:
            return None
        names = frozenset(msgspec.json.decode(row.names))
        return (
            Checkpoint(row.version, row.head, names, parts)
            if names <= parts.keys()
            else None
        )

    def _save(self, shard: int, checkpoint: Checkpoint) -> bool:
        part = checkpoint_parts.c
        with self._database.writing(alone=True) as connection:
            version = connection.scalar(
                select(checkpoints.c.version).where(checkpoints.c.shard == shard)
            )
            stored = set(
                connection.scalars(select(part.name).where(part.shard == shard))
            )
            new = checkpoint.names - stored
            if (
                version is not None and version >= checkpoint.version
            ) or not new <= checkpoint.parts.keys():
                return False
            for name in new:
                row = {"shard": shard, "name": name, "content": checkpoint.parts[name]}
                connection.execute(checkpoint_parts.insert(), row)
            unused = part.name.in_(stored - checkpoint.names)
            connection.execute(
                checkpoint_parts.delete().where(part.shard == shard, unused)
            )
            names = msgspec.json.encode(sorted(checkpoint.names)).decode()
            row = {
                "shard": shard,
                "version": checkpoint.version,
                "names": names,
                "head": checkpoint.head,
            }
            connection.execute(as_upsert(insert_into(connection, checkpoints)), row)
        return True
