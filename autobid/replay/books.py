"""The budgets that a replay passes through, and how much of them is due so far.

The plan follows the traffic table, or is even in time without one. It is the same for every strategy.
"""

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats, Ints
from autobid.core.base.instants import LONG_AGO_US, NEVER_US
from autobid.core.base.money import MICROS
from autobid.core.campaigns.roster import CampaignStatus
from autobid.core.market.plan import Plan
from autobid.core.state import State
from autobid.replay.results import with_ratios


class Books:
    """Reads the periods from the state of one engine, which must have ticked at each `now_us` given."""

    def __init__(self, state: State) -> None:
        self._roster, self._current = (
            state.accounts.roster,
            state.accounts.periods.current,
        )
        self._plan = Plan(state.traffic, self._roster, self._current)
        size = len(self._roster)
        self._start_us = np.full(size, LONG_AGO_US)
        self._end_us = np.full(size, NEVER_US)
        self._earlier_micros = np.zeros(size)
        self._missed = np.zeros(size)
        self.budget_micros = np.zeros(size)
        """Of the latest period, without any carry-over."""
        self.due_micros = np.zeros(size)
        """The part of that budget that was due at the last tick."""

    @property
    def planned_micros(self) -> Floats:
        return self._earlier_micros + self.due_micros

    def tick(self, now_us: int) -> None:
        self._plan.move(np.flatnonzero(self._current.start_us != self._start_us))
        self.progress = self._plan.progress(now_us, now_us)
        done = np.maximum(self.progress.share_done - self._missed, 0)
        share = np.where(
            now_us >= self._end_us, 1, done / np.maximum(1 - self._missed, 1e-12)
        )
        self.due_micros = self.budget_micros * share

    def open_periods(self, now_us: int) -> Ints:
        """Count the periods that the replay now goes on into, and return their campaigns."""
        current = self._current
        listed = self._roster.terms.status != CampaignStatus.DELETED
        rows = np.flatnonzero(listed & (current.start_us != self._start_us))
        rows = rows[
            (current.start_us[rows] <= now_us) & (now_us < current.end_us[rows])
        ]
        self._start_us[rows], self._end_us[rows] = (
            current.start_us[rows],
            current.end_us[rows],
        )
        self._earlier_micros[rows] += self.budget_micros[rows]
        self.budget_micros[rows] = current.budget_micros[rows]
        # A period that is joined late has its whole budget to spend in what remains.
        self._missed[rows] = self.progress.share_done[rows]
        return rows

    def summary(self, strategy: str, amounts: dict[str, Floats]) -> pl.DataFrame:
        """`amounts` starts with spend, clicks and expected_clicks, and has money in currency units."""
        summary = pl.DataFrame(
            {
                "campaign_id": self._roster.labels["campaign_id"],
                "budget": (self._earlier_micros + self.budget_micros) / MICROS,
                **amounts,
                "planned": self.planned_micros / MICROS,
            },
            nan_to_null=True,
        )
        return with_ratios(summary).with_columns(
            self._roster.labels["currency"], strategy=pl.lit(strategy)
        )
