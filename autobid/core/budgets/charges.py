"""Charges, and the rules for adding them up."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Ints, Keys
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import DAY_US
from autobid.core.base.keys import KeyIndex
from autobid.core.base.money import UNLIMITED_MICROS
from autobid.core.budgets.periods import CurrentPeriods
from autobid.core.events.batch import Events, EventType

_ALERT_US = DAY_US  # and for as long as its period runs


@dataclass
class Charges(Columns):
    budget: Keys = column(0, np.uint64, stored="budget")
    time_us: Ints = column(0, stored="time_us")
    counts_at_us: Ints = column(0, stored="counts_at_us")
    """The instant that picks the period: for a refund, when the charge was made."""
    amount_micros: Ints = column(0, stored="amount_micros")
    """Negative for a refund."""

    def is_among(self, budgets: KeyIndex, from_us: Ints) -> Bools:
        """Which belong to these budgets, and count from each one's time on."""
        among = budgets.may_hold(self.budget)
        at = np.flatnonzero(among)
        rows = budgets.rows(self.budget[at])
        among[at] = (rows >= 0) & (self.counts_at_us[at] >= from_us[rows])
        return among

    def as_charges(self) -> "Charges":
        return Charges(self.budget, self.time_us, self.counts_at_us, self.amount_micros)


@dataclass
class OpenCharges(Charges):
    """Charges whose amount a later event can still change."""

    key: Keys = column(0, np.uint64, stored="key")
    booked_us: Ints = column(0, stored="booked_us")

    def lately(self, index: KeyIndex, current: CurrentPeriods, now_us: int) -> Ints:
        """The budgets of those that are worth an alert."""
        rows = index.rows(self.budget)
        is_current = self.counts_at_us >= current.start_us[rows]
        return rows[is_current | (self.booked_us > now_us - _ALERT_US)]


def charges_of(events: Events, at: Ints, budgets: Keys) -> Charges:
    """What the events at these positions take from their `budgets`."""
    time_us = events.time_us[at]
    cost_micros = events.cost_micros[at]
    refund = events.type[at] == EventType.REFUND
    charged_at_us = np.minimum(events.charged_at_us[at], time_us)
    return Charges(
        budget=budgets,
        time_us=time_us,
        counts_at_us=np.where(refund, charged_at_us, time_us),
        amount_micros=np.where(refund, -cost_micros, cost_micros),
    )


@dataclass(frozen=True)
class Attribution:
    """How much of each charge counts where."""

    period_micros: Ints
    stated_micros: Ints
    """The part of that for which a balance stands already."""
    today_micros: Ints


def attribute(
    charges: Charges, rows: Ints, current: CurrentPeriods, as_of_us: Ints
) -> Attribution:
    """Place charges in the current period and day. `as_of_us` is each budget's balance's."""
    period_micros = amounts_between(
        charges, current.start_us[rows], current.rolls_us[rows]
    )
    today_micros = amounts_between(
        charges, current.day_start_us[rows], current.day_end_us[rows]
    )
    is_stated = charges.time_us <= as_of_us[rows]
    return Attribution(period_micros, period_micros * is_stated, today_micros)


def amounts_between(charges: Charges, start_us: Ints, end_us: Ints) -> Ints:
    """Each charge's amount if it counts from its start up to its end, else 0."""
    at_us = charges.counts_at_us
    inside = (at_us >= start_us) & (at_us < end_us)
    amount_micros: Ints = charges.amount_micros * inside
    return amount_micros


def add_micros(totals: Ints, rows: Ints, amounts: Ints) -> None:
    """Add in place. A total that wrapped round would be negative, and serving would resume."""
    most_added = np.abs(amounts).sum(dtype=np.float64)
    if not most_added:
        return
    if most_added + np.abs(totals[rows]).max() < UNLIMITED_MICROS:
        np.add.at(totals, rows, amounts)
        return
    exact = totals.astype(object)
    np.add.at(exact, rows, amounts.astype(object))
    totals[:] = exact.clip(-UNLIMITED_MICROS, UNLIMITED_MICROS)


def carried_micros(budget_micros: Ints, spent_micros: Ints) -> Ints:
    """What a period leaves to one that takes a carry-over. Overspend is not carried."""
    unspent_micros: Ints = np.maximum(budget_micros - spent_micros, 0)
    return unspent_micros
