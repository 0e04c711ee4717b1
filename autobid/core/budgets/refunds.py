"""Refunds, kept apart from charges: what each undoes, and where, can change as charges come."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Ints, Keys
from autobid.core.base.columns import column
from autobid.core.base.instants import NEVER_US
from autobid.core.budgets.charges import OpenCharges
from autobid.core.events.batch import Events

ChargeTimes = Callable[[Keys, Keys], Ints]
"""From refunds' keys and campaigns, the times of the charges with their ids, or `NEVER_US`."""


@dataclass
class Refunds(OpenCharges):
    """`amount_micros` is what counts of each, as a negative amount."""

    campaign: Keys = column(0, np.uint64, stored="campaign")
    asked_micros: Ints = column(0, stored="asked_micros")
    is_dated: Bools = column(False, stored="is_dated")
    """The time of its charge is known. Until then it counts at its own."""

    @property
    def is_unmatched(self) -> Bools:
        is_unmatched: Bools = self.asked_micros + self.amount_micros > 0
        return is_unmatched

    def dated(self, charge_times: ChargeTimes) -> "Refunds":
        """A copy, in which those whose charge has come count at its time."""
        copy = self.take(np.arange(len(self)))
        at = np.flatnonzero(~self.is_dated)
        charged_at_us = charge_times(self.key[at], self.campaign[at])
        copy.counts_at_us[at] = np.minimum(charged_at_us, self.time_us[at])
        copy.is_dated[at] = charged_at_us != NEVER_US
        return copy


def refunds_of(events: Events, budgets: Keys, now_us: int) -> Refunds:
    return Refunds(
        budget=budgets,
        time_us=events.time_us,
        counts_at_us=np.minimum(events.charged_at_us, events.time_us),
        amount_micros=-events.cost_micros,
        key=events.key,
        booked_us=np.full(len(events), now_us),
        campaign=events.campaign,
        asked_micros=events.cost_micros,
        is_dated=events.charged_at_us != NEVER_US,
    )
