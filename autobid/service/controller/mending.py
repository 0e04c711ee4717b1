"""Applying a journal in which a record may fail.

The failed state is thrown away, and built again without the records at fault. A `SetAside` record
names them, so that every later replay leaves out the same ones, whether or not it fails too.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from autobid.errors import Unavailable
from autobid.service.controller.alerts import set_aside_alerts
from autobid.service.controller.applying import apply_message, read_record
from autobid.service.controller.blaming import Culprits, JournalEntry, Rehearsal
from autobid.service.controller.effects import Effects
from autobid.service.controller.publishing import compute, publish
from autobid.service.controller.restoring import stored_states
from autobid.service.controller.set_aside import aftermath
from autobid.service.controller.shard import Shard
from autobid.service.formats.checkpoints import ShardMemory
from autobid.service.formats.records import Republish, SetAside, Tick
from autobid.service.journal.journal import Journal
from autobid.service.ports.checkpoints import Checkpoint
from autobid.service.runtime.faults import RecordFault
from autobid.service.runtime.topics import read_to_end


async def catch_up(
    journal: Journal, shard: Shard, start: int | None = None, read_only: bool = False
) -> AsyncIterator[Effects]:
    """Apply the records up to the journal's present end. `start` is for a salvaged shard."""
    if start is not None:
        shard.memory.offset = start - 1
        shard.memory.set_aside = []  # they name the offsets of another journal
    salvaged = None if start is None else shard.checkpoint()
    mender = Mender(journal, shard, read_only, salvaged)
    async for offset, value in _messages(journal, shard.number, shard.next_offset):
        yield await mender.apply(offset, value)


@dataclass(frozen=True)
class Mender:
    journal: Journal
    shard: Shard
    read_only: bool = False
    salvaged: Checkpoint | None = None
    """The state to build again from, if no stored one leads into this journal."""

    async def apply(self, offset: int, value: bytes) -> Effects:
        applying = partial(apply_message, self.shard, offset, value)
        try:
            return await compute(applying, self.shard.campaigns)
        except RecordFault as fault:
            return await self._mend(offset, fault)

    async def _mend(self, failed: int, fault: RecordFault) -> Effects:
        rehearsal, culprits = await self._diagnose(failed, fault)
        verdict = None
        if culprits:
            now_us = self.journal.context.clock.now_us()
            time_us = max(now_us, self.shard.tick_us)
            verdict = SetAside(time_us, failed, culprits, str(fault))
        mended, effects = await asyncio.to_thread(rehearsal.run, verdict)
        if verdict and not self.read_only:
            await self._record(verdict, rehearsal, mended)
        self.shard.memory = mended.memory
        self.shard.engine = mended.engine
        warnings = effects.warnings + set_aside_alerts(mended.memory)
        return replace(effects, warnings=warnings)

    async def _diagnose(
        self, failed: int, fault: RecordFault
    ) -> tuple[Rehearsal, Culprits]:
        """No culprit if the fault has passed, or if the journal names them already."""
        rehearsal = None
        async with aclosing(self._earlier_states(failed)) as states:
            async for state in states:
                try:
                    rehearsal = await _rehearsal(self.journal, state, failed)
                except RecordFault:
                    continue  # an earlier release got past a record that this one cannot
                culprits = await asyncio.to_thread(_blame, rehearsal, fault)
                if culprits is not None:
                    return rehearsal, culprits
                if rehearsal.from_a_tick:
                    break
        if rehearsal is None or fault.out_of_memory:
            raise Unavailable(f"journal record {failed} has to wait: {fault}")
        return rehearsal, {failed: []}

    async def _earlier_states(self, failed: int) -> AsyncGenerator[Shard, None]:
        """Newest first. One that holds a record which was set aside later comes last."""
        shard = self.shard
        if self.salvaged:
            yield Shard.restore(shard.number, shard.layout, self.salvaged)
            return
        tainted = []
        async for state in stored_states(self.journal, shard.number):
            if state.next_offset > failed:
                continue
            verdicts = await _unheeded(self.journal, state, failed)
            if all(min(each.records) >= state.next_offset for each in verdicts):
                yield state
            else:
                tainted.append(state)
        for state in tainted:
            yield state

    async def _record(
        self, verdict: SetAside, rehearsal: Rehearsal, mended: Shard
    ) -> None:
        """The dead letters come first, since nobody sends them once the verdict is found."""
        context = self.journal.context
        effects = await asyncio.to_thread(aftermath, verdict, rehearsal, mended)
        bid_partitions = await context.log.partitions(context.topics.bids.name)
        await publish(context, bid_partitions, effects)
        await self.journal.write(mended.number, verdict, Republish(verdict.time_us))


def _blame(rehearsal: Rehearsal, fault: RecordFault) -> Culprits | None:
    """None if neither edits nor events are at fault."""
    if rehearsal.works_without({}):
        return {}
    if culprits := rehearsal.bad_edits():
        return culprits
    # A batch is small, so it is the machine that lacks memory.
    return None if fault.out_of_memory else rehearsal.bad_events() or None


async def _rehearsal(journal: Journal, state: Shard, failed: int) -> Rehearsal:
    """From the last tick on. What came before it is in the books, and cannot be undone."""
    state.memory.set_aside += await _unheeded(journal, state, failed)
    entries: list[JournalEntry] = []
    from_a_tick = False
    async with aclosing(_entries(journal, state)) as following:
        async for entry in following:
            entries.append(entry)
            if entry.offset >= failed:
                break
            if isinstance(entry.record, Tick):
                await asyncio.to_thread(_apply_all, state, entries)
                entries = []
                from_a_tick = True
    start = await asyncio.to_thread(state.checkpoint)
    return Rehearsal(state.number, state.layout, start, entries, from_a_tick)


def _apply_all(shard: Shard, entries: list[JournalEntry]) -> None:
    for entry in entries:
        apply_message(shard, entry.offset, entry.value)


async def _unheeded(journal: Journal, state: Shard, failed: int) -> list[SetAside]:
    """The journal's verdicts on failures up to this one, which the state does not know."""
    return [
        entry.record
        async for entry in _entries(journal, state)
        if isinstance(entry.record, SetAside)
        and entry.record.failed <= failed
        and entry.record not in state.memory.set_aside
    ]


async def _entries(
    journal: Journal, state: Shard
) -> AsyncGenerator[JournalEntry, None]:
    pieces = {name: list(kept) for name, kept in state.memory.fragments.items()}
    scratch = msgspec.structs.replace(ShardMemory.new(), fragments=pieces)
    async for offset, value in _messages(journal, state.number, state.next_offset):
        yield JournalEntry(offset, value, read_record(scratch, offset, value))


async def _messages(
    journal: Journal, number: int, start: int
) -> AsyncIterator[tuple[int, bytes]]:
    async for batch in read_to_end(journal.context.log, journal.topic, number, start):
        if batch.lost:
            raise Unavailable("journal records expired while they were being read")
        for message in zip(batch.offsets, batch.values, strict=True):
            yield message
