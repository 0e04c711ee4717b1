"""Charges between two ticks. They are not booked yet, but can already stop a budget."""

import numpy as np

from autobid.core.base.arrays import Codes, Ints
from autobid.core.base.instants import DAY_US
from autobid.core.base.reasons import Reason
from autobid.core.budgets.budgets import Budgets
from autobid.core.budgets.charges import (
    Charges,
    add_micros,
    amounts_between,
    attribute,
    carried_micros,
)
from autobid.core.policy import Policy

# How far past a rollover charges count. A later one may belong to the period after next.
_REACH_US = DAY_US


class UnbookedSpend:
    """Derived from the inbox, and void after a tick or an edit."""

    def __init__(self, budgets: Budgets) -> None:
        self._budgets = budgets
        self.period_micros = np.zeros(len(budgets), np.int64)
        self._today_micros = np.zeros(len(budgets), np.int64)
        self._tomorrow_micros = np.zeros(len(budgets), np.int64)
        self._next_period_micros = np.zeros(len(budgets), np.int64)

    def add(self, charges: Charges, rows: Ints) -> None:
        current = self._budgets.current
        as_of_us = self._budgets.ledger.spend.as_of_us
        counted = attribute(charges, rows, current, as_of_us)
        unstated_micros = counted.period_micros - counted.stated_micros
        add_micros(self.period_micros, rows, unstated_micros)
        add_micros(self._today_micros, rows, counted.today_micros)
        _add_after(self._tomorrow_micros, charges, rows, current.day_end_us[rows])
        _add_after(self._next_period_micros, charges, rows, current.rolls_us[rows])

    def stops(self, rows: Ints, tick_us: int, policy: Policy) -> Codes:
        """As `Budgets.stops`, with these charges."""
        stops = self._budgets.stops(
            rows, tick_us, self.period_micros[rows], self._today_micros[rows]
        )
        return np.where(stops == 0, self._stops_after_rollover(rows, policy), stops)

    def _stops_after_rollover(self, rows: Ints, policy: Policy) -> Codes:
        """A day or period can begin between two ticks, and be spent before the second."""
        cap_micros = self._budgets.terms.daily_cap_micros[rows]
        stops = np.zeros(len(rows), np.uint8)
        stops[self._tomorrow_micros[rows] >= cap_micros] = Reason.DAILY_CAP_REACHED
        at = np.flatnonzero(self._next_period_micros[rows])
        if at.size:
            budget_micros = self._next_budget_micros(rows[at], policy)
            spent_out = self._next_period_micros[rows[at]] >= budget_micros
            stops[at[spent_out]] = Reason.BUDGET_SPENT
        return stops

    def _next_budget_micros(self, rows: Ints, policy: Policy) -> Ints:
        budgets = self._budgets
        following = budgets.locate(rows, budgets.current.rolls_us[rows], policy)
        spent_micros = budgets.spent_micros(rows) + self.period_micros[rows]
        unspent_micros = carried_micros(budgets.budget_micros(rows), spent_micros)
        return following.budget_micros + unspent_micros * following.carry_over


def _add_after(totals: Ints, charges: Charges, rows: Ints, start_us: Ints) -> None:
    add_micros(totals, rows, amounts_between(charges, start_us, start_us + _REACH_US))
