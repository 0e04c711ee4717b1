"""Checked input into the journal, each row to its campaign's shard. Durable on return."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from autobid import tables
from autobid.core.base.arrays import Ints, Keys
from autobid.core.base.instants import DAY_US, MINUTE_US, from_us
from autobid.core.base.keys import stable_hash
from autobid.core.events.batch import Events, EventType
from autobid.core.events.inbox import MAX_DAYS_AHEAD, Refused
from autobid.errors import InputError
from autobid.service.formats.messages import TableName
from autobid.service.formats.records import EventBatch, SourcePosition, TableEdit
from autobid.service.formats.reports import pack_frame
from autobid.service.intake.first_curves import forecast_curves
from autobid.service.journal.journal import open_journal
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.service.settings.schema import Settings
from autobid.tables import Checked, ReadOptions, Source

_CLOCK_SKEW_US = 5 * MINUTE_US  # how far another system's clock may be ahead of ours
_EVENTS_PER_RECORD = 12_000  # fits in one message
_CHECKS: dict[str, Callable[[Source, ReadOptions], Checked]] = {
    "campaigns": tables.check_campaigns,
    "curves": tables.check_curves,
    "budgets": tables.check_budgets,
}
# These, and balances, are taken whole or not at all: part of a week's shape or of an import would mislead.
_READS: dict[str, Callable[[Source, ReadOptions], pl.DataFrame]] = {
    "traffic": tables.read_traffic,
    "seasons": tables.read_seasons,
}


@dataclass(frozen=True)
class Table:
    """What is usable of one table."""

    name: TableName
    good: pl.DataFrame | None
    bad: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"problem": pl.String})
    )
    problem: str = ""
    bad_ids: list[str] = field(default_factory=list)


async def send_events(context: Context, source: Source) -> pl.DataFrame:
    """Take rows of the public events table, and return the bad ones with their `problem`."""
    checked = await asyncio.to_thread(tables.check_events, source)
    events = await asyncio.to_thread(Events.from_frame, checked.good)
    refused = untimely(context, events)
    await journal_events(
        context, events.take(np.delete(np.arange(len(events)), refused.rows)), "posted"
    )
    mistimed = checked.original[checked.good["row"].gather(refused.rows)]
    bad = pl.concat(
        [
            checked.bad,
            mistimed.with_columns(problem=pl.Series(refused.problems, dtype=pl.String)),
        ]
    )
    metrics.SET_ASIDE.labels("events").inc(bad.height)
    return bad


def untimely(context: Context, events: Events) -> Refused:
    """The ledger would refuse these too, but only before the journal is their text still at hand."""
    now_us, policy = context.clock.now_us(), context.settings.pacing
    ahead = events.time_us > now_us + MAX_DAYS_AHEAD * DAY_US
    old = (events.cost_micros != 0) & (
        events.time_us < now_us - policy.remember_days * DAY_US
    )
    too_far_ahead = f"time is over {MAX_DAYS_AHEAD} days ahead; check the sender's clock and time unit"
    too_old = (
        f"the charge is over {policy.remember_days} days old, too old to check for a repeat; "
        "import it as a correction instead"
    )
    rows = np.flatnonzero(ahead | old)
    return Refused(
        rows, [too_far_ahead if is_ahead else too_old for is_ahead in ahead[rows]]
    )


async def send_table(
    context: Context,
    name: TableName,
    source: Source,
    options: ReadOptions | None = None,
) -> pl.DataFrame:
    """Take rows of a public table, and return the bad ones with their `problem`."""
    options = options or table_options(context.settings)
    table = await asyncio.to_thread(
        check_table, name, source, options, context.clock.now_us()
    )
    await journal_table(context, table)
    return table.bad


def table_options(settings: Settings) -> ReadOptions:
    chosen = settings.tables
    return ReadOptions(
        chosen.columns, chosen.date_order, chosen.decimal, section="tables"
    )


def check_table(
    name: TableName, source: Source, options: ReadOptions, now_us: int
) -> Table:
    """Raises InputError if the table as a whole is unusable."""
    if name == "live_bids":
        return Table(name, _live_bids(source))
    if name == "balances":
        return Table(name, _past_balances(source, options, now_us))
    if name in _READS:
        return Table(name, _READS[name](source, options))
    checked = _CHECKS[name](source, options)
    bad = checked.bad
    if bad.is_empty():
        return Table(name, checked.good, bad)
    problem = f"{bad.height:,} of the {name} rows were set aside. The first: {bad['problem'][0]}."
    return Table(name, checked.good, bad, problem, checked.bad_ids)


def _past_balances(source: Source, options: ReadOptions, now_us: int) -> pl.DataFrame:
    """One from the future would hide every charge until then, and no earlier one could correct it."""
    balances = tables.read_balances(source, options)
    if (ahead := balances.filter(pl.col("as_of_us") > now_us + _CLOCK_SKEW_US)).height:
        raise InputError(
            f"The balance of campaign {ahead['campaign_id'][0]!r} is as of "
            f"{from_us(ahead['as_of_us'][0]).isoformat()}, which is in the future, so none was imported. "
            "Give the time up to which the spend was summed. A time with no offset is in UTC."
        )
    return balances


def _live_bids(source: Source) -> pl.DataFrame:
    rows = tables.read_table(source, required=["campaign_id", "bid_micros"])
    bids = rows.select(
        pl.col("campaign_id").cast(pl.String),
        pl.col("bid_micros").cast(pl.Int64, strict=False),
    )
    if (
        bids["campaign_id"].has_nulls()
        or not (bids["bid_micros"].fill_null(-1) >= 0).all()
    ):
        raise InputError(
            "Each row of live_bids needs a campaign_id, and bid_micros of 0 or more."
        )
    return bids


async def journal_events(
    context: Context, events: Events, origin: str, partitions: Ints | None = None
) -> None:
    """`partitions` gives each event's partition in the event topic, if it came from there."""
    if not len(events):
        return
    journal = await open_journal(context)
    shards, now_us = journal.layout.shards, context.clock.now_us()

    def record(rows: Ints) -> EventBatch:
        sources = (
            b"" if partitions is None else partitions[rows].astype("<u2").tobytes()
        )
        return EventBatch(now_us, events.take(rows).to_bytes(), origin, sources)

    # A heartbeat speaks for the whole feed, so every shard gets it.
    owner, heartbeat = (
        _owners(events.campaign, shards),
        events.type == EventType.HEARTBEAT,
    )
    records = {}
    for shard in range(shards):
        own = np.flatnonzero((owner == shard) | heartbeat)
        starts = range(0, own.size, _EVENTS_PER_RECORD)
        records[shard] = [
            record(own[start : start + _EVENTS_PER_RECORD]) for start in starts
        ]
    await journal.submit(records)
    metrics.EVENTS.inc(len(events))


async def journal_table(
    context: Context,
    table: Table,
    origin: SourcePosition | None = None,
    read_us: int | None = None,
    whole: bool = False,
) -> None:
    """Every table passes through here, whether it came from a file, the edit topic or a request."""
    journal = await open_journal(context)
    shards = journal.layout.shards
    time_us = context.clock.now_us() if read_us is None else read_us
    bad_ids = pl.DataFrame({"campaign_id": table.bad_ids}, {"campaign_id": pl.String})
    first_curves, problem = await _first_curves(context.settings, table)
    parts, curves = (
        [None] * shards
        if frame is None
        else [*map(pack_frame, split_rows(frame, shards))]
        for frame in (table.good, first_curves)
    )
    set_aside = [ids.to_series().to_list() for ids in split_rows(bad_ids, shards)]
    await journal.submit(
        {
            shard: [
                TableEdit(time_us, table.name, rows, origin, problem, ids, whole, first)
            ]
            for shard, (rows, ids, first) in enumerate(
                zip(parts, set_aside, curves, strict=True)
            )
        }
    )
    metrics.SET_ASIDE.labels(table.name).inc(table.bad.height)


async def _first_curves(
    settings: Settings, table: Table
) -> tuple[pl.DataFrame | None, str]:
    """Forecast curves for a campaigns table, and the table's problem. A bad model holds up no edit."""
    model, features = settings.models.forecast_model, settings.models.forecast_features
    if table.name != "campaigns" or table.good is None or model is None:
        return None, table.problem
    try:
        return await asyncio.to_thread(
            forecast_curves, table.good, model, features
        ), table.problem
    except InputError as error:
        return (
            None,
            f"{table.problem} New campaigns got no forecast curve. {error}".strip(),
        )


def split_rows(frame: pl.DataFrame, shards: int) -> list[pl.DataFrame]:
    """Each shard's rows. A table that is not about campaigns goes whole to all."""
    if shards == 1 or "campaign_id" not in frame.columns:
        return [frame] * shards
    owner = _owners(stable_hash(frame["campaign_id"]), shards)
    return [frame.filter(owner == shard) for shard in range(shards)]


def _owners(campaigns: Keys, shards: int) -> Keys:
    return campaigns % np.uint64(shards)
