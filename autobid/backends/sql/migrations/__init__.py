"""The history's Alembic revisions, in `versions/`.

To change a table, or the JSON in one of its columns:

1. Change `schema.py` or `stored_json.py`, and raise `schema.VERSION` by one.
2. Add a revision whose id is that version. It imports nothing from autobid, so that it stays as
   written. SQLite alters a column only through `op.batch_alter_table`.

All the revisions that a database lacks run in one transaction, so none may commit. There are no
downgrades: the way back is a backup.
"""

import threading
from pathlib import Path

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

# Alembic's `op` is one global, and a process may upgrade two databases.
_RUNNING = threading.Lock()


def run_revisions(connection: Connection, folder: Path, after: int) -> None:
    """Run each revision above `after`, inside the connection's transaction."""
    scripts = ScriptDirectory(folder, version_locations=[folder])
    newest_first = list(scripts.walk_revisions())
    context = MigrationContext.configure(connection)
    with _RUNNING, Operations.context(context):
        for script in reversed(newest_first):
            if int(script.revision) > after:
                script.module.upgrade()
