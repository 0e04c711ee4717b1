"""A versioned SQLite file that several processes may share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autobid.errors import InputError, Unavailable

_FORMAT = 1
_LOCK_WAIT_SECONDS = 5.0


class SqliteFile:
    def __init__(self, path: Path, schema: str, fsync: bool) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None
            )
            self._prepare(schema, fsync)
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot open {path}: {error}. Set storage.folder to a writable folder with free space."
            ) from None

    def _prepare(self, schema: str, fsync: bool) -> None:
        (found,) = self._connection.execute("PRAGMA user_version").fetchone()
        if found > _FORMAT:
            self.close()
            raise InputError(
                f"{self._path} has format {found}, but this autobid reads up to {_FORMAT}. Upgrade it."
            )
        self._connection.execute("PRAGMA journal_mode = WAL")
        self._connection.execute(f"PRAGMA synchronous = {'FULL' if fsync else 'OFF'}")
        if found == 0:
            self._connection.executescript(
                f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {_FORMAT}; COMMIT"
            )

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing. Do not await inside: the connection is shared by every task."""
        try:
            with self._connection as connection:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except sqlite3.OperationalError as error:
            raise Unavailable(f"{self._path}: {error}") from error

    def close(self) -> None:
        self._connection.close()
