"""How a stored format changes: by a numbered chain of upgrade steps."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from autobid.errors import InputError


class NewerFormat(InputError):
    """A later release wrote this. Reading on could lose money, so the reader must stop."""


@dataclass(frozen=True)
class Format:
    """Steps work on plain documents, never on today's classes, so they stay as written."""

    name: str
    upgrades: Sequence[Callable[[Any], Any]] = ()
    """From version 1 to 2, from 2 to 3, and so on. Adding a step raises the version."""

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def require_readable(self, version: int) -> None:
        if version > self.version:
            raise NewerFormat(
                f"Found {self.name} of format {version}, but this autobid reads up to "
                f"{self.version}. Run the release that wrote it, or a later one."
            )
        if version < 1:
            raise ValueError(f"there is no format {version} of {self.name}")

    def upgrade(self, document: Any, version: int) -> Any:
        """Bring a document of any released version to today's."""
        self.require_readable(version)
        for step in self.upgrades[version - 1 :]:
            document = step(document)
        return document


def require_names(found: Collection[str], wanted: Collection[str], place: str) -> None:
    """A missing or unknown field is an error, never a default: that default could be a spend."""
    if missing := [name for name in wanted if name not in found]:
        raise ValueError(f"{place} lacks the field '{missing[0]}'")
    if unknown := [name for name in found if name not in wanted]:
        raise ValueError(f"{place} has the unknown field '{unknown[0]}'")
