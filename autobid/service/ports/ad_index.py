"""The ad index's port: find ads, and change their bid only if nobody has changed them since."""

from collections.abc import AsyncIterator, Hashable, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

import msgspec


class Ad(msgspec.Struct, gc=False):
    """One ad document, as it was last read or written."""

    campaign_id: str
    id: str
    bid_micros: int | None  # 0 if it is stopped, None if it has no bid
    version: int | None  # of the bid; None if autobid has not written it
    # The index's own. It differs after any writer's change.
    revision: tuple[int, int] = (0, 0)
    index: str = ""
    routing: str | None = None
    # Known from a write of ours rather than from a search, which can be behind.
    written: bool = False
    # Another writer changed its bid, and it awaits repair.
    overwritten: bool = False
    # The revision for which a scan has shown an older one.
    excused: tuple[int, int] | None = None

    @property
    def address(self) -> Hashable:
        """What tells one ad from another."""
        if self.index or self.routing:
            return (self.index, self.routing, self.id)
        return self.id


class Change(NamedTuple):
    ad: Ad
    bid_micros: int  # a value that `AdIndex.representable` gave
    version: int


class Fault(Enum):
    CHANGED = "changed"  # since it was read: read it again
    GONE = "gone"
    BUSY = "busy"  # may work later
    REFUSED = "refused"  # can never work


class Failure(NamedTuple):
    ad: Ad
    fault: Fault
    problem: str = ""


class AdIndex(Protocol):
    async def check(self) -> frozenset[str]:
        """Raise unless bids can be written safely. Return the indexes that the name stands for.

        When those change, ads that were read before are void.
        """
        ...

    async def find(self, campaign_ids: Sequence[str]) -> list[Ad]:
        """Every ad of these campaigns, as a search sees it."""
        ...

    def scan(self, only_new: bool = False) -> AsyncIterator[list[Ad]]:
        """Pages of every ad, or at least of every ad without a version, as a search sees it."""
        ...

    async def reread(self, ads: Sequence[Ad]) -> list[Ad]:
        """Those of the ads that still exist, as they are at this moment."""
        ...

    def representable(self, bid_micros: int) -> int:
        """The bid as the index would hold it: no higher, unless that would turn it into a stop."""
        ...

    async def write(
        self, changes: Sequence[Change], refresh: bool = False
    ) -> list[Failure]:
        """Set bid and version in each ad that is still at its revision, and touch nothing else.

        Never create an ad. Bring each `Ad` that was written up to date, and return the others'
        failures. With `refresh`, searches see the changes on return.
        """
        ...

    async def refresh(self) -> None:
        """Let searches see every write so far."""
        ...

    async def close(self) -> None: ...
