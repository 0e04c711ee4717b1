"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Table,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, TimeoutError

from autobid.backends.sql import schema
from autobid.errors import InputError, Unavailable

_TUNING = (
    threading.Lock()
)  # two connections that turn a new file to WAL at once fail rather than wait
_WRITE_LOCK = int.from_bytes(b"autobid")


class Database:
    """Connects at first use, so that a database that is down keeps no other role from starting."""

    def __init__(self, place: str | Path) -> None:
        """`place` is an address, or the path of a SQLite file."""
        self._engine = _create_engine(
            URL.create("sqlite", database=str(place))
            if isinstance(place, Path)
            else place
        )
        self._checked = False

    @property
    def address(self) -> str:
        """Where the database is, without its password or options."""
        return self._engine.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connection() as connection:
            yield connection

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[Connection]:
        """One transaction. With `alone`, it waits for every other that asked to be alone."""
        with self._connection() as connection, _transaction(connection, alone=alone):
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        # Whatever the database refuses is retried and alerted on: ending the process would end bidding too.
        # Bulk loads use the driver's own cursor, so its errors come unwrapped.
        passing: tuple[type[Exception], ...] = (
            DBAPIError,
            TimeoutError,
            self._engine.dialect.loaded_dbapi.Error,
        )
        try:
            with self._engine.connect() as connection:
                if not self._checked:
                    self._check_schema(connection)
                yield connection
        except passing as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise Unavailable(
                f"The history at {self.address} cannot be used: {cause}"
            ) from error

    def _check_schema(self, connection: Connection) -> None:
        exists = inspect(connection).has_table(schema.schema.name)
        connection.rollback()
        if not exists:
            with _transaction(connection, alone=True):
                schema.metadata.create_all(connection)
                first = insert_into(connection, schema.schema).values(
                    version=schema.VERSION
                )
                connection.execute(first.on_conflict_do_nothing())
        found = connection.scalar(select(func.max(schema.schema.c.version)))
        connection.rollback()
        if found != schema.VERSION:
            raise InputError(
                f"The history at {self.address} has schema version {found}, and this autobid reads "
                f"version {schema.VERSION}. Upgrade autobid, or point history.url elsewhere."
            )
        self._checked = True


def insert_into(
    connection: Connection, table: Table
) -> postgresql.Insert | sqlite.Insert:
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


def as_upsert(
    statement: postgresql.Insert | sqlite.Insert, unless_older: str | None = None
) -> Any:
    """Make an insert overwrite the row with its key, except one that is ahead in column `unless_older`."""
    table, new = statement.table, statement.excluded
    return statement.on_conflict_do_update(
        index_elements=list(table.primary_key),
        set_={
            column.name: new[column.name]
            for column in table.c
            if not column.primary_key
        },
        where=None
        if unless_older is None
        else new[unless_older] >= table.c[unless_older],
    )


def is_postgres(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


@contextmanager
def _transaction(connection: Connection, *, alone: bool) -> Iterator[None]:
    with connection.begin():
        if not is_postgres(connection):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif alone:
            connection.execute(select(func.pg_advisory_xact_lock(_WRITE_LOCK)))
            # A writer that freezes while it holds the lock must not block its successor for ever.
            connection.exec_driver_sql(
                "SET LOCAL idle_in_transaction_session_timeout = '60s'"
            )
        yield


def _create_engine(address: str | URL) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url is not None and url.get_backend_name() in ("postgresql", "postgres"):
        url = url.set(
            drivername="postgresql+psycopg", query={"connect_timeout": "5", **url.query}
        )
        return create_engine(url, pool_pre_ping=True)
    if (
        url is None
        or url.get_backend_name() != "sqlite"
        or url.database in (None, "", ":memory:")
    ):
        raise InputError(
            "history.url must look like postgresql://USER@HOST/DATABASE or sqlite:///FILE."
        )
    engine = create_engine(url, connect_args={"timeout": 60, "isolation_level": None})
    event.listen(engine, "do_connect", _make_folder)
    event.listen(engine, "connect", _tune_sqlite)
    return engine


def _make_folder(
    _dialect: object, _record: object, arguments: list[str], _options: object
) -> None:
    with suppress(OSError):  # SQLite then says that it cannot open the file
        Path(arguments[0]).parent.mkdir(parents=True, exist_ok=True)


def _tune_sqlite(connection: Any, _record: object) -> None:
    # WAL lets pages read during a bulk write. A commit must be on disk before its offset is.
    with _TUNING:
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "temp_store=MEMORY",
            "cache_size=-32768",
        ):
            connection.execute(f"PRAGMA {pragma}").fetchall()
