"""From an address to a SQLAlchemy engine, set up for SQLite or PostgreSQL."""

import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from autobid.backends.embedded.privacy import make_private
from autobid.errors import InputError

# Short, so that `status` soon says that the server is down. The address may set another.
_CONNECT_SECONDS = 5
# Long enough to wait out another process's bulk write.
_SQLITE_LOCK_SECONDS = 60
# Holds the index pages that a bulk write keeps coming back to.
_SQLITE_CACHE_KIB = 32 * 1024
# Two connections that turn a new file to WAL at once fail rather than wait.
_TUNING = threading.Lock()
_BAD_ADDRESS = (
    "history.url must look like postgresql://USER@HOST/DATABASE or sqlite:///FILE."
)


def engine_for(place: str | Path, fsync: bool) -> Engine:
    """`place` is an address, or the path of a SQLite file. Only SQLite heeds `fsync`."""
    url = _parse(place)
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        return _postgres_engine(url)
    names_a_file = url.database not in (None, "", ":memory:")
    if backend == "sqlite" and names_a_file:
        return _sqlite_engine(url, fsync)
    raise InputError(_BAD_ADDRESS)


def _parse(place: str | Path) -> URL:
    if isinstance(place, Path):
        return URL.create("sqlite", database=str(place))
    try:
        return make_url(place)
    except (ArgumentError, ValueError):
        # Without its cause, which would show the password.
        raise InputError(_BAD_ADDRESS) from None


def _postgres_engine(url: URL) -> Engine:
    options = {"connect_timeout": str(_CONNECT_SECONDS), **url.query}
    url = url.set(drivername="postgresql+psycopg", query=options)
    return create_engine(url, pool_pre_ping=True)


def _sqlite_engine(url: URL, fsync: bool) -> Engine:
    # With no isolation level the driver begins no transaction by itself. `Database` does, and
    # so changes to tables are inside it too.
    options = {"timeout": _SQLITE_LOCK_SECONDS, "isolation_level": None}
    engine = create_engine(url, connect_args=options)
    event.listen(engine, "do_connect", _make_file)
    event.listen(engine, "connect", partial(_tune_sqlite, fsync))
    return engine


def _make_file(
    _dialect: object, _record: object, arguments: list[str], _options: object
) -> None:
    with suppress(OSError):  # SQLite then says that it cannot open the file
        make_private(Path(arguments[0]))


def _tune_sqlite(fsync: bool, connection: Any, _record: object) -> None:
    # WAL lets pages read during a bulk write. A commit must be on disk before its offset is.
    pragmas = {
        "journal_mode": "WAL",
        "synchronous": "FULL" if fsync else "OFF",
        "temp_store": "MEMORY",
        "cache_size": -_SQLITE_CACHE_KIB,  # a positive size would count pages
    }
    with _TUNING:
        for name, value in pragmas.items():
            connection.execute(f"PRAGMA {name}={value}").fetchall()
