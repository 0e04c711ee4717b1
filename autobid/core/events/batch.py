"""A batch of events in columns, as the ledger reads it and the journal stores it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from autobid.core.base.arrays import Bools, Codes, Floats, Ints, Keys
from autobid.core.base.categories import codes_of
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import NEVER_US
from autobid.core.base.keys import ODD_MULTIPLIER, stable_hash


class EventType(IntEnum):
    IMPRESSION = 0
    CLICK = 1
    CONVERSION = 2
    REFUND = 3
    HEARTBEAT = 4


@dataclass
class Events(Columns):
    key: Keys = column(0, np.uint64, stored="key")
    """The event's identity: a hash of its campaign, type and id."""
    campaign: Keys = column(0, np.uint64, stored="campaign")
    time_us: Ints = column(0, stored="time_us")
    count: Ints = column(1, stored="count")
    cost_micros: Ints = column(0, stored="cost_micros")
    pctr: Floats = column(np.nan, stored="pctr")
    price_micros: Ints = column(0, stored="price_micros")
    bid_micros: Ints = column(0, stored="bid_micros")
    charged_at_us: Ints = column(NEVER_US, stored="charged_at_us")
    clicked_at_us: Ints = column(NEVER_US, stored="clicked_at_us")
    type: Codes = column(0, np.uint8, stored="type")

    @property
    def is_charge(self) -> Bools:
        """Moves money, either way."""
        is_charge: Bools = self.cost_micros != 0
        return is_charge

    @property
    def served_us(self) -> Ints:
        """When the bid was in force that led to the event."""
        served_us: Ints = np.minimum(self.time_us, self.clicked_at_us)
        return served_us

    @classmethod
    def build(cls, *, key: Keys, **given: ArrayLike) -> Self:
        """Make a batch from arrays or single values. Other columns get their defaults."""
        events = cls(key=key)
        events.grow(len(key))
        for name, values in given.items():
            getattr(events, name)[:] = values
        return events

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        """Convert the checked events table."""
        campaign = stable_hash(frame["campaign_id"])
        kind = codes_of(frame["type"], EventType)
        scope = (campaign + kind) * ODD_MULTIPLIER
        return cls(
            key=scope ^ stable_hash(frame["event_id"]),
            campaign=campaign,
            time_us=frame["time_us"].to_numpy(),
            count=frame["count"].to_numpy(),
            cost_micros=frame["cost_micros"].to_numpy(),
            pctr=frame["pctr"].to_numpy(),
            price_micros=frame["price_micros"].fill_null(0).to_numpy(),
            bid_micros=frame["bid_micros"].fill_null(0).to_numpy(),
            charged_at_us=frame["charged_at_us"].fill_null(NEVER_US).to_numpy(),
            clicked_at_us=frame["clicked_at_us"].fill_null(NEVER_US).to_numpy(),
            type=kind,
        )

    def in_time_order(self) -> Self:
        return self.take(np.argsort(self.time_us, kind="stable"))
