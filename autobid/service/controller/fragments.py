"""Putting together a record that came in pieces."""

from autobid.core.base.instants import DAY_US
from autobid.service.formats.checkpoints import ShardMemory
from autobid.service.formats.records import Fragment

# By then its writer has died, and whoever took over has sent the record again.
_ABANDONED_AFTER_US = DAY_US


def assemble(memory: ShardMemory, fragment: Fragment) -> bytes | None:
    """The whole record, if this was its last piece. A piece that is out of turn is a repeat."""
    pieces = memory.fragments.get(fragment.record, [])
    if fragment.number != len(pieces):
        return None
    pieces.append(fragment)
    memory.fragments[fragment.record] = pieces
    if len(pieces) != fragment.total:
        return None
    del memory.fragments[fragment.record]
    return b"".join(piece.data for piece in pieces)


def drop_abandoned(memory: ShardMemory, now_us: int) -> None:
    memory.fragments = {
        name: pieces
        for name, pieces in memory.fragments.items()
        if pieces[0].time_us > now_us - _ABANDONED_AFTER_US
    }
