"""The checkpoint store's port."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Checkpoint:
    """A shard's state. A part never changes once named, so it is stored only once."""

    version: int  # of the last journal record applied; below 2**53
    head: bytes
    names: frozenset[str] = frozenset()  # every part that the head needs
    # On saving, those not stored yet may be enough.
    parts: Mapping[str, bytes] = field(default_factory=dict)


class CheckpointStore(Protocol):
    async def load(self, shard: int) -> Checkpoint | None:
        """The newest checkpoint with all its parts. None if there is none, or a part is lost."""
        ...

    async def save(self, shard: int, checkpoint: Checkpoint) -> bool:
        """Replace the shard's checkpoint atomically, and drop the parts that it no longer names.

        Return False and leave the stored one whole unless the version is newer and every named
        part is given or already stored.
        """
        ...
