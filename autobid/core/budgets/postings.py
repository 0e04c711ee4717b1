"""What a tick added to the books, by campaign, local day and period."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import DAY_US, LONG_AGO_US
from autobid.core.base.zones import to_local
from autobid.core.budgets.accounts import Accounts
from autobid.core.budgets.ledger import Charges
from autobid.core.state import State


@dataclass
class Entries(Columns):
    rows: Ints = column(0, stored="rows")
    at_us: Ints = column(0, stored="at_us")
    delivered_micros: Ints = column(0, stored="delivered_micros")
    refunded_micros: Ints = column(0, stored="refunded_micros")
    moved_from_us: Ints = column(LONG_AGO_US, stored="moved_from_us")


def take_entries(
    accounts: Accounts, charges: Charges, rows: Ints, now_us: int
) -> Entries:
    """The tick's charges, what balances have adjusted, and a blank for each edited budget or start."""
    totals, current, budget_micros = (
        accounts.ledger.totals,
        accounts.periods.current,
        accounts.budget_micros(),
    )
    amount = charges.amount_micros
    parts = [
        Entries(
            rows, charges.counts_at_us, np.maximum(amount, 0), np.maximum(-amount, 0)
        )
    ]

    rows = np.flatnonzero(
        (totals.adjustment_micros != totals.posted_adjustment_micros)
        | (totals.as_of_us != totals.posted_as_of_us)
    )
    totals.posted_as_of_us[rows] = totals.as_of_us[rows]
    amount = totals.adjustment_micros[rows] - totals.posted_adjustment_micros[rows]
    parts.append(
        Entries(
            rows,
            np.maximum(totals.as_of_us[rows] - 1, current.start_us[rows]),
            amount,
            0 * rows,
        )
    )
    totals.posted_adjustment_micros[rows] += amount

    rows = np.flatnonzero(totals.previous_unposted_micros != 0)
    at_us = np.maximum(
        totals.previous_as_of_us[rows] - 1, totals.previous_start_us[rows]
    )
    parts.append(Entries(rows, at_us, totals.previous_unposted_micros[rows], 0 * rows))
    totals.previous_unposted_micros[rows] = 0

    rows = np.flatnonzero(budget_micros != totals.posted_budget_micros)
    totals.posted_budget_micros[rows] = budget_micros[rows]
    rows = rows[accounts.spent_micros(rows) != 0]
    parts.append(
        Entries(
            rows,
            np.clip(now_us, current.start_us[rows], current.end_us[rows] - 1),
            0 * rows,
            0 * rows,
        )
    )

    rows = np.flatnonzero(totals.moved_from_us > LONG_AGO_US)
    parts.append(
        Entries(
            rows,
            totals.moved_to_us[rows],
            0 * rows,
            0 * rows,
            totals.moved_from_us[rows],
        )
    )
    totals.moved_from_us[rows] = LONG_AGO_US
    for part in parts:
        part.grow(len(part))
    return Entries.concat(parts)


def postings(state: State, entries: Entries) -> pl.DataFrame:
    """Amounts to add, with what lets the books notice that they hold them already, or under another period.

    `spent_micros` is the period's net spend up to and with the row, if the engine still counts it, and
    `stated` says that it is the whole and rests on a balance. `since_us` is the time of the earliest entry.
    `moved_from_us` is where the period began before an edit, on the row of its new first day.
    """
    roster, rows = state.accounts.roster, entries.rows
    day = to_local(entries.at_us, roster.zone.code[rows], roster.zone.names) // DAY_US
    period_start_us, budget_micros = _periods_of(state, rows, entries.at_us)
    spent_micros, counted, stated = _spend_of(state.accounts, rows, period_start_us)
    frame = pl.DataFrame(
        {
            "row": rows,
            "day": pl.Series(day.astype(np.int32)).cast(pl.Date),
            "period_start_us": period_start_us,
            "budget_micros": pl.Series(budget_micros).set(
                pl.Series(budget_micros < 0), None
            ),
            "delivered_micros": entries.delivered_micros,
            "refunded_micros": entries.refunded_micros,
            "spent_micros": pl.Series(spent_micros).set(pl.Series(~counted), None),
            "stated": stated,
            "since_us": entries.at_us,
            "moved_from_us": pl.Series(entries.moved_from_us).replace(
                LONG_AGO_US, None
            ),
        }
    )
    keys = ["row", "day", "period_start_us"]
    net, period = (
        pl.col("delivered_micros") - pl.col("refunded_micros"),
        ["row", "period_start_us"],
    )
    sums = (
        frame.group_by(keys)
        .agg(
            pl.max("budget_micros"),
            pl.sum("delivered_micros", "refunded_micros"),
            pl.first("spent_micros", "stated"),
            pl.min("since_us", "moved_from_us"),
        )
        .sort("row", "period_start_us", "day")
        .with_columns(run=pl.struct(period).rle_id(), total=net.cum_sum())
        .with_columns(last=pl.col("run").ne_missing(pl.col("run").shift(-1)))
        .with_columns(
            pl.col("spent_micros")
            + pl.col("total")
            - pl.when("last").then("total").backward_fill(),
            pl.col("stated") & pl.col("last"),
        )
        .drop("run", "total", "last")
    )
    return roster.labels.select("campaign_id", "currency")[sums["row"]].hstack(
        sums.drop("row")
    )


def _spend_of(
    accounts: Accounts, rows: Ints, start_us: Ints
) -> tuple[Ints, Bools, Bools]:
    """Each period's net spend, whether that is known, and whether a balance vouches for it."""
    totals, current_us = accounts.ledger.totals, accounts.periods.current.start_us[rows]
    current = start_us == current_us
    stated = (
        np.where(current, totals.as_of_us[rows], totals.previous_as_of_us[rows])
        > LONG_AGO_US
    )
    previous = (start_us == totals.previous_start_us[rows]) & (
        totals.previous_end_us[rows] == current_us
    )
    # Once a period has moved, what it took over from the one before is in both totals.
    previous &= totals.moved_to_us[rows] != current_us
    spent_micros = np.where(
        current, accounts.spent_micros(rows), totals.previous_spent_micros[rows]
    )
    return spent_micros, current | previous, stated & (current | previous)


def _periods_of(state: State, rows: Ints, at_us: Ints) -> tuple[Ints, Ints]:
    """The start of each entry's period, and its budget or -1 if that is no longer known."""
    accounts = state.accounts
    totals = accounts.ledger.totals
    start_us, budget_micros = (
        accounts.periods.current.start_us[rows],
        accounts.budget_micros(rows),
    )
    earlier = at_us < start_us
    previous = (
        earlier
        & (at_us >= totals.previous_start_us[rows])
        & (at_us < totals.previous_end_us[rows])
    )
    start_us[previous] = totals.previous_start_us[rows[previous]]
    budget_micros[previous] = totals.previous_budget_micros[rows[previous]]
    if (older := earlier & ~previous).any():
        span, _, _ = accounts.periods.locate(
            rows[older], at_us[older], accounts.roster, state.policy.prorate
        )
        # A charge from before the campaign's start belongs to no period, so it stands under its UTC day.
        start_us[older] = np.where(
            at_us[older] < span.start_us, at_us[older] // DAY_US * DAY_US, span.start_us
        )
        budget_micros[older] = -1
    return start_us, budget_micros
