"""Rows that come as Python objects: dicts, JSON messages and pandas frames."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl

from autobid.core.base.arrays import Ints
from autobid.tables.headers import TableSchema, name_columns, spellings, squash
from autobid.tables.limits import require_size
from autobid.tables.source import Origin, PandasFrame, ReadOptions, Rows

MAX_RECORD_BYTES = 1 << 20
_MAX_UNKNOWN_KEYS = 100
_EXACT_FLOAT = 2**53
_decode = msgspec.json.Decoder().decode
_decode_object = msgspec.json.Decoder(dict).decode


def from_records(
    records: Sequence[Any],
    numbers: Ints,
    source: str,
    schema: TableSchema,
    options: ReadOptions,
) -> Rows:
    """Dicts or JSON messages as columns. One that is neither keeps its text in a `raw` column."""
    require_size(source, options, len(records))
    rows = _decoded(records)
    broken = {}
    for position, record in enumerate(rows):
        if type(record) is not dict:
            rows[position], problem = _as_dict(record)
            if problem:
                broken[position] = problem
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    if len(keys) > _MAX_UNKNOWN_KEYS and not schema.open_ended:
        # Rows that each bring their own keys would otherwise cost the square of their number.
        known = spellings(schema, options)
        keys[_MAX_UNKNOWN_KEYS:] = [
            key for key in keys[_MAX_UNKNOWN_KEYS:] if squash(str(key)) in known
        ]
    names = name_columns([_as_text(key) for key in keys], source)
    require_size(source, options, len(rows), len(names))
    make = _column_or_lists if schema.open_ended else column_of
    columns = [
        make(name, [row.get(key) for row in rows])
        for name, key in zip(names, keys, strict=True)
    ]
    frame = pl.DataFrame(columns or [pl.Series("raw", [None] * len(rows), pl.String)])
    absent = {}
    if schema.keeps_absent and any(len(row) != len(keys) for row in rows):
        for name, key in zip(names, keys, strict=True):
            absent[name] = np.array([key not in row for row in rows])
    return Rows(frame, numbers, source, Origin.RECORDS, broken, absent=absent)


def from_pandas(frame: PandasFrame, schema: TableSchema) -> pl.DataFrame:
    """Convert without the pyarrow that polars would need. As in pandas, NaN is an empty cell."""
    items = list(frame.items())
    names = name_columns([str(name) for name, _ in items], schema.name)
    return pl.DataFrame(
        [
            _from_pandas(name, item[1], schema)
            for name, item in zip(names, items, strict=True)
        ]
    )


def _from_pandas(name: str, column: Any, schema: TableSchema) -> pl.Series:
    if getattr(column.dtype, "tz", None) is not None:
        return pl.Series(name, column.to_numpy("datetime64[us]")).dt.replace_time_zone(
            "UTC"
        )
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return pl.Series(name, column.to_numpy("datetime64[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    make = _column_or_lists if schema.open_ended else column_of
    return make(name, column.astype(object).where(column.notna(), None).tolist())


def _decoded(records: Sequence[Any]) -> list[Any]:
    """The fast path, for JSON objects that are all sound. Otherwise the records as they are."""
    if (
        set(map(type, records)) == {bytes}
        and max(map(len, records)) <= MAX_RECORD_BYTES
    ):
        with suppress(ValueError, RecursionError):
            return list(map(_decode_object, records))
    return list(records)


def _as_dict(record: Any) -> tuple[Mapping[Any, Any], str | None]:
    value = record
    if isinstance(record, bytes | str):
        if len(record) > MAX_RECORD_BYTES:
            return _raw(
                record
            ), f"the record is larger than the limit of {MAX_RECORD_BYTES:,} bytes"
        try:
            value = _decode(record)
        except (ValueError, RecursionError) as error:
            return _raw(record), f"broken JSON ({error})"
    if isinstance(value, dict | Mapping):
        return value, None
    return _raw(record), "the record is not a JSON object"


def _raw(record: Any) -> dict[str, str | None]:
    return {"raw": (_as_text(record) or "")[:1000]}


def _column_or_lists(name: str, values: list[Any]) -> pl.Series:
    """A feature may hold several values, such as a user's tags."""
    if not any(type(value) is list for value in values):
        return column_of(name, values)
    lists = [
        value if type(value) is list else [] if value is None else [value]
        for value in values
    ]
    return pl.Series(
        name,
        [[_as_text(item) for item in items] for items in lists],
        pl.List(pl.String),
    )


def column_of(name: str, values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {str}:
            return pl.Series(name, values, pl.String)
        if kinds == {int}:
            return pl.Series(name, values, pl.Int64)
        if kinds == {bool}:
            return pl.Series(name, values, pl.Boolean)
        if kinds <= {int, float}:
            column = pl.Series(name, values, pl.Float64)
            if not (np.abs(column.to_numpy()) >= _EXACT_FLOAT).any():
                return column
    except (TypeError, OverflowError, UnicodeError):
        pass  # A huge integer or a lone surrogate: as text, it spoils only its own row.
    return pl.Series(name, [_as_text(value) for value in values], pl.String)


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_FLOAT:
        return str(int(value))
    try:
        text = (
            msgspec.json.encode(value).decode()
            if isinstance(value, list | dict)
            else str(value)
        )
    except (TypeError, ValueError, RecursionError):
        return f"<{type(value).__name__}>"
    return text.encode(errors="backslashreplace").decode()
