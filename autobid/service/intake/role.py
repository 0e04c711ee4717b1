"""The role that copies events, edits, switches and files into the journal.

It commits a source offset only once the journal and the dead letters are durable, so input may repeat but
is never lost.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import structlog

from autobid.core.base.arrays import Ints
from autobid.core.base.instants import from_us
from autobid.core.events.batch import Events
from autobid.errors import InputError
from autobid.service.formats.messages import DeadLetter
from autobid.service.formats.records import SourceGap
from autobid.service.intake.decoding import Decoded, EventDecoder, Unusable
from autobid.service.intake.edits import take_edits, take_switches
from autobid.service.intake.submit import journal_events, untimely
from autobid.service.intake.table_files import TableFiles
from autobid.service.journal.journal import open_journal
from autobid.service.ports.log import Batch
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import together
from autobid.service.runtime.topics import send_dead_letters

_log = structlog.get_logger()

Take = Callable[[list[Batch], int], Awaitable[None]]


async def run_intake(context: Context) -> None:
    topics, decoder = context.topics, EventDecoder(context.settings.events)
    if not await context.log.partitions(topics.events.name):
        raise InputError(
            f"There is no topic '{topics.events.name}'. Check the setting events.topic."
        )
    files = TableFiles(context)
    await files.load_all()

    def one_by_one(take: Callable[[Context, Batch, int], Awaitable[None]]) -> Take:
        async def take_each(batches: list[Batch], read_us: int) -> None:
            for batch in batches:
                await take(context, batch, read_us)

        return take_each

    await together(
        _follow(
            context,
            "events",
            topics.events.name,
            partial(_take_events, context, decoder),
        ),
        _follow(context, "edits", topics.edits.name, one_by_one(take_edits)),
        _follow(context, "switches", topics.switches.name, one_by_one(take_switches)),
        files.watch(),
    )


async def _follow(context: Context, source: str, topic: str, take: Take) -> None:
    async with context.log.consume(
        topic, context.topics.intake_group(source)
    ) as consumer:
        while True:
            # Taken before the poll, so that a worker which froze holding a batch cannot pass it off as new.
            read_us = context.clock.now_us()
            if batches := await consumer.poll(1.0):
                await take(batches, read_us)
                await consumer.commit(
                    {batch.partition: batch.next_offset for batch in batches}
                )


async def _take_events(
    context: Context, decoder: EventDecoder, batches: list[Batch], read_us: int
) -> None:
    topic = context.topics.events.name
    for batch in batches:
        if batch.lost:
            gap = SourceGap(read_us, f"{topic}/{batch.partition}")
            await (await open_journal(context)).submit_to_all(gap)
    decoded = decoder.decode(
        list(chain.from_iterable(batch.values for batch in batches))
    )
    events, mistimed, rows = timely_events(context, decoded)
    partitions = np.repeat(
        [batch.partition for batch in batches], [len(batch.values) for batch in batches]
    )
    sources = partitions[decoded.positions[rows]]
    spans = (
        f"{batch.partition}@{batch.offsets[0]}-{batch.offsets[-1]}"
        for batch in batches
        if batch.values
    )
    await journal_events(context, events, f"{topic}/{','.join(spans)}", sources)
    if unusable := decoded.unusable + mistimed:
        await _set_aside(context, batches, unusable)


def timely_events(
    context: Context, decoded: Decoded
) -> tuple[Events, list[Unusable], Ints]:
    """The timely events, the others, and the decoded rows of the former."""
    events, rows = Events.from_frame(decoded.events), decoded.events["row"].to_numpy()
    refused = untimely(context, events)
    if not refused.rows.size:
        return events, [], rows
    unusable = [
        Unusable(decoded.positions[row], decoded.payloads[row], problem)
        for row, problem in zip(rows[refused.rows], refused.problems, strict=True)
    ]
    timely = np.delete(np.arange(len(events)), refused.rows)
    return events.take(timely), unusable, rows[timely]


async def _set_aside(
    context: Context, batches: Sequence[Batch], unusable: list[Unusable]
) -> None:
    places = [
        (batch.partition, offset) for batch in batches for offset in batch.offsets
    ]
    topic, now = context.topics.events.name, from_us(context.clock.now_us())
    # A message that a custom decoder split into many events is set aside once.
    distinct = {(item.position, item.payload): item for item in reversed(unusable)}
    letters = [
        DeadLetter(
            "event",
            item.problem,
            now,
            "{}/{}@{}".format(topic, *places[item.position]),
            item.payload,
        )
        for item in sorted(distinct.values(), key=lambda item: item.position)
    ]
    await send_dead_letters(context.log, context.topics, letters)
    metrics.SET_ASIDE.labels("events").inc(len(unusable))
    _log.warning(
        "events were set aside",
        count=len(unusable),
        origin=letters[0].origin,
        problem=letters[0].problem,
    )
