"""Connections and transactions that behave alike on SQLite and PostgreSQL.

Tables that an older release made are upgraded by the first write, in that write's transaction. A
read upgrades them too, but rolls the upgrade back: the older release may still be running.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, RootTransaction, func, select
from sqlalchemy.exc import DBAPIError, TimeoutError

from autobid.backends.sql.engines import engine_for
from autobid.backends.sql.statements import is_postgres
from autobid.backends.sql.upgrading import HISTORY, Schema
from autobid.errors import RefusedValue, Unavailable
from autobid.versioning import NewerFormat

# The key of PostgreSQL's advisory lock. Every release must use the same.
_WRITE_LOCK = int.from_bytes(b"autobid")
# A writer that freezes while it holds the lock must not block its successor for ever.
_DROP_IF_FROZEN = "SET LOCAL idle_in_transaction_session_timeout = '60s'"
_BEGIN_SNAPSHOT = {
    "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "sqlite": "BEGIN",
}


class Database:
    """Connects at first use, so that a database that is down keeps no other role from starting."""

    def __init__(
        self, place: str | Path, schema: Schema = HISTORY, *, fsync: bool = True
    ) -> None:
        """`place` is an address, or the path of a SQLite file."""
        self._engine = engine_for(place, fsync)
        self._schema = schema
        self._seen_current = False

    @property
    def address(self) -> str:
        """Where the database is, without its password or options."""
        return self._engine.url.set(query={}).render_as_string(hide_password=True)

    def prepare(self) -> None:
        """Connect now. This makes absent tables, refuses newer ones, and leaves older ones."""
        with self.connection() as connection:
            self._is_current(connection)

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Connection]:
        """With `snapshot`, every query sees the same moment."""
        with self.connection() as connection:
            if self._is_current(connection):
                if snapshot:
                    connection.exec_driver_sql(_BEGIN_SNAPSHOT[connection.dialect.name])
                yield connection
            else:
                with _transaction(connection, alone=True) as transaction:
                    self._upgrade(connection)
                    yield connection
                    transaction.rollback()

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[Connection]:
        """One transaction. With `alone`, it waits for every other that asked to be alone."""
        with self.connection() as connection:
            outdated = not self._is_current(connection)
            with _transaction(connection, alone=alone or outdated):
                # Each time, since a later release may have upgraded the tables meanwhile.
                self._upgrade(connection)
                yield connection

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """The database as it is. Its tables may be absent, or those of another release."""
        # Whatever the database refuses is retried and alerted on: ending the process would end
        # bidding too. Bulk loads use the driver's own cursor, so its errors come unwrapped.
        driver_error: type[Exception] = self._engine.dialect.loaded_dbapi.Error
        try:
            with self._engine.connect() as connection:
                yield connection
        except (DBAPIError, TimeoutError, driver_error) as error:
            original = getattr(error, "orig", error)
            cause = str(original).partition("\n")[0]
            driver = self._engine.dialect.loaded_dbapi
            by_value = isinstance(original, driver.DataError | driver.IntegrityError)
            kind = RefusedValue if by_value else Unavailable
            raise kind(f"{self._title} cannot be used: {cause}") from error

    def close(self) -> None:
        self._engine.dispose()

    @property
    def _title(self) -> str:
        return f"The {self._schema.name} at {self.address}"

    def _is_current(self, connection: Connection) -> bool:
        """Whether the tables are this release's. An empty database gets them now."""
        if self._seen_current:
            return True
        found = self._stored_version(connection)
        connection.rollback()
        if found == 0:
            with _transaction(connection, alone=True):
                self._upgrade(connection)
        self._seen_current = found in (0, self._schema.version)
        return self._seen_current

    def _upgrade(self, connection: Connection) -> None:
        """Call it in the transaction: another process may have upgraded while this one waited."""
        found = self._stored_version(connection)
        if found < self._schema.version:
            self._schema.upgrade(connection, found)

    def _stored_version(self, connection: Connection) -> int:
        """0 for an empty database."""
        if not self._seen_current and self._schema.is_absent(connection):
            return 0
        found = self._schema.stored_version(connection)
        if found > self._schema.version:
            raise NewerFormat(
                f"{self._title} has schema version {found}, and this autobid reads up to "
                f"version {self._schema.version}. Upgrade autobid."
            )
        return found


@contextmanager
def _transaction(connection: Connection, *, alone: bool) -> Iterator[RootTransaction]:
    with connection.begin() as transaction:
        if not is_postgres(connection):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif alone:
            connection.execute(select(func.pg_advisory_xact_lock(_WRITE_LOCK)))
            connection.exec_driver_sql(_DROP_IF_FROZEN)
        yield transaction
