"""Finding the journal that is in use, and appending to it."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import msgspec

from autobid.errors import InputError, Unavailable
from autobid.service.formats.records import (
    Begin,
    JournalLayout,
    Record,
    encode_record,
    shards_of,
)
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import create_topics
from autobid.service.runtime.topics import Topics, read_to_end

_opened: WeakKeyDictionary[Topics, tuple[JournalLayout, int]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Journal:
    """One generation: a topic with a partition for each shard."""

    context: Context
    layout: JournalLayout
    layouts_seen: int = 0

    @property
    def topic(self) -> str:
        return self.context.topics.journal(
            self.layout.generation, self.layout.shards
        ).name

    async def write(self, shard: int, *records: Record) -> int:
        values = [value for record in records for value in encode_record(record)]
        return await self.context.log.append(self.topic, shard, values)

    async def submit(self, records: Mapping[int, Sequence[Record]]) -> None:
        """Append input to several shards, and make sure that it came before any seal."""
        await asyncio.gather(
            *(self.write(shard, *some) for shard, some in records.items() if some)
        )
        await self.require_current()

    async def submit_to_all(self, record: Record) -> None:
        await self.submit(dict.fromkeys(range(self.layout.shards), (record,)))

    async def require_current(self) -> None:
        topics = self.context.topics
        if (await self.context.log.bounds(topics.layout.name))[
            0
        ].end != self.layouts_seen:
            _opened.pop(topics, None)
            raise Unavailable("the journal is being replaced by a new generation")


async def open_journal(context: Context) -> Journal:
    """The journal to write to. A new installation gets its first."""
    if opened := _opened.get(context.topics):
        return Journal(context, *opened)
    await create_topics(context)
    layouts, seen = await read_layouts(context)
    if not layouts:
        shards = await context.log.ensure(
            context.topics.journal(1, await _first_shards(context))
        )
        begin = Begin(context.clock.now_us())
        await start_generation(
            context, JournalLayout(1, shards, "ready"), [begin] * shards
        )
        layouts, seen = await read_layouts(context)
    layout = newest(layouts)
    if layout.state != "ready":
        raise Unavailable(
            "the journal is being replaced; if `autobid reshard` or `recover` was interrupted, run it again"
        )
    # If someone deleted it, input must still have somewhere to go. The controller will see what is missing.
    await ensure_journal(context, layout)
    _opened[context.topics] = layout, seen
    return Journal(context, layout, seen)


async def _first_shards(context: Context) -> int:
    """If the log was lost but a checkpoint was not, the new journal must be dealt out as the old one was."""
    for store in filter(None, (context.checkpoints, context.archive)):
        with suppress(Unavailable):
            if checkpoint := await store.load(0):
                return shards_of(checkpoint)
    return context.settings.controller.shards


async def ensure_journal(context: Context, layout: JournalLayout) -> None:
    topic = context.topics.journal(layout.generation, layout.shards)
    if (found := await context.log.ensure(topic)) < layout.shards:
        raise InputError(
            f"The topic '{topic.name}' has {found} partitions for {layout.shards} shards, so someone made it "
            f"again. Give it {layout.shards} partitions, then run `autobid recover`."
        )


def newest(layouts: Sequence[JournalLayout]) -> JournalLayout:
    return max(layouts, key=lambda layout: (layout.generation, layout.state == "ready"))


async def read_layouts(context: Context) -> tuple[list[JournalLayout], int]:
    """Every layout so far, and the offset after them."""
    topic = context.topics.layout.name
    layouts: list[JournalLayout] = []
    end = 0
    if await context.log.partitions(topic):
        async for batch in read_to_end(context.log, topic):
            layouts += [
                msgspec.json.decode(value, type=JournalLayout) for value in batch.values
            ]
            end = batch.next_offset
    return layouts, end


async def announce(context: Context, layout: JournalLayout) -> None:
    _opened.pop(context.topics, None)
    await context.log.append(
        context.topics.layout.name, 0, [msgspec.json.encode(layout)]
    )


async def start_generation(
    context: Context, layout: JournalLayout, begins: Iterable[Begin]
) -> None:
    await ensure_journal(context, layout)
    for shard, begin in enumerate(begins):
        await Journal(context, layout).write(shard, begin)
    await announce(context, layout)
