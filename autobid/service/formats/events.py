"""A batch of events as it is stored: each column's name, NumPy type and bytes, in MessagePack.

Arrow IPC would describe itself as well, but costs ten times the time and eight times the bytes
for the small batches of a quiet feed.
"""

from typing import Any

import msgspec
import numpy as np

from autobid.core.events.batch import Events
from autobid.service.formats.upgrades.events import RAW_EVENT_BYTES

# A dead letter's payload ends in padding, whose last byte gives its length.
_END = b"\1"
_LONG_END = b"\0\2"

PackedColumns = dict[str, tuple[str, bytes]]

COLUMN_TYPES = {name: empty.dtype.str for name, empty in Events().to_stored().items()}


class StoredEvents:
    """Events as a field of a record. msgspec would store a bare dataclass by its Python names."""

    __slots__ = ("batch",)

    def __init__(self, batch: Events) -> None:
        self.batch = batch


def pack_events(events: Events) -> dict[str, tuple[str, memoryview]]:
    packed = {}
    for name, column in events.to_stored().items():
        dtype = COLUMN_TYPES[name]
        packed[name] = (dtype, np.ascontiguousarray(column, dtype).data)
    return packed


def unpack_events(document: Any) -> Events:
    """Raises ValueError unless it has exactly the declared columns, with their types."""
    packed = msgspec.convert(document, PackedColumns)
    try:
        columns = {
            name: np.frombuffer(data, dtype) for name, (dtype, data) in packed.items()
        }
    except TypeError as error:
        raise ValueError(f"a column of events has an unknown type: {error}") from error
    return Events.from_stored(columns)


def encode_events(events: Events) -> bytes:
    """For a dead letter's payload. The letter's format version covers it."""
    payload = msgspec.msgpack.encode(pack_events(events))
    # The first release reads no version here, and takes any multiple of its events' size for its
    # own. A stale copy of it would resend garbage as charges, so the size is never such a multiple.
    fits_format_1 = (len(payload) + 1) % RAW_EVENT_BYTES == 0
    return payload + (_LONG_END if fits_format_1 else _END)


def decode_events(payload: bytes) -> Events:
    return unpack_events(msgspec.msgpack.decode(payload[: -payload[-1]]))
