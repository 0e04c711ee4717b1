"""A versioned SQLite file that several processes may share.

As in the history, the first write upgrades an older file for good. A read upgrades it too, but
rolls the upgrade back: the older release may still be running.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autobid.backends.embedded.formats import READ_VERSION, FileFormat
from autobid.backends.embedded.privacy import make_private
from autobid.errors import InputError, Unavailable
from autobid.versioning import NewerFormat

# Short, because the wait holds up the event loop.
_LOCK_WAIT_SECONDS = 5.0


class SqliteFile:
    def __init__(self, path: Path, file_format: FileFormat, fsync: bool) -> None:
        self._path = path
        self._format = file_format
        self._outdated = False
        try:
            make_private(path)
            self._connection = sqlite3.connect(
                path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None
            )
            self._prepare(fsync)
        except (OSError, sqlite3.Error, Unavailable) as error:
            raise cannot_open(path, error) from None
        except NewerFormat:
            self.close()
            raise

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing. Do not await inside: the connection is shared by every task."""
        exclusive = write or self._outdated
        try:
            with self._connection as connection:
                connection.execute("BEGIN IMMEDIATE" if exclusive else "BEGIN")
                # Each time, since another release may have upgraded the file meanwhile.
                if exclusive:
                    self._upgrade()
                yield connection
                if not write:
                    connection.rollback()
        except sqlite3.OperationalError as error:
            raise Unavailable(f"{self._path}: {error}") from error

    def close(self) -> None:
        self._connection.close()

    def _prepare(self, fsync: bool) -> None:
        found = self._stored_version()
        self._connection.execute("PRAGMA journal_mode = WAL")
        self._connection.execute(f"PRAGMA synchronous = {'FULL' if fsync else 'OFF'}")
        if found == 0:
            with self.transaction(write=True):
                pass  # any write makes the tables
        self._outdated = 0 < found < self._format.version

    def _upgrade(self) -> None:
        found = self._stored_version()
        self._outdated = found < self._format.version
        if self._outdated:
            self._format.upgrade(self._connection.execute, found)

    def _stored_version(self) -> int:
        found: int = self._connection.execute(READ_VERSION).fetchone()[0]
        if found > self._format.version:
            raise NewerFormat(
                f"{self._path} has format {found}, but this autobid reads up to "
                f"{self._format.version}. Upgrade it."
            )
        return found


def cannot_open(path: Path, cause: object) -> InputError:
    return InputError(
        f"Cannot open {path}: {cause}. Set storage.folder to a writable folder with free space."
    )
