"""Finding the installation that a command operates on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from autobid.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

    from autobid.service.ports.history import History
    from autobid.service.settings.schema import Settings


def missing_installation(settings: Settings) -> str | None:
    """In the wrong folder, a command would make a new, empty installation and seem to have worked."""
    if (
        settings.model_fields_set & {"storage", "kafka", "history"}
        or settings.storage.folder.exists()
    ):
        return None
    return (
        f"There is no installation here: the folder {settings.storage.folder} does not exist. "
        "Go to where autobid runs, or name its configuration with --config or AUTOBID_CONFIG."
    )


def installed_settings(config: Path | None) -> Settings:
    """The settings of an installation that exists, with logging set up as they say."""
    from autobid.service.runtime.logs import configure_logging
    from autobid.service.settings.schema import load_settings

    settings = load_settings(config)
    if problem := missing_installation(settings):
        raise InputError(problem)
    configure_logging(settings.logging)
    return settings


@contextmanager
def installation(config: Path | None) -> Iterator[tuple[Settings, History]]:
    from autobid.cli.ops_wiring import open_history

    settings = installed_settings(config)
    with open_history(settings) as history:
        yield settings, history
