"""The history's revisions, on SQLite and on PostgreSQL."""

import shutil
import signal
from contextlib import closing

import polars as pl
import pytest

from autobid.backends.sql import schema
from autobid.backends.sql.database import Database
from autobid.backends.sql.history import SqlHistory
from autobid.backends.sql.migrations import run_revisions
from autobid.backends.sql.upgrading import HISTORY, HistorySchema
from autobid.errors import Unavailable
from autobid.versioning import NewerFormat
from tests.backends.released import (
    contents,
    load_released_history,
    next_revisions,
    start_python,
    structure,
)

NEXT = schema.VERSION + 1
KILL = "os.kill(os.getpid(), signal.SIGKILL)"

# It says when it is ready, and writes once its input is closed.
NEXT_RELEASE = f"""
import pathlib, sys
from autobid.backends.sql import migrations
from autobid.backends.sql.database import Database
from autobid.backends.sql.history import SqlHistory
from autobid.backends.sql.upgrading import HistorySchema

schema = HistorySchema(version={NEXT}, revisions=pathlib.Path(sys.argv[2]))
print("ready", flush=True)
sys.stdin.read()
SqlHistory(Database(sys.argv[1], schema)).drop_vitals("nobody")
"""


@pytest.fixture
def released(history_url, tmp_path):
    load_released_history(history_url, tmp_path / "released")
    return history_url


def next_release(url, revisions):
    return closing(Database(url, HistorySchema(version=NEXT, revisions=revisions)))


def ledger(database):
    return pl.concat(SqlHistory(database).ledger(None, None, None)).rows()


def write(database):
    SqlHistory(database).drop_vitals("nobody")


def built_by(revisions, url):
    """The structure that the revisions build, in place of what the database holds."""
    tables = structure(url)
    with closing(Database(url)) as database, database.connection() as connection:
        for name in tables:
            connection.exec_driver_sql(f"DROP TABLE {name}")
        run_revisions(connection, revisions, after=0)
        connection.commit()
    return structure(url)


def test_the_revisions_build_the_tables_of_schema_py(history_url, database):
    database.prepare()
    declared = structure(history_url)

    assert declared.keys() == schema.metadata.tables.keys()
    assert built_by(HISTORY.revisions, history_url) == declared, "add a revision"


def test_each_version_has_one_revision():
    numbers = sorted(int(path.name[:4]) for path in HISTORY.revisions.glob("*.py"))

    assert numbers == list(range(1, schema.VERSION + 1))


def test_the_first_revision_builds_what_the_first_release_did(released, tmp_path):
    stored = structure(released)
    (first,) = HISTORY.revisions.glob("0001_*.py")
    (tmp_path / "first").mkdir()
    shutil.copy(first, tmp_path / "first")

    assert built_by(tmp_path / "first", released) == stored


def test_a_write_upgrades_the_first_releases_history_whole(
    released, database, tmp_path
):
    before = ledger(database)

    with next_release(released, next_revisions(tmp_path / "next")) as newer:
        write(newer)
        assert ledger(newer) == before != []

    assert contents(released)["autobid_schema"] == [(NEXT,)]
    assert "upgrades" in structure(released)["autobid_periods"]["columns"]


def test_a_read_sees_the_upgrade_and_leaves_the_older_release_its_tables(
    released, tmp_path
):
    before = structure(released), contents(released)

    with next_release(released, next_revisions(tmp_path / "next")) as newer:
        (decision,) = SqlHistory(newer).decisions("bakery", None, 1)
        assert decision.guards == "upgraded"
        assert ledger(newer)

    assert (structure(released), contents(released)) == before


def test_a_release_stops_at_tables_that_were_upgraded_while_it_ran(
    released, database, tmp_path
):
    write(database)
    with next_release(released, next_revisions(tmp_path / "next")) as newer:
        write(newer)

    with pytest.raises(NewerFormat, match=f"schema version {NEXT}"):
        write(database)


def test_an_upgrade_that_fails_changes_nothing(released, tmp_path):
    before = structure(released), contents(released)
    failing = next_revisions(tmp_path / "failing", "op.execute('DROP TABLE absent')")

    with next_release(released, failing) as newer:
        for _ in range(2):
            with pytest.raises(Unavailable, match="absent"):
                write(newer)

    assert (structure(released), contents(released)) == before


def test_an_upgrade_that_is_killed_changes_nothing_and_runs_again(released, tmp_path):
    before = structure(released), contents(released)

    killed = start_python(NEXT_RELEASE, released, next_revisions(tmp_path / "a", KILL))
    _, errors = killed.communicate()

    assert killed.returncode == -signal.SIGKILL, errors
    assert (structure(released), contents(released)) == before
    with next_release(released, next_revisions(tmp_path / "b")) as newer:
        write(newer)
    assert contents(released)["autobid_schema"] == [(NEXT,)]


@pytest.mark.parametrize("empty", [False, True], ids=["older", "empty"])
def test_processes_that_start_together_upgrade_once(history_url, tmp_path, empty):
    if empty:
        structure(history_url)
    else:
        load_released_history(history_url, tmp_path / "released")
    slow = next_revisions(tmp_path / "next", "import time; time.sleep(0.5)")
    processes = [start_python(NEXT_RELEASE, history_url, slow) for _ in range(3)]
    for process in processes:
        assert process.stdout.readline() == "ready\n"

    for process in processes:
        process.stdin.close()

    for process in processes:
        with process:
            assert process.wait() == 0, process.stderr.read()
    stored = contents(history_url)
    assert stored["autobid_schema"] == [(NEXT,)]
    upgrades = {period[-1] for period in stored["autobid_periods"]}
    assert upgrades == (set() if empty else {1})


def test_looking_at_a_current_history_imports_neither_alembic_nor_polars(
    history_url, database
):
    database.prepare()
    program = """
import sys
from autobid.backends.sql.database import Database
from autobid.backends.sql.history import SqlHistory
SqlHistory(Database(sys.argv[1])).shards()
print(sorted({"alembic", "polars", "sqlalchemy"} & sys.modules.keys()))
"""

    output, errors = start_python(program, history_url).communicate()

    assert output == "['sqlalchemy']\n", errors


def test_the_first_releases_decisions_have_no_known_spend_in_flight(released, database):
    write(database)
    history = SqlHistory(database)

    shards = history.shards()
    decisions = [history.campaign("bakery"), *shards[0].off_plan]

    assert {(it.in_flight_micros, it.serving_share) for it in decisions} == {
        (None, None)
    }
    assert {it.in_flight_micros for it in shards[0].status.totals} == {0}
    assert shards[0].status.charge_delays_us == {}
