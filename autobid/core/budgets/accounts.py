"""Campaigns, periods and ledger kept in step: what may still be spent, and what must not serve."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Codes, Ints
from autobid.core.base.instants import DAY_US, LONG_AGO_US
from autobid.core.base.reasons import Reason
from autobid.core.budgets.calendar import Span
from autobid.core.budgets.ledger import Ledger, balance_applies
from autobid.core.budgets.periods import Periods
from autobid.core.campaigns.roster import CampaignStatus, Roster
from autobid.core.policy import Policy


@dataclass
class Accounts:
    roster: Roster = field(default_factory=Roster)
    periods: Periods = field(default_factory=Periods)
    ledger: Ledger = field(default_factory=Ledger)

    def spent_micros(self, rows: Ints | slice = slice(None)) -> Ints:
        return self.ledger.spent_micros(rows)

    def budget_micros(self, rows: Ints | slice = slice(None)) -> Ints:
        return self.ledger.budget_micros(self.periods.current, rows)

    def headroom_micros(self) -> Ints:
        """What each campaign may still spend today."""
        today = self.roster.terms.daily_cap_micros - self.ledger.totals.today_micros
        left: Ints = np.minimum(self.budget_micros() - self.spent_micros(), today)
        return left.clip(0)

    def exhaust(self, rows: Ints) -> None:
        """Treat what is left of the budget or the day's cap, whichever is less, as spent."""
        current = self.periods.current
        by_cap = self.headroom_micros()[rows] < self.budget_micros(
            rows
        ) - self.spent_micros(rows)
        current.closed_until_us[rows] = np.where(
            by_cap, current.day_end_us[rows], current.end_us[rows]
        )

    def advance(self, last_us: int | None, now_us: int, policy: Policy) -> Ints:
        """Roll over what has ended since the last tick. Returns the rows that have a new period."""
        current = self.periods.current
        rows = np.flatnonzero(current.rolls_us <= now_us)
        if rows.size:
            self.place(rows, last_us, now_us, policy)
        new_day = np.flatnonzero(current.day_end_us <= now_us)
        if new_day.size:
            self.periods.place_days(new_day, now_us, self.roster)
            self.ledger.totals.today_micros[new_day] = 0
        self.ledger.forget(
            now_us - policy.remember_days * DAY_US, self.roster.index, current
        )
        return rows

    def place(
        self, rows: Ints, last_us: int | None, now_us: int, policy: Policy
    ) -> None:
        """Put campaigns in their periods as of `now_us`. Charges are booked through `last_us`."""
        current, ledger = self.periods.current, self.ledger
        old, old_day_us = (
            Span(current.start_us[rows], current.end_us[rows]),
            current.day_start_us[rows],
        )
        old_budget_micros = self.budget_micros(rows)
        self.periods.place(rows, now_us, self.roster, policy.prorate)
        self.periods.place_days(rows, now_us, self.roster)
        current.closed_until_us[rows] = LONG_AGO_US
        start_us, day_us = current.start_us[rows], current.day_start_us[rows]

        known = old.start_us > LONG_AGO_US
        succeeded = known & (start_us >= old.end_us)
        ledger.close(
            rows[succeeded],
            Span(old.start_us[succeeded], old.end_us[succeeded]),
            old_budget_micros[succeeded],
        )
        ledger.totals.today_micros[rows[day_us != old_day_us]] = 0
        remembered = start_us >= now_us - policy.remember_days * DAY_US
        ledger.totals.forgotten_micros[rows[remembered & (start_us > old.start_us)]] = 0
        booked_us = LONG_AGO_US if last_us is None else last_us
        moved = (start_us != old.start_us) & ~(succeeded & (start_us > booked_us))
        shifted = known & moved
        moved |= (day_us != old_day_us) & (day_us <= booked_us)
        stated = np.isin(self.roster.terms.key[rows], ledger.balances["key"].to_numpy())
        recounted = (known & moved) | (stated & (start_us != old.start_us))
        if recounted.any():
            ledger.recount(rows[recounted], self.roster.terms.key, current)
        ledger.note_move(rows[shifted], old.start_us[shifted], start_us[shifted])

    def set_balances(self, balances: pl.DataFrame) -> pl.DataFrame:
        """Take the billing system's figures. Returns those that come too late, with a `problem`."""
        news = self.ledger.set_balances(balances)
        rows = self.roster.index.rows(news["key"].to_numpy())
        placed = rows >= 0
        placed[placed] = self.periods.current.start_us[rows[placed]] > LONG_AGO_US
        news, rows = news.filter(placed), rows[placed]
        start_us = self.periods.current.start_us[rows]
        in_time = balance_applies(
            news["as_of_us"].to_numpy(), news["spent_micros"].to_numpy(), start_us
        )
        if in_time.any():
            self.ledger.recount(
                rows[in_time], self.roster.terms.key, self.periods.current
            )
        problem = "as_of lies before the current period. A closed period is corrected with refund events."
        return news.filter(~in_time).select("campaign_id", problem=pl.lit(problem))

    def stops(
        self,
        rows: Ints | slice,
        now_us: int,
        unbooked_micros: Ints | int = 0,
        unbooked_today_micros: Ints | int = 0,
    ) -> Codes:
        """Why each campaign must not serve, or `Reason.TRACKING` if it may."""
        terms = self.roster.terms
        today_micros = self.ledger.totals.today_micros[rows] + unbooked_today_micros
        status = terms.status[rows]
        reason = np.zeros(len(status), np.uint8)
        spent_out = self.spent_micros(rows) + unbooked_micros >= self.budget_micros(
            rows
        )
        causes: dict[Reason, Bools] = {
            Reason.DAILY_CAP_REACHED: today_micros >= terms.daily_cap_micros[rows],
            Reason.BUDGET_SPENT: spent_out
            | (now_us < self.periods.current.closed_until_us[rows]),
            Reason.NOT_STARTED: now_us < terms.start_us[rows],
            Reason.ENDED: now_us >= terms.end_us[rows],
            Reason.PAUSED: status == CampaignStatus.PAUSED,
            Reason.DELETED: status == CampaignStatus.DELETED,
        }
        for cause, applies in causes.items():
            reason[applies] = cause
        return reason
