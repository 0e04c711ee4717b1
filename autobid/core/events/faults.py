"""What was lately wrong with the events that came, for alerts."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Ints, Keys
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import HOUR_US, NEVER_US
from autobid.core.base.resharding import by_key, highest
from autobid.core.base.stored import stored

_ALERT_US = HOUR_US  # long enough for someone to see it


@dataclass
class Suspects(Columns):
    """The campaigns that have lately had such an event."""

    campaign: Keys = column(0, np.uint64, stored="campaign")
    until_us: Ints = column(NEVER_US, stored="until_us")
    """The next tick sets it."""

    def note(self, campaigns: Keys) -> None:
        if campaigns.size:
            noted = np.unique(campaigns)
            self._keep(np.flatnonzero(~np.isin(self.campaign, noted)))
            self.campaign = np.append(self.campaign, noted)
            self.grow(len(self.campaign))

    def advance(self, now_us: int) -> None:
        self.until_us = np.minimum(self.until_us, now_us + _ALERT_US)
        self._keep(np.flatnonzero(self.until_us > now_us))

    def _keep(self, rows: Ints) -> None:
        self.campaign = self.campaign[rows]
        self.until_us = self.until_us[rows]


@dataclass
class FeedFaults:
    contradicted: Suspects = stored(
        "contradicted", factory=Suspects, reshard=by_key("campaign")
    )
    """By an event in another currency, or a repeat with another cost."""
    ahead: Suspects = stored("ahead", factory=Suspects, reshard=by_key("campaign"))
    skew_us: int = stored("skew_us", 0, reshard=highest)
    """How far ahead those were dated, at most."""

    def note_skew(self, campaigns: Keys, skew_us: int) -> None:
        self.ahead.note(campaigns)
        self.skew_us = max(self.skew_us, skew_us)

    def advance(self, now_us: int) -> None:
        self.contradicted.advance(now_us)
        self.ahead.advance(now_us)
        if not len(self.ahead):
            self.skew_us = 0
