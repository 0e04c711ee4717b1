"""Writing a run of the controllers' reports, inside one transaction."""

from collections.abc import Sequence

import polars as pl
from sqlalchemy import Connection, Table, case, func, select, true

from autobid.backends.sql import schema
from autobid.backends.sql.database import as_upsert, insert_into
from autobid.backends.sql.frames import staged
from autobid.backends.sql.settling import AMOUNTS, NET, PERIOD, settled, transfers
from autobid.backends.sql.ticks import record_ticks
from autobid.service.formats.reports import Report, ReportKind
from autobid.service.runtime import metrics


def record(connection: Connection, reports: Sequence[Report]) -> None:
    fresh = _take_receipts(connection, reports)
    decisions, standing, postings, curves = (
        _gather(fresh, kind) for kind in ("decisions", "standing", "postings", "curves")
    )
    if decisions:
        _store(
            connection,
            schema.bids,
            pl.concat(decisions).unique(["campaign_id", "version"], keep="last"),
        )
    if decisions or standing:
        described = pl.concat(decisions + standing, how="diagonal_relaxed").sort(
            "version", maintain_order=True
        )
        _store(
            connection,
            schema.campaigns,
            described.unique("campaign_id", keep="last"),
            "version",
        )
    if postings:
        _post(connection, pl.concat(decisions + postings, how="diagonal_relaxed"))
    elif decisions:
        _post_periods(connection, pl.concat(decisions))
    if curves:
        _store_curves(connection, pl.concat(curves))
    record_ticks(connection, [report for report in fresh if report.kind == "status"])


def _take_receipts(connection: Connection, reports: Sequence[Report]) -> list[Report]:
    """The reports that are not in the books yet."""
    highest = {
        row.shard: (row.version, row.sequence)
        for row in connection.execute(select(schema.receipts))
    }
    fresh = []
    for report in reports:
        if (report.version, report.sequence) > highest.get(report.shard, (-1, -1)):
            highest[report.shard] = (report.version, report.sequence)
            fresh.append(report)
    if fresh:
        rows = [
            {"shard": shard, "version": at[0], "sequence": at[1]}
            for shard, at in highest.items()
        ]
        connection.execute(as_upsert(insert_into(connection, schema.receipts)), rows)
    return fresh


def _gather(reports: Sequence[Report], kind: ReportKind) -> list[pl.DataFrame]:
    """The rows of one kind with their time and version: one frame, or none if there is no report."""
    chosen = [report for report in reports if report.kind == kind]
    if not chosen:
        return []
    frames = [report.frame() for report in chosen]
    stamps = pl.DataFrame(
        [(report.time_us, report.version) for report in chosen],
        {"time_us": pl.Int64, "version": pl.Int64},
        orient="row",
    )
    origin = pl.int_range(len(frames), eager=True).repeat_by(
        pl.Series([len(frame) for frame in frames])
    )
    rows = pl.concat(frames, how="vertical_relaxed").hstack(
        stamps[origin.explode().drop_nulls()]
    )
    return [rows.with_columns(pl.col(pl.Float64).fill_nan(None))]


def _store(
    connection: Connection,
    table: Table,
    rows: pl.DataFrame,
    unless_older: str | None = None,
) -> None:
    with staged(connection, table, rows) as stage:
        insert = insert_into(connection, table).from_select(
            table.c.keys(), select(stage).where(true())
        )
        connection.execute(as_upsert(insert, unless_older))
    metrics.HISTORY_ROWS.labels(table.name.removeprefix("autobid_")).inc(len(rows))


def _store_curves(connection: Connection, points: pl.DataFrame) -> None:
    newest = points.filter(
        pl.col("version") == pl.col("version").max().over("campaign_id")
    )
    lists = ["bid", "spend", "corrected_spend"]
    rows = newest.group_by("campaign_id").agg(
        pl.col("time_us").first(), pl.col(lists).round_sig_figs(5)
    )
    _store(
        connection,
        schema.curves,
        rows.with_columns(points=pl.struct(lists).struct.json_encode()),
    )


def _post(connection: Connection, rows: pl.DataFrame) -> None:
    """Book decisions and postings. A period that moved takes over its spend before its tick is booked."""
    rows = rows.sort("version", maintain_order=True)
    moved = pl.col("version").is_in(
        rows.drop_nulls("moved_from_us")["version"].implode()
    )
    runs = rows.with_columns(
        run=(moved & pl.col("version").is_first_distinct()).cum_sum()
    )
    for run in runs.partition_by("run"):
        decisions, postings = run.filter(pl.col("day").is_null()), run.drop_nulls("day")
        if postings["moved_from_us"].count():
            moves = transfers(connection, postings)
            _post_days(connection, moves)
            _post_periods(connection, moves)
        postings = settled(connection, postings)
        _post_days(connection, postings)
        _post_periods(connection, pl.concat([decisions, postings], how="diagonal"))


def _post_days(connection: Connection, postings: pl.DataFrame) -> None:
    ledger = schema.ledger
    days = postings.group_by(*PERIOD, "day").agg(
        pl.col("currency").last(), pl.col(AMOUNTS).sum()
    )
    with staged(connection, ledger, days) as stage:
        insert = insert_into(connection, ledger).from_select(
            ledger.c.keys(), select(stage).where(true())
        )
        sums = {name: ledger.c[name] + insert.excluded[name] for name in AMOUNTS}
        connection.execute(
            insert.on_conflict_do_update(
                index_elements=list(ledger.primary_key), set_=sums
            )
        )
    metrics.HISTORY_ROWS.labels("ledger").inc(len(days))


def _post_periods(connection: Connection, rows: pl.DataFrame) -> None:
    """Add to each period's net spend, and follow its budget.

    A cut depends on what was spent before it, so the rows under each of a period's budgets go in turn.
    """
    posted = "delivered_micros" in rows.columns
    net = NET.fill_null(0) if posted else pl.lit(0)
    rows = (
        rows.with_columns(net_micros=net)
        .drop_nulls("period_start_us")
        .sort("version", maintain_order=True)
    )
    turns = (
        rows.with_columns(turn=_turn(rows))
        .group_by("turn", *PERIOD)
        .agg(
            pl.col("net_micros").sum(),
            pl.col("time_us").max(),
            ceiling_micros=pl.col("budget_micros").last(),
        )
    )
    periods = schema.periods
    for turn in turns.sort("turn").partition_by("turn"):
        with staged(connection, periods, turn) as stage:
            insert = insert_into(connection, periods).from_select(
                periods.c.keys(), select(stage).where(true())
            )
            old, new = periods.c, insert.excluded
            billable = case(
                (old.net_micros < old.ceiling_micros, old.net_micros),
                else_=old.ceiling_micros,
            )
            ceiling = case(
                (billable > new.ceiling_micros, billable), else_=new.ceiling_micros
            )
            changes = {
                "net_micros": old.net_micros + new.net_micros,
                "ceiling_micros": func.coalesce(ceiling, old.ceiling_micros),
                "time_us": new.time_us,
            }
            connection.execute(
                insert.on_conflict_do_update(index_elements=PERIOD, set_=changes)
            )


def _turn(rows: pl.DataFrame) -> pl.Series:
    """How many times the budget of each row's period has changed before it."""
    budget = pl.col("budget_micros")
    changes = rows.with_columns(change=budget.ne_missing(budget.shift()).over(PERIOD))
    return changes.select(pl.col("change").cum_sum().over(PERIOD)).to_series()
