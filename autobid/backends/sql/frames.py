"""Moving whole frames in and out of the database, without SQLAlchemy's cost per row."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from operator import itemgetter
from typing import Any

import polars as pl
from sqlalchemy import Column, Connection, MetaData, Select, Table, select, tuple_

from autobid.backends.sql.rows import NUL, NUL_STAND_IN
from autobid.backends.sql.statements import Insert, insert_into, is_postgres

# Few enough to keep memory flat, and enough to make a batch's own cost small.
_ROWS_AT_ONCE = 50_000


def insert_frame(connection: Connection, insert: Insert, frame: pl.DataFrame) -> None:
    """Run an insert, with whatever it does on a conflict, on the frame's rows."""
    table = insert.table
    assert isinstance(table, Table)
    names = table.c.keys()
    # In the key's order, inserts walk the index once and do not jump about in it.
    rows = frame.select(names).sort(table.primary_key.c.keys())
    if not is_postgres(connection):
        _insert(connection, insert, rows)
        return
    with _staged(connection, table, rows) as stage:
        connection.execute(insert.from_select(names, select(stage)))


def fetch_matching(
    connection: Connection, table: Table, keys: pl.DataFrame, columns: pl.Schema
) -> pl.DataFrame:
    """The table's rows that equal a row of `keys`, in the columns which that has."""
    keys = keys.unique().sort(keys.columns)
    with _staged(connection, table, keys) as stage:
        key = tuple_(*(table.c[name] for name in keys.columns))
        query = select_columns(table, columns).where(key.in_(select(stage)))
        with connection.execute(query) as result:
            return _frame_of(result.cursor.fetchall(), columns)


def select_columns(table: Table, columns: pl.Schema) -> Select[Any]:
    return select(*(table.c[name] for name in columns))


def fetch(
    connection: Connection, query: Select[Any], columns: pl.Schema
) -> Iterator[pl.DataFrame]:
    """A query's rows in flat memory. The first batch is empty, and gives the columns."""
    yield columns.to_frame()
    result = connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
    for rows in result.partitions():
        yield _frame_of(rows, columns)


def as_stored(connection: Connection, frame: pl.DataFrame) -> pl.DataFrame:
    """PostgreSQL's text cannot hold NUL. One in a name would stall the history for good."""
    if not is_postgres(connection):
        return frame
    texts = pl.col(pl.String).str.replace_all(NUL, NUL_STAND_IN, literal=True)
    return frame.with_columns(texts)


@contextmanager
def _staged(connection: Connection, like: Table, rows: pl.DataFrame) -> Iterator[Table]:
    """Hold the rows in a temporary table, whose columns have the types of those in `like`."""
    stage = _stage(like, tuple(rows.columns))
    stage.create(connection)
    if is_postgres(connection):
        _copy(connection, stage, rows)
    else:
        _insert(connection, insert_into(connection, stage), rows)
    yield stage
    stage.drop(connection)


@cache  # the same object lets SQLAlchemy reuse what it has compiled
def _stage(like: Table, names: Sequence[str]) -> Table:
    columns = [Column(name, like.c[name].type) for name in names]
    return Table(f"{like.name}_stage", MetaData(), *columns, prefixes=["TEMPORARY"])


def _copy(connection: Connection, table: Table, rows: pl.DataFrame) -> None:
    """PostgreSQL's fastest way in."""
    cursor: Any = connection.connection.cursor()
    for some in as_stored(connection, rows).iter_slices(_ROWS_AT_ONCE):
        text = io.BytesIO()
        some.write_csv(text, include_header=False, quote_style="necessary")
        with cursor.copy(f"COPY {table.name} FROM STDIN (FORMAT csv)") as copy:
            copy.write(text.getbuffer())


def _insert(connection: Connection, insert: Insert, rows: pl.DataFrame) -> None:
    """SQLite's fastest way in. The rows' columns must be the table's, in its order."""
    plain = rows.with_columns(pl.col(pl.Date).cast(pl.String))
    cursor: Any = connection.connection.cursor()
    cursor.executemany(str(insert.compile(connection)), plain.iter_rows())


def _frame_of(rows: Sequence[Sequence[Any]], columns: pl.Schema) -> pl.DataFrame:
    values = [list(map(itemgetter(at), rows)) for at in range(len(columns))]
    return pl.DataFrame(values, columns, orient="col")
