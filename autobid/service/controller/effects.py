"""What applying one journal record caused."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from autobid.service.formats.messages import DeadLetter
from autobid.service.formats.reports import ActiveAlert, Report, TickStatus


@dataclass(frozen=True)
class Effects:
    bids: pl.DataFrame | None = None
    """In the fields of `Bid`."""
    reports: Iterable[Report] = ()
    """Packed only when read, so that bids need not wait for them."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    warnings: list[ActiveAlert] = field(default_factory=list)
    status: TickStatus | None = None
    """If the record was a tick."""

    @property
    def has_only_stops(self) -> bool:
        return self.bids is not None and not self.bids["bid_micros"].max()

    @property
    def has_messages(self) -> bool:
        return self.bids is not None or bool(self.reports or self.dead_letters)

    def without_old_bids(self) -> Self:
        """For catching up. A return to shadow is kept, because no later message repeats it."""
        if self.bids is None:
            return self
        return replace(self, bids=self.bids.filter(~pl.col("live")))
