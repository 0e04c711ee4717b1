"""The journal's records: everything that can affect a bid. A shard's state is a pure function of its own."""

from typing import Any, Literal
from uuid import uuid4

import msgspec

from autobid.errors import InputError
from autobid.service.formats.messages import SwitchMessage
from autobid.service.ports.checkpoints import Checkpoint
from autobid.service.ports.log import MAX_MESSAGE_BYTES
from autobid.service.runtime.topics import chunks
from autobid.tables.catalogue import TableName

_FORMAT = 1
_FRAGMENT_BYTES = MAX_MESSAGE_BYTES * 9 // 10


class _Record(msgspec.Struct, frozen=True, tag=True):
    time_us: int  # by the writer's clock


class SourcePosition(msgspec.Struct, frozen=True):
    """Where an edit or switch was read, so that one which is read twice cannot undo a later one."""

    source: str
    position: int  # an offset, or a file's time of change
    digest: int
    end: int = 0  # for a topic: it held no more than this, as far as the reader knew


class Begin(_Record, frozen=True):
    """Starts every partition. It carries the state that an earlier generation left, if there was one."""

    head: bytes = b""
    parts: dict[str, bytes] = {}


class Seal(_Record, frozen=True):
    """Ends a partition: a new generation starts from the state at this record."""


class Configure(_Record, frozen=True):
    policy: dict[str, Any]
    rollout: dict[str, Any]


class EventBatch(_Record, frozen=True):
    events: bytes
    origin: str
    partitions: bytes = (
        b""  # each event's partition in the event topic, as 16-bit integers
    )


class TableEdit(_Record, frozen=True):
    table: TableName
    rows: bytes | None  # canonical; None if the whole table was unusable
    origin: SourcePosition | None = None
    problem: str = ""  # about the rows that were set aside
    set_aside: list[str] = []  # this shard's campaigns among those
    whole: bool = False  # it should list every campaign, as a file does
    first_curves: bytes | None = (
        None  # forecasts, for those of these campaigns that have no curve
    )


class SwitchEdit(_Record, frozen=True):
    switch: SwitchMessage
    origin: SourcePosition


class SourceGap(_Record, frozen=True):
    """Source events expired before they were read."""

    origin: str


class Tick(_Record, frozen=True):
    """Decide. The first record for a time wins."""

    behind: bool = False  # intake had not reached the end of the event topic
    source_ends: dict[int, int] = {}  # the end offset of each of its partitions


class Republish(_Record, frozen=True):
    """Send every live bid again, since the shard's last owner may have died before sending some."""


class Fragment(_Record, frozen=True):
    """A piece of a record that is too large for one message. The record counts at its last piece."""

    record: str
    number: int
    total: int
    data: bytes


Record = (
    Begin
    | Seal
    | Configure
    | EventBatch
    | TableEdit
    | SwitchEdit
    | SourceGap
    | Tick
    | Republish
    | Fragment
)
_decode = msgspec.msgpack.Decoder(Record).decode


class JournalLayout(msgspec.Struct, frozen=True):
    """On the layout topic, as JSON: which journal is in use."""

    generation: int
    shards: int
    state: Literal["preparing", "ready"]


class CheckpointHead(msgspec.Struct):
    format: int
    shards: int = 1
    memory: msgspec.Raw = msgspec.Raw()
    engine: bytes = b""


def shards_of(checkpoint: Checkpoint) -> int:
    return msgspec.msgpack.decode(checkpoint.head, type=CheckpointHead).shards


def encode_record(record: Record) -> list[bytes]:
    """One message, or several fragments."""
    whole = _encode(record)
    if len(whole) <= MAX_MESSAGE_BYTES:
        return [whole]
    name, pieces = uuid4().hex, list(chunks(whole, _FRAGMENT_BYTES))
    return [
        _encode(Fragment(record.time_us, name, number, len(pieces), bytes(piece)))
        for number, piece in enumerate(pieces)
    ]


def _encode(record: Record) -> bytes:
    return bytes([_FORMAT]) + msgspec.msgpack.encode(record)


def starts_begin(data: bytes) -> bool:
    """Whether a record's first bytes are those of a `Begin`."""
    return msgspec.msgpack.encode("type") + msgspec.msgpack.encode("Begin") in data[:20]


def decode_record(value: bytes) -> Record:
    """Raises ValueError for what no autobid wrote."""
    if not value or value[0] > 31:
        raise ValueError("it has no format number")
    if value[0] > _FORMAT:
        raise InputError(
            f"The journal has a record of format {value[0]}, but this autobid reads up to {_FORMAT}. "
            "Upgrade the controllers first."
        )
    record: Record = _decode(memoryview(value)[1:])
    return record
