"""Starting a new generation of the journal from the old one's state: to reshard, or to go on after a loss.

The daemons may keep running. Writers stop at the "preparing" layout, a seal then fixes the old state, and the
"ready" layout commits the new journal. If this is interrupted, running it again gives the same state.
"""

from dataclasses import dataclass

import msgspec

from autobid.core.policy import Policy
from autobid.core.reshard import reshard
from autobid.errors import InputError
from autobid.service.controller.memory import Memory
from autobid.service.controller.publishing import only_withdrawals, publish
from autobid.service.controller.restoring import StateLost, catch_up, restore
from autobid.service.controller.shard import Effects, Shard
from autobid.service.formats.messages import split_version
from autobid.service.formats.records import (
    Begin,
    JournalLayout,
    Record,
    Seal,
    Tick,
    encode_record,
    shards_of,
)
from autobid.service.intake.switches import switch_records
from autobid.service.journal.journal import (
    Journal,
    announce,
    ensure_journal,
    newest,
    open_journal,
    read_layouts,
    start_generation,
)
from autobid.service.runtime.context import Context
from autobid.service.runtime.topics import read_to_end


@dataclass(frozen=True)
class Generation:
    generation: int
    shards: int
    campaigns: int
    accepted_losses: list[str]


async def change_shards(context: Context, shards: int) -> Generation:
    journal, last_generation = await _last_ready(context)
    try:
        old = [
            await restore(journal, number) for number in range(journal.layout.shards)
        ]
    except StateLost as lost:
        raise InputError(
            f"Cannot reshard, because {lost}. Run `autobid recover` first."
        ) from None
    await _seal(journal, last_generation + 1, shards)
    for shard in old:
        await _finish(journal, shard)
    tick_us = max(shard.tick_us for shard in old)
    for shard in old:
        if shard.tick_us < tick_us:
            await _report(context, _apply_after_seal(shard, Tick(tick_us)))
    layout = JournalLayout(last_generation + 1, shards, "ready")
    new = [Shard(number, layout) for number in range(shards)]
    for shard, engine in zip(
        new, reshard([shard.engine for shard in old], shards), strict=True
    ):
        shard.engine, shard.memory = engine, _merged([shard.memory for shard in old])
    return await _begin(context, layout, new, [])


async def recover(context: Context) -> Generation:
    """Accept what has been lost, and go on from the most that is left."""
    journal, last_generation = await _last_ready(context)
    found: list[Shard | StateLost] = []
    for number in range(journal.layout.shards):
        try:
            found.append(await restore(journal, number))
        except StateLost as lost:
            found.append(lost)
            # Versions must keep rising even if the layout topic was lost too.
            last_generation = max(
                last_generation,
                split_version(lost.newest.version)[0] if lost.newest else 0,
            )
    layout = JournalLayout(last_generation + 1, journal.layout.shards, "ready")
    await _seal(journal, layout.generation, layout.shards)
    shards, losses = [], []
    for number, state in enumerate(found):
        if isinstance(state, StateLost):
            shard = await _salvage(journal, number, state)
            losses.append(f"{str(state).capitalize()}.")
        else:
            await _finish(journal, shard := state)
        losses += shard.memory.losses.values()
        shard.memory.losses = {}
        shards.append(shard)
    return await _begin(context, layout, shards, list(dict.fromkeys(losses)))


async def _last_ready(context: Context) -> tuple[Journal, int]:
    """The journal in use, and the highest generation that was ever begun."""
    layouts, seen = await read_layouts(context)
    if not layouts:
        if await context.checkpoints.load(0) is None:
            raise InputError(
                "No daemon has run here yet. Pass the daemon's --config, or run this in its folder."
            )
        await open_journal(context)
        layouts, seen = await read_layouts(context)
    ready = newest([layout for layout in layouts if layout.state == "ready"])
    await ensure_journal(context, ready)
    return Journal(context, ready, seen), newest(layouts).generation


async def _seal(journal: Journal, generation: int, shards: int) -> None:
    await announce(journal.context, JournalLayout(generation, shards, "preparing"))
    for number in range(journal.layout.shards):
        await journal.write(number, Seal(journal.context.clock.now_us()))


async def _finish(journal: Journal, shard: Shard) -> None:
    async for outcome in catch_up(journal, shard):
        await _report(journal.context, outcome)
    assert shard.memory.sealed


async def _report(context: Context, outcome: Effects) -> None:
    if outcome.reports or outcome.dead_letters:
        await publish(
            context,
            await context.log.partitions(context.topics.bids.name),
            only_withdrawals(outcome),
        )


async def _salvage(journal: Journal, number: int, lost: StateLost) -> Shard:
    """The newest checkpoint if there is one, with whatever the journal holds on top."""
    context = journal.context
    if lost.newest and shards_of(lost.newest) == journal.layout.shards:
        shard = Shard.restore(number, journal.layout, lost.newest)
        shard.memory.sealed, shard.memory.edits_from_us = False, shard.tick_us
    else:
        shard = Shard(number, journal.layout)
        shard.memory.begun = shard.memory.lost_its_books = True
        shard.engine.policy = Policy(require_opening_spend=True)
    async for _ in catch_up(journal, shard, start=0):
        pass
    shard.memory.switches_seen = 0
    shard.memory.origins.pop("switches", None)
    async for batch in read_to_end(context.log, context.topics.switches.name):
        for record in await switch_records(
            context, batch, max(context.clock.now_us(), shard.tick_us)
        ):
            _apply_after_seal(shard, record)
    return shard


def _apply_after_seal(shard: Shard, record: Record) -> Effects:
    shard.memory.sealed = False
    return [
        shard.apply(shard.memory.offset + 1, value) for value in encode_record(record)
    ][-1]


def _merged(memories: list[Memory]) -> Memory:
    first = memories[0]
    return msgspec.structs.replace(
        first,
        # An edit that reached only some shards before intake died must count when it comes again.
        origins={
            source: origin
            for source, origin in first.origins.items()
            if all(memory.origins.get(source) == origin for memory in memories)
        },
        switches_seen=min(memory.switches_seen for memory in memories),
        losses={
            kind: what for memory in memories for kind, what in memory.losses.items()
        },
        lost_its_books=any(memory.lost_its_books for memory in memories),
    )


async def _begin(
    context: Context, layout: JournalLayout, shards: list[Shard], losses: list[str]
) -> Generation:
    saved = (shard.checkpoint() for shard in shards)
    now_us = context.clock.now_us()
    await start_generation(
        context,
        layout,
        (Begin(now_us, state.head, dict(state.parts)) for state in saved),
    )
    campaigns = sum(len(shard.engine.keys) for shard in shards)
    return Generation(layout.generation, layout.shards, campaigns, losses)
