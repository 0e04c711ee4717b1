"""Databases as the first release left them, and a next release to upgrade them to."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from sqlalchemy import inspect

from autobid.backends.sql import schema
from autobid.backends.sql.database import Database
from autobid.backends.sql.upgrading import HISTORY
from tests.fixtures.v1 import restore

ROOT = Path(__file__).parents[2]

_NEXT_REVISION = """
import os, signal
import sqlalchemy as sa
from alembic import op

revision = "{next:04}"
down_revision = "{current:04}"

def upgrade():
    op.add_column("autobid_periods", sa.Column("upgrades", sa.Integer))
    op.execute("UPDATE autobid_periods SET upgrades = coalesce(upgrades, 0) + 1")
    with op.batch_alter_table("autobid_ledger") as table:
        table.alter_column("currency", nullable=False)
    op.execute("UPDATE autobid_bids SET guards = 'upgraded'")
    {last_step}
"""


def released_file(folder, name, installation="sigterm"):
    restore.unpack(installation, folder)
    return folder / "data" / f"{name}.sqlite"


def load_released_history(url, folder):
    if url.startswith("sqlite"):
        shutil.copy(released_file(folder, "history"), url.removeprefix("sqlite:///"))
    else:
        restore.unpack("servers", folder)
        restore.load_postgres(folder, url)


def next_revisions(folder, last_step="pass"):
    """Today's revisions and one more, which changes both tables and rows."""
    shutil.copytree(HISTORY.revisions, folder)
    text = _NEXT_REVISION.format(
        next=schema.VERSION + 1, current=schema.VERSION, last_step=last_step
    )
    (folder / "next.py").write_text(text)
    return folder


def start_python(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes)


def structure(place):
    """Each table's columns, key, indexes and options. It upgrades nothing."""
    with closing(Database(place)) as database, database.connection() as connection:
        inspector = inspect(connection)
        return {name: _table(inspector, name) for name in inspector.get_table_names()}


def contents(place):
    """Each table's rows. It upgrades nothing."""
    with closing(Database(place)) as database, database.connection() as connection:
        found = {}
        for name in inspect(connection).get_table_names():
            rows = connection.exec_driver_sql(f"SELECT * FROM {name}")
            found[name] = sorted(map(tuple, rows), key=repr)
        return found


def _table(inspector, name):
    columns = {
        column["name"]: (repr(column["type"]), column["nullable"], column["default"])
        for column in inspector.get_columns(name)
    }
    return {
        "columns": columns,
        "key": inspector.get_pk_constraint(name)["constrained_columns"],
        "unique": inspector.get_unique_constraints(name),
        "indexes": inspector.get_indexes(name),
        "options": inspector.get_table_options(name),
    }
