"""A tick's entries as the history takes them: summed by campaign, local day and period."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.instants import DAY_US, LONG_AGO_US
from autobid.core.budgets.budgets import Budgets
from autobid.core.budgets.calendar import day_number
from autobid.core.budgets.entries import Entries
from autobid.core.campaigns.roster import Roster
from autobid.core.policy import Policy

_UNKNOWN_BUDGET = -1


@dataclass(frozen=True)
class _PeriodTotals:
    spent_micros: Ints
    is_counted: Bools
    """The ledger still has a total for the period."""
    is_stated: Bools


def postings(
    entries: Entries, budgets: Budgets, roster: Roster, policy: Policy
) -> pl.DataFrame:
    """Amounts to add, with what lets the history notice that it holds them already.

    `spent_micros` is the period's net spend up to and with the row, if the ledger still counts it.
    `stated` says that this is the whole, and rests on a balance. `since_us` is the time of the
    earliest entry. `moved_from_us` is where the period began before an edit, on the row of its new
    first day.
    """
    days = _by_day(_placed(entries, budgets, policy))
    owners = roster.index.rows(budgets.terms.key[days["row"].to_numpy()])
    labels = roster.labels.select("campaign_id", "currency")[owners]
    return labels.hstack(days.drop("row"))


def _placed(entries: Entries, budgets: Budgets, policy: Policy) -> pl.DataFrame:
    rows = entries.rows
    day = day_number(entries.at_us, budgets.listed.zones.take(rows))
    start_us, budget_micros = _periods_of(budgets, rows, entries.at_us, policy)
    totals = _totals_of(budgets, rows, start_us)
    is_uncounted = pl.Series(~totals.is_counted)
    columns = {
        "row": rows,
        "day": pl.Series(day.astype(np.int32)).cast(pl.Date),
        "period_start_us": start_us,
        "budget_micros": pl.Series(budget_micros).replace(_UNKNOWN_BUDGET, None),
        "delivered_micros": entries.delivered_micros,
        "refunded_micros": entries.refunded_micros,
        "spent_micros": pl.Series(totals.spent_micros).set(is_uncounted, None),
        "stated": totals.is_stated,
        "since_us": entries.at_us,
        "moved_from_us": pl.Series(entries.moved_from_us).replace(LONG_AGO_US, None),
    }
    return pl.DataFrame(columns)


def _by_day(placed: pl.DataFrame) -> pl.DataFrame:
    days = placed.group_by("row", "day", "period_start_us").agg(
        pl.max("budget_micros"),
        pl.sum("delivered_micros", "refunded_micros"),
        pl.first("spent_micros", "stated"),
        pl.min("since_us", "moved_from_us"),
    )
    days = days.sort("row", "period_start_us", "day")
    # Each row has its period's whole spend so far. The later days' part comes off.
    period = pl.struct("row", "period_start_us").rle_id()
    net = pl.col("delivered_micros") - pl.col("refunded_micros")
    days = days.with_columns(period=period, running=net.cum_sum())
    is_last = pl.col("period").ne_missing(pl.col("period").shift(-1))
    at_period_end = pl.when(is_last).then("running").backward_fill()
    days = days.with_columns(
        pl.col("spent_micros") + pl.col("running") - at_period_end,
        pl.col("stated") & is_last,
    )
    return days.drop("period", "running")


def _periods_of(
    budgets: Budgets, rows: Ints, at_us: Ints, policy: Policy
) -> tuple[Ints, Ints]:
    """The start of each entry's period, and its budget if that is still known."""
    previous = budgets.ledger.previous.take(rows)
    start_us = budgets.current.start_us[rows]
    budget_micros = budgets.budget_micros(rows)
    earlier = at_us < start_us
    in_previous = earlier & (at_us >= previous.start_us) & (at_us < previous.end_us)
    start_us[in_previous] = previous.start_us[in_previous]
    budget_micros[in_previous] = previous.budget_micros[in_previous]
    older = np.flatnonzero(earlier & ~in_previous)
    if older.size:
        own_start_us = budgets.locate(rows[older], at_us[older], policy).span.start_us
        # A charge from before the start belongs to no period, so it stands under its UTC day.
        utc_day_us = at_us[older] // DAY_US * DAY_US
        before_start = at_us[older] < own_start_us
        start_us[older] = np.where(before_start, utc_day_us, own_start_us)
        budget_micros[older] = _UNKNOWN_BUDGET
    return start_us, budget_micros


def _totals_of(budgets: Budgets, rows: Ints, start_us: Ints) -> _PeriodTotals:
    previous = budgets.ledger.previous.take(rows)
    current_us = budgets.current.start_us[rows]
    is_current = start_us == current_us
    is_previous = (start_us == previous.start_us) & (previous.end_us == current_us)
    # Once a period has moved, what it took over from the one before is in both totals.
    is_previous &= budgets.posted.moved_to_us[rows] != current_us
    is_counted = is_current | is_previous
    current_as_of_us = budgets.ledger.spend.as_of_us[rows]
    as_of_us = np.where(is_current, current_as_of_us, previous.as_of_us)
    return _PeriodTotals(
        np.where(is_current, budgets.ledger.spent_micros(rows), previous.spent_micros),
        is_counted,
        is_counted & (as_of_us > LONG_AGO_US),
    )
