"""Feature values as UTF-8 text in memory, where compiled code can read them without a copy.

Every value is hashed from its text, whatever its type. That is why a row predicts the same from a
CSV file, a typed frame and a JSON object.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import nanoarrow
import numpy as np
import polars as pl

from autobid.errors import InputError
from autobid.models.ctr.text import Spans, locate_views


@dataclass(frozen=True)
class TextCells:
    spans: Spans
    """By column and row, the address and length of the text. A missing value is empty."""
    owner: object
    """Keeps that memory alive."""


def frame_cells(frame: pl.DataFrame, names: Sequence[str]) -> TextCells:
    spans = np.empty((len(names), frame.height, 2), np.int64)
    owners = []
    for name, out in zip(names, spans, strict=True):
        done = 0
        for array in nanoarrow.c_array_stream(_column_text(frame.get_column(name))):
            assert array.schema.format == "vu", (
                "polars hands text over as Arrow string views"
            )
            locate_views(
                np.array(array.buffers, np.int64),
                array.offset,
                out[done : done + array.length],
            )
            owners.append(array)
            done += array.length
        assert done == frame.height, (
            "a span that was not filled in would be read as an address"
        )
    return TextCells(spans, owners)


def row_cells(values: Sequence[object]) -> TextCells:
    """The cells of a single row, without the cost of building a frame."""
    texts = [_utf8(value) for value in values]
    memory = np.frombuffer(b"".join(texts), np.uint8)
    lengths = [len(text) for text in texts]
    spans = np.empty((len(texts), 1, 2), np.int64)
    spans[:, 0, 0] = list(accumulate(lengths[:-1], initial=memory.ctypes.data))
    spans[:, 0, 1] = lengths
    return TextCells(spans, memory)


def row_frame(names: Sequence[str], values: Sequence[object]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            name: [_utf8(value).decode()]
            for name, value in zip(names, values, strict=True)
        }
    )


def _column_text(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.String):
        return column
    if isinstance(column.dtype, pl.List | pl.Array):
        _require_plain(column.name, column.dtype.inner.base_type())
        return column.cast(pl.List(pl.String)).list.join(",")
    _require_plain(column.name, column.dtype.base_type())
    return column.cast(pl.String)


def _require_plain(name: str, dtype: object) -> None:
    if dtype in (pl.Struct, pl.List, pl.Array, pl.Object, pl.Binary, pl.Duration):
        raise InputError(
            f"The feature '{name}' holds {dtype} values. "
            "A feature is text, a number or a flat list "
            "of those: flatten the column, or leave it out of the model."
        )


def _utf8(value: object) -> bytes:
    return _value_text(value).encode(errors="replace")


def _value_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, list | tuple | np.ndarray):
        return ",".join(_value_text(item) for item in value)
    if isinstance(value, dict | set | bytes):
        raise InputError(
            f"A feature is text, a number or a list of those, not a {type(value).__name__}."
        )
    return str(value)
