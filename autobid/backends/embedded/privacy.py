"""Keeping the embedded files to their owner: they hold raw messages and every campaign's money."""

import threading
from contextlib import suppress
from pathlib import Path

FOLDER_MODE = 0o700
FILE_MODE = 0o600
# SQLite gives these two the mode of their database when it makes them.
_COMPANIONS = ("-wal", "-shm")
# Closing a file ends all of this process's locks on it, so none may be taken meanwhile.
_CREATING = threading.Lock()


def make_private(database: Path) -> None:
    """Call it before SQLite opens the file, which is made if it is absent."""
    folder = database.parent
    folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
    with _CREATING, suppress(FileExistsError):
        database.touch(FILE_MODE, exist_ok=False)
    for ending in ("", *_COMPANIONS):
        _restrict(Path(f"{database}{ending}"), FILE_MODE)
    # A folder that also holds other things, such as a home or /tmp, is not ours to close.
    if all(".sqlite" in path.name for path in folder.iterdir()):
        _restrict(folder, FOLDER_MODE)


def _restrict(path: Path, mode: int) -> None:
    # Only its owner may, and a mounted volume often belongs to root.
    with suppress(FileNotFoundError, PermissionError):
        path.chmod(path.stat().st_mode & mode)
