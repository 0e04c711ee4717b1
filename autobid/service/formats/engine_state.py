"""A shard's state as bytes: a small head, and large parts that are named by their content.

A part that has not changed, such as a run of remembered ids or the curves, need not be stored again.
The head is MessagePack, arrays are NumPy's .npy without pickle, and tables are Arrow IPC.
"""

import io
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl
from xxhash import xxh3_128

from autobid.core.engine import Engine
from autobid.core.state import State
from autobid.errors import InputError

FORMAT = 1
_MAX_INLINE_BYTES = 16_384


@dataclass(frozen=True)
class Snapshot:
    head: bytes
    parts: dict[str, bytes]
    """Only those that are not stored yet."""
    names: list[str]
    """Every part that the head needs."""


class _Head(msgspec.Struct):
    format: int
    state: msgspec.Raw = msgspec.Raw()


def save(engine: Engine, stored: Container[str] = ()) -> Snapshot:
    parts: dict[str, bytes] = {}
    names: set[str] = set()

    def encode(value: Any) -> bytes | str:
        if isinstance(value, pl.DataFrame):
            data = value.write_ipc(None, compression="lz4").getvalue()
            value = np.frombuffer(data, np.uint8)
        if value.nbytes <= _MAX_INLINE_BYTES:
            return _npy(value)
        digest = xxh3_128(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).view(np.uint8).data)
        names.add(name := digest.hexdigest())
        if name not in stored and name not in parts:
            parts[name] = _npy(value)
        return name

    state = msgspec.Raw(msgspec.msgpack.encode(engine.state, enc_hook=encode))
    return Snapshot(msgspec.msgpack.encode(_Head(FORMAT, state)), parts, sorted(names))


def load(head: bytes, parts: Mapping[str, bytes]) -> Engine:
    def decode(kind: Any, value: bytes | str) -> Any:
        array = np.load(
            io.BytesIO(parts[value] if isinstance(value, str) else value),
            allow_pickle=False,
        )
        return pl.read_ipc(array.tobytes()).rechunk() if kind is pl.DataFrame else array

    return Engine.from_state(
        msgspec.msgpack.decode(_read_head(head).state, type=State, dec_hook=decode)
    )


def _read_head(head: bytes) -> _Head:
    decoded = msgspec.msgpack.decode(head, type=_Head)
    if decoded.format != FORMAT:
        raise InputError(
            f"The checkpoint has format {decoded.format}, and this release reads format {FORMAT}. "
            "Run the release that wrote it, or a later one."
        )
    return decoded


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
