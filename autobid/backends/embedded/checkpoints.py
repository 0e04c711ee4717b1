"""The file in which `SqlCheckpoints` keeps the checkpoints when there is no Redis."""

from pathlib import Path

from sqlalchemy import Connection

from autobid.backends.embedded import formats
from autobid.backends.embedded.database import cannot_open
from autobid.backends.sql.checkpoints import SqlCheckpoints
from autobid.backends.sql.database import Database
from autobid.errors import Unavailable

# SQLite copies a value twice as it writes it, so a large head goes in pieces.
_PIECE_BYTES = 64 * 2**20


def open_checkpoint_file(path: Path, fsync: bool = True) -> SqlCheckpoints:
    database = Database(path, _CheckpointSchema(), fsync=fsync)
    try:
        database.prepare()
    except Unavailable as error:
        raise cannot_open(path, getattr(error.__cause__, "orig", error)) from None
    return SqlCheckpoints(database, _PIECE_BYTES)


class _CheckpointSchema:
    name = "checkpoint file"
    version = formats.CHECKPOINTS.version

    def is_absent(self, connection: Connection) -> bool:
        return self.stored_version(connection) == 0

    def stored_version(self, connection: Connection) -> int:
        return connection.exec_driver_sql(formats.READ_VERSION).scalar() or 0

    def upgrade(self, connection: Connection, found: int) -> None:
        formats.CHECKPOINTS.upgrade(connection.exec_driver_sql, found)
