"""The formats of the embedded files, and the steps between them."""

import hashlib
import signal
import sqlite3
from contextlib import closing

import pytest

from autobid.backends.embedded import formats
from autobid.backends.embedded.checkpoints import open_checkpoint_file
from autobid.backends.embedded.database import SqliteFile
from autobid.backends.embedded.formats import FileFormat
from autobid.backends.sql.database import Database
from autobid.errors import InputError, Unavailable
from autobid.service.ports.checkpoints import Checkpoint
from autobid.versioning import NewerFormat
from tests.backends.released import contents, released_file, start_python, structure

FILES = {"log": formats.LOG, "index": formats.INDEX, "checkpoints": formats.CHECKPOINTS}
# Add a digest with each new step. One that is here must never change.
PINNED_STEPS = {
    "log": ["3340d20174e7"],
    "index": ["21b980e03db2"],
    "checkpoints": ["332867074200", "33faa12bbf6b"],
}
ADD_NOTE = "ALTER TABLE bids ADD note TEXT; UPDATE bids SET note = 'upgraded'"
NEXT_INDEX = FileFormat((*formats.INDEX.steps, ADD_NOTE))


def query(path, statement, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def version_of(path):
    return query(path, formats.READ_VERSION)[0][0]


def first_format_checkpoint(path, shard):
    in_order = "SELECT version, data FROM heads WHERE shard = ? ORDER BY piece"
    pieces = query(path, in_order, shard)
    parts = dict(query(path, "SELECT name, data FROM parts WHERE shard = ?", shard))
    head = b"".join(data for _, data in pieces)
    return Checkpoint(pieces[0][0], head, frozenset(parts), parts)


@pytest.mark.parametrize("name", FILES)
def test_no_released_step_is_edited(name):
    steps = [" ".join(step.split()).encode() for step in FILES[name].steps]

    digests = [hashlib.sha256(step).hexdigest()[:12] for step in steps]

    assert digests == PINNED_STEPS[name]


@pytest.mark.parametrize("name", FILES)
def test_the_first_step_builds_what_the_first_release_did(name, tmp_path):
    first_step = FileFormat(FILES[name].steps[:1])
    SqliteFile(tmp_path / "new", first_step, fsync=False).close()

    assert structure(tmp_path / "new") == structure(released_file(tmp_path, name))


def test_the_checkpoint_file_has_the_tables_of_the_daily_copy(tmp_path):
    open_checkpoint_file(tmp_path / "checkpoints").close()
    with closing(Database(tmp_path / "history")) as history:
        history.prepare()

    in_file = structure(tmp_path / "checkpoints")

    assert len(in_file) == 2
    assert in_file.items() <= structure(tmp_path / "history").items()
    # The first release stops at any version above 1, and would take 0 for an empty file.
    assert version_of(tmp_path / "checkpoints") > 1


@pytest.mark.parametrize("installation", ["sigterm", "killed"])
async def test_released_checkpoints_open_whole_and_only_a_save_upgrades_them(
    installation, tmp_path
):
    path = released_file(tmp_path, "checkpoints", installation)
    # As the first release stored a large head, and a part.
    for piece in range(1, 12):
        query(path, "INSERT INTO heads VALUES (1, ?, 0, ?)", piece, b"%d" % piece)
    query(path, "INSERT INTO parts VALUES (1, 'extra', ?)", b"\0part")
    stored = [first_format_checkpoint(path, shard) for shard in (0, 1)]

    with closing(open_checkpoint_file(path)) as store:
        assert [await store.load(shard) for shard in (0, 1)] == stored
        assert version_of(path) == 1
        assert first_format_checkpoint(path, 1) == stored[1]

        assert await store.save(2, Checkpoint(1, b"head"))
        assert version_of(path) == formats.CHECKPOINTS.version
        assert [await store.load(shard) for shard in (0, 1)] == stored


def test_a_kill_during_the_upgrade_of_checkpoints_changes_nothing(tmp_path):
    path = released_file(tmp_path, "checkpoints")
    before = contents(path)
    program = """
import asyncio, os, pathlib, signal, sys
from sqlalchemy import Engine, event
from autobid.backends.embedded.checkpoints import open_checkpoint_file
from autobid.service.ports.checkpoints import Checkpoint

@event.listens_for(Engine, "after_cursor_execute")
def kill(connection, cursor, statement, *_):
    if "DROP TABLE parts" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

asyncio.run(open_checkpoint_file(pathlib.Path(sys.argv[1])).save(2, Checkpoint(1, b"")))
"""

    killed = start_python(program, path)
    _, errors = killed.communicate()

    assert killed.returncode == -signal.SIGKILL, errors
    assert (version_of(path), contents(path)) == (1, before)


def test_a_newer_or_foreign_checkpoint_file_is_refused(tmp_path):
    query(tmp_path / "newer", "PRAGMA user_version = 99")
    (tmp_path / "foreign").write_text("not a database " * 100)

    with pytest.raises(NewerFormat, match="version 99"):
        open_checkpoint_file(tmp_path / "newer")
    with pytest.raises(InputError, match=r"not a database.*storage\.folder"):
        open_checkpoint_file(tmp_path / "foreign")


@pytest.mark.parametrize(("fsync", "synchronous"), [(True, 2), (False, 0)])
def test_the_checkpoint_file_heeds_fsync(tmp_path, fsync, synchronous):
    store = open_checkpoint_file(tmp_path / "checkpoints", fsync)

    with closing(store), store._database.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == synchronous


def test_a_file_is_upgraded_by_a_write_and_not_by_a_read(tmp_path):
    path = released_file(tmp_path, "index")
    older = SqliteFile(path, formats.INDEX, fsync=False)
    newer = SqliteFile(path, NEXT_INDEX, fsync=False)

    with closing(older), closing(newer):
        for write, version in ((False, 1), (True, NEXT_INDEX.version)):
            with newer.transaction(write) as db:
                notes = db.execute("SELECT DISTINCT note FROM bids").fetchall()
            assert (notes, version_of(path)) == ([("upgraded",)], version)

        with pytest.raises(NewerFormat), older.transaction(write=True):
            pass


def test_a_step_that_fails_changes_nothing(tmp_path):
    path = released_file(tmp_path, "index")
    before = contents(path)
    failing = FileFormat((*formats.INDEX.steps, f"{ADD_NOTE}; DROP TABLE absent"))

    with (
        closing(SqliteFile(path, failing, fsync=False)) as file,
        pytest.raises(Unavailable, match="absent"),
        file.transaction(write=True),
    ):
        pass

    assert (version_of(path), contents(path)) == (1, before)
