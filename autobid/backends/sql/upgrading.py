"""Which version of its tables a database holds, and how it gets this release's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, inspect

from autobid.backends.sql import schema

_READ_VERSION = f"SELECT max(version) FROM {schema.schema.name}"


class Schema(Protocol):
    """The tables that a `Database` must hold."""

    @property
    def name(self) -> str:
        """What messages call the database."""
        ...

    @property
    def version(self) -> int: ...

    def is_absent(self, connection: Connection) -> bool: ...

    def stored_version(self, connection: Connection) -> int: ...

    def upgrade(self, connection: Connection, found: int) -> None:
        """Go from version `found`, or from nothing if that is 0. Commit nothing."""
        ...


@dataclass(frozen=True)
class HistorySchema:
    """Version N is what the Alembic revisions up to N build.

    `autobid_schema` holds N in place of Alembic's own table, because every release reads it.
    """

    name: str = "history"
    version: int = schema.VERSION
    revisions: Path = Path(__file__).parent / "migrations" / "versions"

    def is_absent(self, connection: Connection) -> bool:
        return not inspect(connection).has_table(schema.schema.name)

    def stored_version(self, connection: Connection) -> int:
        return connection.exec_driver_sql(_READ_VERSION).scalar() or 0

    def upgrade(self, connection: Connection, found: int) -> None:
        if found == 0:
            # The same tables as the revisions build, as a test shows, and sooner.
            schema.metadata.create_all(connection)
        else:
            # Alembic is slow to import, and an installation needs it once in a release.
            from autobid.backends.sql.migrations import run_revisions

            run_revisions(connection, self.revisions, after=found)
        connection.execute(schema.schema.delete())
        connection.execute(schema.schema.insert(), {"version": self.version})


HISTORY = HistorySchema()
