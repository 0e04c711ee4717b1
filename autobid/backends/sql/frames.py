"""Moving whole frames in and out of the database, without SQLAlchemy's cost per row."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import polars as pl
from sqlalchemy import Column, Connection, MetaData, Table

from autobid.backends.sql.database import is_postgres

_ROWS_AT_ONCE = 50_000


@contextmanager
def staged(connection: Connection, like: Table, frame: pl.DataFrame) -> Iterator[Table]:
    """Hold a frame in a temporary table with the columns of `like`, to insert from."""
    stage = _stage(like)
    stage.create(connection)
    # In the key's order, inserts walk the index once and do not jump about in it.
    load = _copy if is_postgres(connection) else _insert
    for rows in (
        frame.select(like.c.keys())
        .sort(like.primary_key.c.keys())
        .iter_slices(_ROWS_AT_ONCE)
    ):
        load(connection.connection.cursor(), stage.name, rows)
    yield stage
    stage.drop(connection)


def fetch(
    connection: Connection, query: Any, schema: dict[str, Any]
) -> Iterator[pl.DataFrame]:
    """A query's rows in flat memory. The first batch is empty, and gives the columns."""
    yield pl.DataFrame(schema=schema)
    for rows in connection.execute(
        query.execution_options(yield_per=_ROWS_AT_ONCE)
    ).partitions():
        yield pl.DataFrame(
            dict(zip(schema, zip(*rows, strict=True), strict=True)), schema
        )


@cache  # the same object lets SQLAlchemy reuse what it has compiled
def _stage(like: Table) -> Table:
    columns = [Column(column.name, column.type) for column in like.c]
    return Table(f"{like.name}_stage", MetaData(), *columns, prefixes=["TEMPORARY"])


def _copy(cursor: Any, table: str, rows: pl.DataFrame) -> None:
    text = io.BytesIO()
    # PostgreSQL's text cannot hold NUL, and one in a market's name would stall the history for good.
    storable = rows.with_columns(
        pl.col(pl.String).str.replace_all("\0", "\ufffd", literal=True)
    )
    storable.write_csv(text, include_header=False, quote_style="necessary")
    with cursor.copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
        copy.write(text.getbuffer())


def _insert(cursor: Any, table: str, rows: pl.DataFrame) -> None:
    plain = rows.with_columns(pl.col(pl.Date).cast(pl.String))
    cursor.executemany(
        f"INSERT INTO {table} VALUES ({','.join('?' * rows.width)})", plain.iter_rows()
    )
