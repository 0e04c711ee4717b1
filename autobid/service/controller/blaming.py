"""Finding the records that make a shard fail, by replaying its journal without them. No I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from autobid.service.controller.applying import apply_message
from autobid.service.controller.effects import Effects
from autobid.service.controller.shard import Shard
from autobid.service.formats.layout import JournalLayout
from autobid.service.formats.records import EventBatch, Record, SetAside, TableEdit
from autobid.service.ports.checkpoints import Checkpoint
from autobid.service.runtime.faults import RecordFault

T = TypeVar("T")
Culprits = dict[int, list[int]]
"""As in `SetAside.records`."""

# Each costs some replays, during which no stop fires. Past this, the rest go aside untried.
_MOST_SEARCHES = 20


@dataclass(frozen=True)
class JournalEntry:
    offset: int
    value: bytes
    record: Record | None
    """None if it is unreadable, or not the last piece of its record."""


@dataclass(frozen=True)
class Rehearsal:
    """A sound state, and the journal from there up to the record that failed."""

    number: int
    layout: JournalLayout
    start: Checkpoint
    entries: list[JournalEntry]
    from_a_tick: bool
    """Whether it starts just after a tick, so that no earlier state would offer more suspects."""

    def run(self, verdict: SetAside | None = None) -> tuple[Shard, Effects]:
        """The shard after the last entry, and what that entry caused."""
        shard = Shard.restore(self.number, self.layout, self.start)
        if verdict:
            shard.memory.set_aside.append(verdict)
        effects = Effects()
        for entry in self.entries:
            effects = apply_message(shard, entry.offset, entry.value)
        return shard, effects

    def works_without(self, culprits: Culprits) -> bool:
        try:
            self.run(SetAside(0, self.entries[-1].offset, culprits, problem=""))
        except RecordFault:
            return False
        return True

    def bad_edits(self) -> Culprits:
        """Each goes aside whole, since half an edit could lift a limit."""
        return {offset: [] for offset in self._bad_records(TableEdit)}

    def bad_events(self) -> Culprits:
        """Row by row, so that the other charges of their batches count."""
        culprits: Culprits = {offset: [] for offset in self._bad_records(EventBatch)}
        for entry in self.entries:
            if entry.offset in culprits and isinstance(entry.record, EventBatch):
                size = len(entry.record.events.batch)
                culprits[entry.offset] = self._bad_rows(culprits, entry.offset, size)
        return culprits

    def _bad_records(self, kind: type[Record]) -> list[int]:
        suspects = [each.offset for each in self.entries if type(each.record) is kind]
        return _fewest(suspects, lambda out: self.works_without({n: [] for n in out}))

    def _bad_rows(self, culprits: Culprits, offset: int, size: int) -> list[int]:
        return _fewest(
            range(size), lambda out: self.works_without(culprits | {offset: out})
        )


def _fewest(suspects: Sequence[T], works_without: Callable[[list[T]], bool]) -> list[T]:
    """The suspects that must go, the later rather than the earlier. None if that is no cure."""
    left = list(suspects)
    if not left or not works_without(left):
        return []
    culprits: list[T] = []
    for _ in range(_MOST_SEARCHES):
        # So many of the first may stay, and so many may not.
        good = 0
        bad = len(left)
        while bad - good > 1:
            middle = (good + bad) // 2
            if works_without(culprits + left[middle:]):
                good = middle
            else:
                bad = middle
        culprits.append(left[good])
        left = left[bad:]
        if works_without(culprits):
            return culprits
    return culprits + left
