"""The model file: a version line, a checksum, then MessagePack. It holds numbers and names, never code."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import xxhash

from autobid.core.base.arrays import Floats
from autobid.errors import InputError
from autobid.models.ctr.features import Column
from autobid.models.ctr.hashing import MAX_KNOTS
from autobid.tables import replacing

VERSION = 1
MIN_BITS, MAX_BITS = 10, 28
_FIRST_LINE = re.compile(rb"autobid click model (\d+)\n")
_CHECKSUM_BYTES = 8

Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e300)]


class Header(msgspec.Struct, frozen=True):
    columns: Annotated[tuple[Column, ...], msgspec.Meta(min_length=1)]
    crosses: tuple[tuple[str, str], ...]
    bits: Annotated[int, msgspec.Meta(ge=MIN_BITS, le=MAX_BITS)]
    base_log_odds: Annotated[float, msgspec.Meta(gt=-1e3, lt=1e3)]
    """Added to every score, which is then for real traffic: sampling and click weight are undone."""
    learning_rate: Positive
    non_click_rate: Positive
    click_weight: Positive
    rows_learned: int = 0


class _Body(msgspec.Struct):
    header: Header
    used: bytes
    """One bit for each slot."""
    state: bytes
    """The used slots' weights and squared gradients, as little-endian doubles."""


def write_model(path: str | Path, header: Header, state: Floats) -> None:
    used = (state[:, 0] != 0) | (state[:, 1] != 0)
    kept = state.compress(used, axis=0).astype("<f8", copy=False)
    body = msgspec.msgpack.encode(
        _Body(header, np.packbits(used).tobytes(), kept.tobytes())
    )
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(
            [b"autobid click model %d\n" % VERSION, xxhash.xxh3_64_digest(body), body]
        )


def read_model(path: str | Path) -> tuple[Header, Floats]:
    try:
        with Path(path).open("rb") as file:
            _require_version(path, file.readline(40))
            checksum, body = file.read(_CHECKSUM_BYTES), file.read()
    except OSError as error:
        raise InputError(
            f"cannot read the model {path}: {error.strerror}. Check the path."
        ) from None
    try:
        if checksum != xxhash.xxh3_64_digest(body):
            raise ValueError("its checksum is wrong")
        return _decode(msgspec.msgpack.decode(body, type=_Body))
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(
            f"The model {path} is damaged ({error}). Copy it again, or retrain."
        ) from None


def _require_version(path: str | Path, line: bytes) -> None:
    found = _FIRST_LINE.fullmatch(line)
    if not found:
        raise InputError(
            f"{path} is not a click model. Make one with `autobid ctr train`."
        )
    if int(found[1]) != VERSION:
        raise InputError(
            f"{path} is a click model of version {int(found[1])}, and this autobid reads version "
            f"{VERSION}. Upgrade autobid, or train the model again."
        )


def _decode(body: _Body) -> tuple[Header, Floats]:
    # Compiled code trusts these shapes, and a NaN would become a bid.
    for column in body.header.columns:
        rising = all(
            -1e300 < low < high < 1e300 for low, high in pairwise(column.knots)
        )
        if not rising or len(column.knots) == 1 or len(column.knots) > MAX_KNOTS:
            raise ValueError(f"the quantiles of '{column.name}' are wrong")
    kept = np.frombuffer(body.state, "<f8").reshape(-1, 2)
    if (
        8 * len(body.used) != 2**body.header.bits
        or not np.isfinite(kept).all()
        or (kept[:, 1] < 0).any()
    ):
        raise ValueError("its weights are wrong")
    state = np.zeros((2**body.header.bits, 2))
    state[
        np.flatnonzero(np.unpackbits(np.frombuffer(body.used, np.uint8)).view(np.bool_))
    ] = kept
    return body.header, state
