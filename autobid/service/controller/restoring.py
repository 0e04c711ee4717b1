"""Finding a shard's state again: from a checkpoint, its archived copy, or the journal's start."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

from xxhash import xxh3_64_intdigest

from autobid.errors import Unavailable
from autobid.service.controller.alerts import note_loss
from autobid.service.controller.shard import Shard
from autobid.service.formats.messages import split_version
from autobid.service.formats.records import decode_record, starts_a_begin
from autobid.service.formats.reports import ServiceAlert
from autobid.service.journal.journal import Journal
from autobid.service.ports.checkpoints import Checkpoint
from autobid.service.ports.log import Bounds
from autobid.service.runtime.topics import read_to_end
from autobid.versioning import NewerFormat


class StateLost(Exception):
    """The journal continues no state that is left. Only an operator can say how to go on."""

    def __init__(self, message: str, newest: Checkpoint | None) -> None:
        super().__init__(message)
        self.newest = newest


async def restore(journal: Journal, number: int) -> Shard:
    """A shard that the journal's kept records continue, with a loss noted if some have expired."""
    context = journal.context
    bounds = await journal.bounds(number)
    newest: Checkpoint | None = None
    behind: Shard | None = None  # a state of this journal, but from before a gap
    failure: Unavailable | None = None
    for store in filter(None, (context.checkpoints, context.archive)):
        try:
            newest = _newer(newest, await store.load(number))
        except Unavailable as error:
            failure = error
            continue
        if newest and generation_of(newest) >= journal.layout.generation:
            shard = await _continued(journal, number, newest, bounds)
            if shard.next_offset >= bounds.first:
                return shard
            behind = shard
    if behind is None and await starts_whole(journal, number):
        return Shard(number, journal.layout)
    if failure:
        raise failure
    if behind is None:
        raise StateLost(
            f"shard {number} has no checkpoint, and the start of its journal is gone",
            newest,
        )
    gap = f"{behind.next_offset} to {bounds.first - 1}"
    expired = f"Journal records {gap} of shard {number} expired unread."
    note_loss(behind.memory, ServiceAlert.JOURNAL_GAP, expired)
    return behind


def generation_of(checkpoint: Checkpoint) -> int:
    generation, _ = split_version(checkpoint.version)
    return generation


def _newer(known: Checkpoint | None, found: Checkpoint | None) -> Checkpoint | None:
    if found and (known is None or found.version > known.version):
        return found
    return known


async def _continued(
    journal: Journal, number: int, checkpoint: Checkpoint, bounds: Bounds
) -> Shard:
    """The checkpoint's shard. Raises StateLost unless it was made from this very journal."""
    layout = journal.layout
    generation, offset = split_version(checkpoint.version)
    if generation == layout.generation and offset < bounds.end:
        shard = await asyncio.to_thread(Shard.restore, number, layout, checkpoint)
        value = await _message_at(journal, number, offset)
        if value is None or xxh3_64_intdigest(value) == shard.memory.digest:
            return shard
    elif generation > layout.generation:
        await journal.require_current()
    raise StateLost(
        f"the checkpoint of shard {number} is not from this journal, "
        "which was made again or lost its end",
        checkpoint,
    )


async def starts_whole(journal: Journal, number: int) -> bool:
    value = await _message_at(journal, number, 0)
    if value is None:
        return False
    try:
        return starts_a_begin(decode_record(value))
    except NewerFormat:
        raise
    except ValueError:
        return False


async def _message_at(journal: Journal, number: int, offset: int) -> bytes | None:
    batches = read_to_end(journal.context.log, journal.topic, number, offset)
    async with aclosing(batches):
        async for batch in batches:
            if batch.values:
                return batch.values[0] if batch.offsets[0] == offset else None
    return None


async def stored_states(journal: Journal, number: int) -> AsyncIterator[Shard]:
    """The states that the journal's kept records continue, newest first."""
    yield await restore(journal, number)
    archive = journal.context.archive
    bounds = await journal.bounds(number)
    archived = None
    # An archive that is down must not keep the shard down.
    with suppress(Unavailable, StateLost):
        checkpoint = await archive.load(number) if archive else None
        if checkpoint:
            archived = await _continued(journal, number, checkpoint, bounds)
    if archived and archived.next_offset >= bounds.first:
        yield archived
    if await starts_whole(journal, number):
        yield Shard(number, journal.layout)
