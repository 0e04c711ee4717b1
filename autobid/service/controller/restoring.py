"""Finding a shard's state again: from a checkpoint, its archived copy, or the journal's first record."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from xxhash import xxh3_64_intdigest

from autobid.errors import InputError, Unavailable
from autobid.service.controller.shard import Effects, Shard
from autobid.service.formats import records
from autobid.service.formats.messages import split_version
from autobid.service.journal.journal import Journal
from autobid.service.ports.checkpoints import Checkpoint
from autobid.service.ports.log import Bounds
from autobid.service.runtime.topics import read_to_end


class StateLost(Exception):
    """The journal does not continue any state that is left. Only an operator can say how to go on."""

    def __init__(self, message: str, newest: Checkpoint | None) -> None:
        super().__init__(message)
        self.newest = newest


async def restore(journal: Journal, number: int) -> Shard:
    """A shard that the journal's kept records continue, with a loss noted if some between have expired."""
    context, layout = journal.context, journal.layout
    bounds = (await context.log.bounds(journal.topic))[number]
    newest: Checkpoint | None = None
    failure: Unavailable | None = None
    for store in filter(None, (context.checkpoints, context.archive)):
        try:
            found = await store.load(number)
        except Unavailable as error:
            failure = error
            continue
        if found and (newest is None or found.version > newest.version):
            newest = found
        if newest and split_version(newest.version)[0] >= layout.generation:
            shard = await _continued(journal, number, newest, bounds)
            if shard.memory.offset + 1 >= bounds.first:
                return shard
    current = (
        newest is not None and split_version(newest.version)[0] == layout.generation
    )
    if not current and await starts_whole(journal, number):
        return Shard(number, layout)
    if failure:
        raise failure
    if not current:
        raise StateLost(
            f"shard {number} has no checkpoint, and the start of its journal is gone",
            newest,
        )
    expired = f"Journal records {shard.memory.offset + 1} to {bounds.first - 1} of shard {number} expired unread."
    shard.memory.lose("journal_gap", expired)
    return shard


async def _continued(
    journal: Journal, number: int, checkpoint: Checkpoint, bounds: Bounds
) -> Shard:
    generation, offset = split_version(checkpoint.version)
    if generation == journal.layout.generation and offset < bounds.end:
        shard = await asyncio.to_thread(
            Shard.restore, number, journal.layout, checkpoint
        )
        value = await _record_at(journal, number, offset)
        if value is None or xxh3_64_intdigest(value) == shard.memory.digest:
            return shard
    elif generation > journal.layout.generation:
        await journal.require_current()
    raise StateLost(
        f"the checkpoint of shard {number} is not from this journal, which was made again or lost its end",
        checkpoint,
    )


async def starts_whole(journal: Journal, number: int) -> bool:
    value = await _record_at(journal, number, 0)
    try:
        record = records.decode_record(value or b"")
    except InputError:
        raise
    except ValueError:
        return False
    if isinstance(record, records.Fragment):
        return record.number == 0 and records.starts_begin(record.data)
    return isinstance(record, records.Begin)


async def _record_at(journal: Journal, number: int, offset: int) -> bytes | None:
    async with aclosing(
        read_to_end(journal.context.log, journal.topic, number, offset)
    ) as batches:
        async for batch in batches:
            if batch.values:
                return batch.values[0] if batch.offsets[0] == offset else None
    return None


async def catch_up(
    journal: Journal, shard: Shard, start: int | None = None
) -> AsyncIterator[Effects]:
    """Apply the records up to the journal's present end."""
    start = shard.memory.offset + 1 if start is None else start
    async for batch in read_to_end(
        journal.context.log, journal.topic, shard.number, start
    ):
        if batch.lost:
            raise Unavailable("journal records expired while they were being read")
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            yield shard.apply(offset, value)
