"""Messages of the edit and switch topics into the journal."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
import polars as pl
import structlog
from xxhash import xxh3_64_intdigest

from autobid.core.base.instants import from_us
from autobid.errors import InputError
from autobid.service.formats.messages import DeadLetter, Edit, SwitchMessage, TableName
from autobid.service.formats.records import SourcePosition, SwitchEdit
from autobid.service.intake.submit import (
    Table,
    check_table,
    journal_table,
    table_options,
)
from autobid.service.journal.journal import open_journal
from autobid.service.ports.log import MAX_MESSAGE_BYTES, Batch
from autobid.service.runtime.context import Context
from autobid.service.runtime.topics import send_dead_letters

T = TypeVar("T")

_MOST_LETTERS_PER_TABLE = 10_000
_log = structlog.get_logger()


@dataclass
class _Run:
    """Neighbouring edits that can be checked as one table, which is far quicker than one by one."""

    table: TableName
    columns: frozenset[str]
    offset: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)
    campaigns: set[str] = field(default_factory=set)
    messages: list[bytes] = field(default_factory=list)


async def take_edits(context: Context, batch: Batch, read_us: int) -> None:
    topic, options = context.topics.edits.name, table_options(context.settings)
    if batch.lost:
        _log.error(
            "edits expired before they were read; send the tables again", topic=topic
        )
    for run in _runs(await _decode(context, topic, batch, Edit)):
        place = f"{topic}/{batch.partition}@{run.offset}"
        try:
            table = await asyncio.to_thread(
                check_table, run.table, run.rows, options, context.clock.now_us()
            )
        except InputError as error:
            table = Table(run.table, None, problem=str(error))
            _log.error(
                "an edit is unusable", table=run.table, origin=place, problem=str(error)
            )
            now = from_us(read_us)
            letters = [
                DeadLetter("edit", str(error), now, place, message)
                for message in run.messages
            ]
            await send_dead_letters(context.log, context.topics, letters)
        origin = _origin(
            f"edits {batch.partition}", batch, run.offset, run.messages[-1]
        )
        await journal_table(context, table, origin, read_us)
        await set_aside_rows(context, table, place)


async def take_switches(context: Context, batch: Batch, read_us: int) -> None:
    journal = await open_journal(context)
    for record in await switch_records(context, batch, read_us):
        await journal.submit_to_all(record)
        switch = record.switch
        _log.info(
            "switch",
            action=switch.action,
            market=switch.market,
            campaign=switch.campaign_id,
            by=switch.by,
        )


async def switch_records(
    context: Context, batch: Batch, read_us: int
) -> list[SwitchEdit]:
    return [
        SwitchEdit(read_us, switch, _origin("switches", batch, offset, value))
        for offset, value, switch in await _decode(
            context, context.topics.switches.name, batch, SwitchMessage
        )
    ]


async def set_aside_rows(context: Context, table: Table, place: str) -> None:
    if table.bad.is_empty():
        return
    _log.warning(
        "rows were set aside; the last good ones are kept",
        origin=place,
        problem=table.problem,
    )
    now = from_us(context.clock.now_us())
    # A campaign's curve points stay together, since each message replaces the whole curve.
    bad = table.bad.head(_MOST_LETTERS_PER_TABLE)
    groups: dict[object, list[dict[str, Any]]] = {}
    ids = bad.get_column("campaign_id", default=pl.Series([None] * bad.height))
    for campaign, row in zip(
        ids.cast(pl.String), bad.iter_rows(named=True), strict=True
    ):
        groups.setdefault(campaign, []).append(row)
    letters = []
    for rows in groups.values():
        problems = dict.fromkeys([row.pop("problem") for row in rows])
        payload = msgspec.json.encode(Edit(table.name, rows))
        letters.append(DeadLetter("edit", "; ".join(problems), now, place, payload))
    await send_dead_letters(context.log, context.topics, letters)


def _origin(source: str, batch: Batch, offset: int, value: bytes) -> SourcePosition:
    return SourcePosition(
        source, offset, xxh3_64_intdigest(value, offset), batch.next_offset
    )


async def _decode(
    context: Context, topic: str, batch: Batch, shape: type[T]
) -> list[tuple[int, bytes, T]]:
    decoded, letters = [], []
    for offset, value in zip(batch.offsets, batch.values, strict=True):
        try:
            if len(value) > MAX_MESSAGE_BYTES:
                raise ValueError(
                    f"the message is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes"
                )
            decoded.append((offset, value, msgspec.json.decode(value, type=shape)))
        except (ValueError, RecursionError) as error:
            place, now = (
                f"{topic}/{batch.partition}@{offset}",
                from_us(context.clock.now_us()),
            )
            letters.append(
                DeadLetter(
                    "edit" if shape is Edit else "switch", str(error), now, place, value
                )
            )
    if letters:
        first = letters[0]
        _log.error(
            "messages were set aside",
            count=len(letters),
            origin=first.origin,
            problem=first.problem,
        )
        await send_dead_letters(context.log, context.topics, letters)
    return decoded


def _runs(edits: list[tuple[int, bytes, Edit]]) -> Iterator[_Run]:
    run = None
    for offset, value, edit in edits:
        if not edit.rows:
            continue
        columns = frozenset().union(*edit.rows)
        campaigns = {repr(row.get("campaign_id")).strip("'") for row in edit.rows}
        if run and not (
            edit.table in ("campaigns", "curves", "budgets")
            and (edit.table, columns) == (run.table, run.columns)
            and run.campaigns.isdisjoint(campaigns)
        ):
            yield run
            run = None
        run = run or _Run(edit.table, columns)
        run.offset = offset
        run.rows += edit.rows
        run.campaigns |= campaigns
        run.messages.append(value)
    if run:
        yield run
