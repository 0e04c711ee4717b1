"""What a tick added to the books, by campaign, local day and period."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.accounts import Accounts
from autobid.core.arrays import DAY_US, Ints
from autobid.core.columns import Columns, column
from autobid.core.ledger import Charges
from autobid.core.state import State
from autobid.core.zones import to_local


@dataclass
class Entries(Columns):
    rows: Ints = column(0)
    at_us: Ints = column(0)
    delivered_micros: Ints = column(0)
    refunded_micros: Ints = column(0)


def take_entries(accounts: Accounts, charges: Charges, rows: Ints, now_us: int) -> Entries:
    """The tick's charges, what balances have adjusted since the last, and a blank for each edited budget."""
    totals, current, budget_micros = (
        accounts.ledger.totals,
        accounts.periods.current,
        accounts.budget_micros(),
    )
    amount = charges.amount_micros
    parts = [Entries(rows, charges.counts_at_us, np.maximum(amount, 0), np.maximum(-amount, 0))]

    rows = np.flatnonzero(totals.adjustment_micros != totals.posted_adjustment_micros)
    amount = totals.adjustment_micros[rows] - totals.posted_adjustment_micros[rows]
    parts.append(
        Entries(rows, np.maximum(totals.as_of_us[rows] - 1, current.start_us[rows]), amount, 0 * rows)
    )
    totals.posted_adjustment_micros[rows] += amount

    rows = np.flatnonzero(totals.previous_unposted_micros)
    at_us = np.maximum(totals.previous_as_of_us[rows] - 1, totals.previous_start_us[rows])
    parts.append(Entries(rows, at_us, totals.previous_unposted_micros[rows], 0 * rows))
    totals.previous_unposted_micros[rows] = 0

    rows = np.flatnonzero(budget_micros != totals.posted_budget_micros)
    totals.posted_budget_micros[rows] = budget_micros[rows]
    rows = rows[accounts.spent_micros(rows) != 0]
    parts.append(
        Entries(rows, np.clip(now_us, current.start_us[rows], current.end_us[rows] - 1), 0 * rows, 0 * rows)
    )
    return Entries.concat(parts)


def postings(state: State, entries: Entries) -> pl.DataFrame:
    roster, rows = state.accounts.roster, entries.rows
    day = to_local(entries.at_us, roster.zone.code[rows], roster.zone.names) // DAY_US
    period_start_us, budget_micros = _periods_of(state, rows, entries.at_us)
    frame = pl.DataFrame(
        {
            "row": rows,
            "day": pl.Series(day.astype(np.int32)).cast(pl.Date),
            "period_start_us": period_start_us,
            "budget_micros": pl.Series(budget_micros).set(pl.Series(budget_micros < 0), None),
            "delivered_micros": entries.delivered_micros,
            "refunded_micros": entries.refunded_micros,
        }
    )
    keys = ["row", "day", "period_start_us"]
    sums = (
        frame.group_by(keys)
        .agg(pl.max("budget_micros"), pl.sum("delivered_micros", "refunded_micros"))
        .sort(keys)
    )
    return roster.labels.select("campaign_id", "currency")[sums["row"]].hstack(sums.drop("row"))


def _periods_of(state: State, rows: Ints, at_us: Ints) -> tuple[Ints, Ints]:
    """The start of each entry's period, and its budget or -1 if that is no longer known."""
    accounts = state.accounts
    totals = accounts.ledger.totals
    start_us, budget_micros = accounts.periods.current.start_us[rows], accounts.budget_micros(rows)
    earlier = at_us < start_us
    previous = earlier & (at_us >= totals.previous_start_us[rows]) & (at_us < totals.previous_end_us[rows])
    start_us[previous] = totals.previous_start_us[rows[previous]]
    budget_micros[previous] = totals.previous_budget_micros[rows[previous]]
    if (older := earlier & ~previous).any():
        span, _, _ = accounts.periods.locate(rows[older], at_us[older], accounts.roster, state.policy.prorate)
        # A charge from before the campaign's start belongs to no period, so it stands under its UTC day.
        start_us[older] = np.where(
            at_us[older] < span.start_us, at_us[older] // DAY_US * DAY_US, span.start_us
        )
        budget_micros[older] = -1
    return start_us, budget_micros
