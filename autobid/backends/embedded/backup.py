"""Copying the embedded files while a daemon writes to them."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from autobid.backends.embedded.privacy import make_private
from autobid.errors import InputError

_LOG = "log.sqlite"
# The others follow from the log, and catch up with it. None may be ahead of it, so it is last.
_IN_ORDER = ("index.sqlite", "history.sqlite", "checkpoints.sqlite", _LOG)
_LOCK_WAIT_SECONDS = 60.0  # a reader waits only while a crashed file is recovered


def copy_installation(folder: Path, out: Path) -> list[Path]:
    """`out` appears only when the copy is whole. Returns its files."""
    if not (folder / _LOG).is_file():
        raise InputError(
            f"There is nothing to back up: {folder} has no {_LOG}. "
            "Pass the daemon's --config, or run this in its folder."
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists already. Give --out the name of a new folder.")
    names = [name for name in _IN_ORDER if (folder / name).is_file()]
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".unfinished-", dir=out.parent) as scratch:
            copy = Path(scratch, "data")
            for name in names:
                _copy(folder / name, copy / name)
            copy.rename(out)
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"Cannot copy {folder} to {out}: {error}. "
            "Run this as the daemon's user, and give --out a place with free space."
        ) from None
    return [out / name for name in names]


def _copy(source: Path, target: Path) -> None:
    make_private(target)
    with (
        closing(sqlite3.connect(source, timeout=_LOCK_WAIT_SECONDS)) as original,
        closing(sqlite3.connect(target, isolation_level=None)) as copy,
    ):
        original.backup(
            copy
        )  # in one step, which reads one moment and holds up no writer
        if source.name == _LOG:
            # Or a restored daemon would wait for the leases of the one that was running.
            copy.execute("DELETE FROM members")
