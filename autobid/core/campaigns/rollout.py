"""Which campaigns are live."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools
from autobid.core.campaigns.roster import Roster


@dataclass(frozen=True)
class Rollout:
    """The campaigns that are live. The rest are in shadow: decided and recorded, but not published."""

    everyone: bool = True
    markets: tuple[str, ...] = ()
    campaigns: tuple[str, ...] = ()
    percent: float = 0.0

    def selects(self, roster: Roster) -> Bools:
        if self.everyone:
            return np.ones(len(roster), np.bool_)
        named = pl.col("market").is_in(self.markets) | pl.col("campaign_id").is_in(
            self.campaigns
        )
        # The key's high half, because its remainder picks the shard. Raising the percentage only adds.
        sampled: Bools = (
            roster.terms.key >> np.uint64(32)
        ) < self.percent / 100 * 2**32
        listed: Bools = roster.labels.select(named).to_series().to_numpy()
        return listed | sampled
