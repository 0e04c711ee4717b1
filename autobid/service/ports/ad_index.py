"""The port to the ad index: find ads, and change their bid only if nobody has changed them since."""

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
    revision: tuple[int, int] = (
        0,
        0,
    )  # the index's own; it differs after any writer's change
    index: str = ""
    routing: str | None = None
    written: bool = False  # known from a write of ours rather than from a search, which can be behind
    overwritten: bool = False  # another writer changed its bid, and it awaits repair
    excused: tuple[int, int] | None = (
        None  # the revision for which a scan has shown an older one
    )

    @property
    def address(self) -> Hashable:
        """What tells one ad from another."""
        return (
            (self.index, self.routing, self.id)
            if self.index or self.routing
            else self.id
        )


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
    """Like the other ports, it raises `Unavailable` for passing faults and `InputError` for lasting ones."""

    async def check(self) -> frozenset[str]:
        """Raise unless bids can be written safely. Return the concrete indexes that the name stands for.

        When those change, ads that were read before are void.
        """
        ...

    async def find(self, campaign_ids: Sequence[str]) -> list[Ad]:
        """Every ad of these campaigns, as a search sees it."""
        ...

    def scan(self, only_new: bool = False) -> AsyncIterator[list[Ad]]:
        """Every ad, or at least every ad without a version, as a search sees it, a page at a time."""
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

        Never create an ad. Bring each `Ad` that was written up to date, and return the others' failures.
        With `refresh`, searches see the changes on return.
        """
        ...

    async def refresh(self) -> None:
        """Let searches see every write so far."""
        ...

    async def close(self) -> None: ...
