"""Spend that has happened, or may have, but that no reading has shown."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Reals
from autobid.core.base.columns import Columns, estimate
from autobid.core.base.resharding import highest, per_campaign
from autobid.core.base.stored import stored
from autobid.core.strategy import View

_HALF_LIFE_HOURS = 2.0  # after a stall, what has not arrived probably never happened
# The longer a stall, the less the guess is worth, and too low a guess costs money. So it grows
# to this multiple over this time.
_MOST_CAUTION = 2.0
_CAUTION_HOURS = 24


@dataclass
class HiddenAmounts(Columns):
    awaited_micros: Reals = estimate(0.0, stored="awaited_micros")
    """Predicted spend that no reading has answered yet."""
    stalled_micros: Reals = estimate(0.0, stored="stalled_micros")
    """Spend that a stall probably hides."""


@dataclass
class HiddenSpend:
    amounts: HiddenAmounts = stored(
        "amounts", factory=HiddenAmounts, reshard=per_campaign
    )
    blind_hours: float = stored("blind_hours", 0.0, reshard=highest)

    def cautious_micros(self) -> Reals:
        """What to take off the budget left."""
        caution = min(1 + self.blind_hours / _CAUTION_HOURS, _MOST_CAUTION)
        return self.amounts.stalled_micros * caution

    def track(self, view: View, predicted_micros: Reals, bias: Reals) -> None:
        hidden_micros = self.amounts.stalled_micros
        if view.feed.hides_spend:
            self.blind_hours += view.hours
            hidden_micros = hidden_micros + predicted_micros * bias
        else:
            self.blind_hours = 0.0
            if not hidden_micros.any():
                return
            keep = 0.5 ** (view.hours / _HALF_LIFE_HOURS)
            hidden_micros = np.floor(hidden_micros * keep)
        left_micros = hidden_micros - view.backlog_micros - view.seen.billed_micros
        self.amounts.stalled_micros = np.maximum(left_micros, 0.0) * ~view.new_period
