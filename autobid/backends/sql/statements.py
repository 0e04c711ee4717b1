"""The statements that SQLite and PostgreSQL spell differently."""

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import postgresql, sqlite

Insert = postgresql.Insert | sqlite.Insert


def is_postgres(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def insert_into(connection: Connection, table: Table) -> Insert:
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


def upsert_into(
    connection: Connection, table: Table, unless_older: str | None = None
) -> Insert:
    """An insert that overwrites the row with its key.

    A stored row that is ahead in the column `unless_older` stays.
    """
    insert = insert_into(connection, table)
    new = insert.excluded
    names = [column.name for column in table.c if not column.primary_key]
    condition = None
    if unless_older is not None:
        condition = new[unless_older] >= table.c[unless_older]
    return insert.on_conflict_do_update(
        index_elements=list(table.primary_key),
        set_={name: new[name] for name in names},
        where=condition,
    )
