"""The books: what each campaign delivered on each day, and how much of that may be billed.

Each tick's *postings* (`Engine.postings`) say what to add. The books hold two tables:

    days      a campaign's delivered and refunded amounts, by local day and budget period
    periods   each period's net spend, which is delivered less refunded, and its ceiling

The rules:

1. A period bills its net spend, up to its *ceiling*. With no budget it bills nothing.
2. The ceiling is the period's latest budget. But a cut does not undo what was billable already,
   so the ceiling never falls below that.
3. A day bills what it adds to its period's bill, with the days taken in order. So the day that
   crosses the ceiling bills only a part, and a day of refunds can bill less than nothing. This is
   worked out on reading, because a late charge or a raised budget changes days that are past.
4. When an edit moves a period's start, the spend that now counts in the period moves with it:
   see `billing_moves`.
5. A shard that has lost its state posts some spend again, which is booked only once: see
   `billing_recovery`.

Each function takes frames and returns frames. The history only loads and stores them.
"""

from collections.abc import Iterator

import polars as pl

PERIOD = ["campaign_id", "period_start_us"]
AMOUNTS = ["delivered_micros", "refunded_micros"]
NET = pl.col("delivered_micros") - pl.col("refunded_micros")
IS_POSTING = pl.col("day").is_not_null()

DAYS = pl.Schema(
    {
        "campaign_id": pl.String,
        "period_start_us": pl.Int64,
        "day": pl.Date,
        "currency": pl.String,
        "delivered_micros": pl.Int64,
        "refunded_micros": pl.Int64,
    }
)
PERIODS = pl.Schema(
    {
        "campaign_id": pl.String,
        "period_start_us": pl.Int64,
        "net_micros": pl.Int64,
        "ceiling_micros": pl.Int64,  # null while no budget is known
        "time_us": pl.Int64,  # of the tick that last made an entry
    }
)
# An *entry* is a posting, or a decision, which has no day or amount and only gives the budget.
ENTRIES = pl.Schema(
    {
        "campaign_id": pl.String,
        "period_start_us": pl.Int64,
        "day": pl.Date,
        "currency": pl.String,
        "delivered_micros": pl.Int64,
        "refunded_micros": pl.Int64,
        "budget_micros": pl.Int64,  # null if the engine no longer knows it
        "spent_micros": pl.Int64,  # the period's net spend with this entry, if the engine knows it
        "stated": pl.Boolean,  # that spend rests on an imported balance
        "since_us": pl.Int64,  # when the earliest of the entry's charges happened
        "moved_from_us": pl.Int64,  # where the period began before an edit
        "time_us": pl.Int64,  # of the tick
        "version": pl.Int64,  # of the tick, which gives the order
    }
)


def entries_of(decisions: pl.DataFrame, postings: pl.DataFrame) -> pl.DataFrame:
    """Both as entries, in the order of their ticks. Either frame may be empty."""
    parts = [ENTRIES.to_frame()]
    if len(decisions):
        budgets = decisions.select(*PERIOD, "budget_micros", "time_us", "version")
        parts.append(budgets.drop_nulls("period_start_us"))
    if len(postings):
        parts.append(postings.select(ENTRIES.names()))
    entries = pl.concat(parts, how="diagonal_relaxed")
    return entries.sort("version", maintain_order=True)


def added_to_days(entries: pl.DataFrame) -> pl.DataFrame:
    """What the entries add to each day, as `DAYS`."""
    by_day = entries.filter(IS_POSTING).group_by(*PERIOD, "day")
    return by_day.agg(pl.col("currency").last(), pl.col(AMOUNTS).sum())


def periods_after(periods: pl.DataFrame, entries: pl.DataFrame) -> pl.DataFrame:
    """The `PERIODS` with these entries booked. One that the books lack is opened."""
    for turn in _turns(entries):
        before = turn.join(periods.drop("time_us"), on=PERIOD, how="left")
        net = pl.col("net_micros").fill_null(0)
        ceiling = _ceiling(net, pl.col("ceiling_micros"), pl.col("budget_micros"))
        after = before.select(
            *PERIOD,
            net_micros=net + pl.col("added_micros"),
            ceiling_micros=ceiling,
            time_us="time_us",
        )
        untouched = periods.join(after, on=PERIOD, how="anti")
        periods = pl.concat([untouched, after])
    return periods


def with_billable(days: pl.DataFrame) -> pl.DataFrame:
    """Rule 3: replace each day's `ceiling_micros`, which is its period's, by `billable_micros`.

    The days of a period must be in order, from its first.
    """
    days = days.with_columns(net_so_far=NET.cum_sum().over(PERIOD))
    ceiling = pl.col("ceiling_micros")
    bill_after = _bill(pl.col("net_so_far"), ceiling)
    bill_before = _bill(pl.col("net_so_far") - NET, ceiling)
    days = days.with_columns(billable_micros=bill_after - bill_before)
    return days.drop("net_so_far", "ceiling_micros")


def _bill(net: pl.Expr, ceiling: pl.Expr) -> pl.Expr:
    """Rule 1. No budget covers a charge from before the campaign's start."""
    return pl.min_horizontal(net, ceiling.fill_null(0))


def _ceiling(net: pl.Expr, ceiling: pl.Expr, budget: pl.Expr) -> pl.Expr:
    """Rule 2: the ceiling under `budget`, from the net spend and the ceiling before it."""
    billable_already = _bill(net, ceiling)
    new_ceiling = pl.max_horizontal(budget, billable_already)
    # A late charge to a closed period comes without a budget.
    return pl.when(budget.is_null()).then(ceiling).otherwise(new_ceiling)


def _turns(entries: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Each period's entries under its first budget, summed. Then those under its second, and so on.

    What a cut leaves billable depends on the spend before it, so the budgets must go in turn.
    """
    by_period = entries.sort(PERIOD, maintain_order=True)
    same_budget = pl.struct(*PERIOD, "budget_micros").rle_id().alias("same_budget")
    waiting = by_period.group_by(same_budget, maintain_order=True).agg(
        pl.col(*PERIOD, "budget_micros").first(),
        pl.col("time_us").max(),
        added_micros=NET.sum(),
    )
    is_next = pl.struct(PERIOD).is_first_distinct()
    while len(waiting):
        waiting = waiting.with_columns(is_next=is_next)
        yield waiting.filter("is_next")
        waiting = waiting.remove("is_next")
