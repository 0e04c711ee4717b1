"""When an edit moves a period's start, the spend that now counts in the period moves with it.

Say June's budget is edited to begin at noon on the 5th. The engine then counts only the spend
since that noon, and posts the move with that count. The books hold whole days, under June 1:

- The days after the 5th lie inside the new period, and move whole.
- Whatever else the engine counts is taken from the 5th, and then from the days before it, newest
  first. An imported balance can lie there.
- The rest stays billable under the old start and budget.

If the start moves earlier, the periods that it has moved over go into the new one whole.
"""

import polars as pl

from autobid.core.budgets.billing import AMOUNTS, NET

_IS_MOVE = pl.col("moved_from_us").is_not_null()


def split_at_moves(postings: pl.DataFrame) -> list[pl.DataFrame]:
    """Cut before each tick that moves a period. A move needs all before it to be in the books."""
    version = pl.col("version")
    tick_has_move = version.is_in(version.filter(_IS_MOVE).implode())
    starts_run = tick_has_move & version.is_first_distinct()
    runs = postings.with_columns(run=starts_run.cum_sum())
    return runs.partition_by("run", include_key=False)


def moves_among(postings: pl.DataFrame) -> pl.DataFrame:
    return postings.filter(_IS_MOVE)


def transfers(moves: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    """Postings that take spend out of other periods, and put the same into those that have moved.

    `days` is all that the books hold of the moves' campaigns.
    """
    targets = moves.select(
        "campaign_id",
        "budget_micros",
        "moved_from_us",
        "currency",
        "time_us",
        "version",
        "terms_since_us",
        new_start_us="period_start_us",
        first_day="day",
        # The move's own amounts are not in the books yet.
        counted_micros=pl.col("spent_micros") - NET,
    )
    days = days.drop("currency").join(targets, on="campaign_id")
    moving = _moving_amounts(days)
    # The old period keeps its ceiling.
    no_budget = pl.lit(None, pl.Int64)
    taken_out = moving.with_columns(-pl.col(AMOUNTS), budget_micros=no_budget)
    put_in = moving.with_columns(period_start_us="new_start_us")
    return pl.concat([taken_out, put_in])


def _moving_amounts(days: pl.DataFrame) -> pl.DataFrame:
    """The days that give up spend, with the amounts that they give up."""
    day = pl.col("day")
    start = pl.col("period_start_us")
    inside = (start >= pl.col("new_start_us")) | (day > pl.col("first_day"))

    is_cut_day = day == pl.col("first_day")
    in_old_period = start == pl.col("moved_from_us")
    may_give = ~inside & (is_cut_day | in_old_period)
    spare = pl.when(may_give).then(NET.clip(lower_bound=0)).otherwise(0)
    lacking = pl.col("counted_micros") - NET.filter(inside).sum()
    spare_on_later_days = spare.cum_sum() - spare
    # Where the engine's count is null, all that is spare goes.
    given = pl.min_horizontal(lacking - spare_on_later_days, spare).clip(lower_bound=0)
    newest_first = days.sort("day", "period_start_us", descending=True)
    days = newest_first.with_columns(given_micros=given.over("campaign_id"))

    gives = pl.col("given_micros") > 0
    in_another_period = start != pl.col("new_start_us")
    days = days.filter(in_another_period, inside | gives)
    # Refunds go along only with the whole of their day.
    whole = inside | (pl.col("given_micros") == NET)
    delivered = pl.when(whole).then("delivered_micros").otherwise("given_micros")
    refunded = pl.when(whole).then("refunded_micros").otherwise(0)
    return days.with_columns(delivered_micros=delivered, refunded_micros=refunded)
