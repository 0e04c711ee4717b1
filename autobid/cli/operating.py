"""What the operating commands share: finding the installation, and printing for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from autobid.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

    from autobid.service.history import History
    from autobid.service.settings import Settings


def nothing_here(settings: Settings) -> str | None:
    """In the wrong folder, a command would make a new, empty installation and seem to have worked."""
    if settings.model_fields_set & {"storage", "kafka", "history"} or settings.storage.folder.exists():
        return None
    return (
        f"There is no installation here: the folder {settings.storage.folder} does not exist. "
        "Go to where autobid runs, or name its configuration with --config or AUTOBID_CONFIG."
    )


@contextmanager
def installation(config: Path | None) -> Iterator[tuple[Settings, History]]:
    from autobid.cli.ops_wiring import open_history
    from autobid.service.logs import configure_logging
    from autobid.service.settings import load_settings

    settings = load_settings(config)
    if problem := nothing_here(settings):
        raise InputError(problem)
    configure_logging(settings.logging)
    with open_history(settings) as history:
        yield settings, history


def print_json(document: object) -> None:
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(document)).decode())


def printable(text: str) -> str:
    """An id must not move the terminal's cursor or start a line of its own."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def print_columns(rows: Iterable[Sequence[str]], align: str) -> None:
    """Print in columns; `align` has a `<` or a `>` for each."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map("{:{}{}}".format, row, align, widths)).rstrip())
