"""The model file: a version line, a checksum, then MessagePack: numbers and names, never code."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import xxhash
from msgspec import field
from msgspec.structs import asdict

from autobid.core.base.arrays import Floats
from autobid.errors import InputError
from autobid.models.ctr.features import Column
from autobid.models.ctr.hashing import MAX_KNOTS
from autobid.tables import replacing
from autobid.versioning import Format, NewerFormat, Stored, UpgradingDecoder

FORMAT = Format("a click model", upgrades=())

MIN_BITS = 10
MAX_BITS = 28  # the state then takes 4 GiB

_FIRST_LINE = re.compile(rb"autobid click model (\d+)\n")
_MOST_FIRST_LINE_BYTES = 40  # so that another kind of file is not read whole
_CHECKSUM_BYTES = 8
_STATE_DTYPE = "<f8"
_HUGE = 1e300  # the difference of two numbers within this is still finite
_MOST_LOG_ODDS = 1e3  # far beyond any click rate

_Positive = Annotated[float, msgspec.Meta(gt=0, lt=_HUGE)]
_Bits = Annotated[int, msgspec.Meta(ge=MIN_BITS, le=MAX_BITS)]
_LogOdds = Annotated[float, msgspec.Meta(gt=-_MOST_LOG_ODDS, lt=_MOST_LOG_ODDS)]


class Header(msgspec.Struct, frozen=True):
    columns: tuple[Column, ...]
    crosses: tuple[tuple[str, str], ...]
    bits: int
    base_log_odds: float
    """Added to every score, which is then for real traffic: sampling and click weight undone."""
    learning_rate: float
    non_click_rate: float
    click_weight: float
    rows_learned: int = 0


class _StoredColumn(Stored, frozen=True):
    name: str = field(name="name")
    knots: tuple[float, ...] = field(name="knots")


_Columns = Annotated[tuple[_StoredColumn, ...], msgspec.Meta(min_length=1)]


class _StoredHeader(Stored, frozen=True):
    columns: _Columns = field(name="columns")
    crosses: tuple[tuple[str, str], ...] = field(name="crosses")
    bits: _Bits = field(name="bits")
    base_log_odds: _LogOdds = field(name="base_log_odds")
    learning_rate: _Positive = field(name="learning_rate")
    non_click_rate: _Positive = field(name="non_click_rate")
    click_weight: _Positive = field(name="click_weight")
    rows_learned: int = field(name="rows_learned")


class StoredClickModel(Stored, frozen=True):
    header: _StoredHeader = field(name="header")
    used: bytes = field(name="used")
    """One bit for each slot."""
    state: bytes = field(name="state")
    """The used slots' weights and squared gradients."""


_decoder = UpgradingDecoder[StoredClickModel](FORMAT, StoredClickModel)


def write_model(path: str | Path, header: Header, state: Floats) -> None:
    used = (state[:, 0] != 0) | (state[:, 1] != 0)
    kept = state.compress(used, axis=0).astype(_STATE_DTYPE, copy=False)
    stored = StoredClickModel(
        header=_to_stored(header),
        used=np.packbits(used).tobytes(),
        state=kept.tobytes(),
    )
    body = msgspec.msgpack.encode(stored)
    first_line = b"autobid click model %d\n" % FORMAT.version
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines([first_line, xxhash.xxh3_64_digest(body), body])


def read_model(path: str | Path) -> tuple[Header, Floats]:
    try:
        with Path(path).open("rb") as file:
            version = _version(path, file.readline(_MOST_FIRST_LINE_BYTES))
            checksum = file.read(_CHECKSUM_BYTES)
            body = file.read()
    except OSError as error:
        raise InputError(
            f"cannot read the model {path}: {error.strerror}. Check the path."
        ) from None
    try:
        FORMAT.require_readable(version)
        if checksum != xxhash.xxh3_64_digest(body):
            raise ValueError("its checksum is wrong")
        stored = _decoder.decode(body, version)
        return _checked_header(stored.header), _checked_state(stored)
    except NewerFormat as error:
        raise NewerFormat(f"{path}: {error}") from None
    except ValueError as error:
        raise InputError(
            f"The model {path} is damaged ({error}). Copy it again, or retrain."
        ) from None


def _version(path: str | Path, first_line: bytes) -> int:
    found = _FIRST_LINE.fullmatch(first_line)
    if not found:
        raise InputError(
            f"{path} is not a click model. Make one with `autobid ctr train`."
        )
    return int(found[1])


def _to_stored(header: Header) -> _StoredHeader:
    fields = asdict(header)
    columns = [_StoredColumn(**asdict(column)) for column in header.columns]
    fields["columns"] = tuple(columns)
    return _StoredHeader(**fields)


# Compiled code trusts the shapes that these two check, and a NaN would become a bid.


def _checked_header(stored: _StoredHeader) -> Header:
    for column in stored.columns:
        knots = column.knots
        rising = all(-_HUGE < low < high < _HUGE for low, high in pairwise(knots))
        if not rising or len(knots) == 1 or len(knots) > MAX_KNOTS:
            raise ValueError(f"the quantiles of '{column.name}' are wrong")
    return msgspec.convert(stored, Header, from_attributes=True)


def _checked_state(stored: StoredClickModel) -> Floats:
    slots = 2**stored.header.bits
    used = np.unpackbits(np.frombuffer(stored.used, np.uint8)).view(np.bool_)
    kept = np.frombuffer(stored.state, _STATE_DTYPE).reshape(-1, 2)
    squared_gradients = kept[:, 1]
    is_sound = np.isfinite(kept).all() and not (squared_gradients < 0).any()
    if len(used) != slots or not is_sound:
        raise ValueError("its weights are wrong")
    state = np.zeros((slots, 2))
    state[np.flatnonzero(used)] = kept
    return state
