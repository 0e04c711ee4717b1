"""Source messages, in a team's own encoding and names, to rows of the public events table."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, get_args

import msgspec
import numpy as np
import polars as pl

from autobid.core.base.arrays import Ints
from autobid.errors import InputError
from autobid.service.ports.log import MAX_MESSAGE_BYTES
from autobid.service.settings.schema import EventField, EventSettings
from autobid.tables import ReadOptions, check_events
from autobid.tables.records import column_of

MAX_EVENTS_IN_ARRAY = (
    10_000  # or one message could become a third of a million dead letters
)

_UNITS_IN_CURRENCY = {"cents": 100, "millis": 1000, "micros": 1_000_000}
_UNIT_US = {
    "seconds": 1e6,
    "milliseconds": 1e3,
    "microseconds": 1.0,
    "nanoseconds": 1e-3,
}
# An event must read the same whichever others arrive with it, so nothing is left to be inferred.
_OPTIONS = ReadOptions(decimal=".")
_YEAR_NOT_FIRST = r"^\s*(?:[A-Za-z]+\W+)?\d\d?[-/.\s]"
_BAD_JSON = (ValueError, RecursionError)
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


@dataclass(frozen=True)
class Unusable:
    position: int  # of its message
    payload: bytes
    problem: str


@dataclass(frozen=True)
class Decoded:
    events: pl.DataFrame  # canonical; `row` indexes the two lists below
    positions: Ints
    payloads: Sequence[bytes]
    unusable: list[Unusable]


class EventDecoder:
    def __init__(self, settings: EventSettings) -> None:
        self._settings = settings
        self._paths = _paths(settings.fields)
        self._shape = _shape(list(self._paths.values()))
        self._from_json = msgspec.json.Decoder(self._shape).decode
        self._custom = _load(settings.decoder) if settings.decoder else None
        try:
            self._read_times(pl.Series([""]))
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"Check the settings events.time_format and events.timezone: {cause}"
            ) from None

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        """A message holds one event or an array of them. A bad event spoils no other."""
        unusable: list[Unusable] = []
        items, positions, payloads = self._parse(messages, unusable)
        table, problems = self._translate(self._table(items))
        checked = check_events(table, _OPTIONS)
        problems = (
            dict(zip(checked.bad_rows.tolist(), checked.bad["problem"], strict=True))
            | problems
        )
        events = checked.good
        if "ignore" in self._settings.types.values():
            problems = _without(problems, table["type"].eq_missing("ignore"))
        if problems:
            events = events.filter(~pl.col("row").is_in(list(problems)))
            unusable += [
                Unusable(positions[row], payloads[row], why)
                for row, why in problems.items()
            ]
        return Decoded(events, positions, payloads, unusable)

    def _parse(
        self, messages: Sequence[bytes], unusable: list[Unusable]
    ) -> tuple[list[Any], Ints, Sequence[bytes]]:
        if not self._custom and max(map(len, messages), default=0) <= MAX_MESSAGE_BYTES:
            try:
                return (
                    list(map(self._from_json, messages)),
                    np.arange(len(messages)),
                    messages,
                )
            except _BAD_JSON:
                pass
        items, positions, payloads = [], [], []
        for position, message in enumerate(messages):
            for payload, item in self._parse_one(message):
                if isinstance(item, str):
                    unusable.append(Unusable(position, payload, item))
                else:
                    items.append(item)
                    positions.append(position)
                    payloads.append(payload)
        return items, np.array(positions, np.int64), payloads

    def _parse_one(self, message: bytes) -> list[tuple[bytes, Any]]:
        """Each event of a message with its bytes. Text in place of an event says why it is unusable."""
        if len(message) > MAX_MESSAGE_BYTES:
            return [
                (
                    message,
                    f"the message is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes",
                )
            ]
        if self._custom:
            try:
                found = msgspec.to_builtins(self._custom(message), str_keys=True)
                listed = found if isinstance(found, list | tuple) else [found]
                return [
                    (message, msgspec.convert(item, self._shape)) for item in listed
                ]
            except Exception as error:  # someone else's code, on anyone's bytes
                return [
                    (message, f"{self._settings.decoder} cannot read it: {error!r}")
                ]
        if not message.lstrip().startswith(b"["):
            return [(message, self._parse_json(message))]
        try:
            elements = _decode_array(message)
        except _BAD_JSON as error:
            return [(message, _json_problem(error))]
        if len(elements) > MAX_EVENTS_IN_ARRAY or any(
            memoryview(item)[0] != ord("{") for item in elements
        ):
            return [
                (
                    message,
                    f"an array must hold only objects, and at most {MAX_EVENTS_IN_ARRAY:,} events",
                )
            ]
        return [
            (element, self._parse_json(element)) for element in map(bytes, elements)
        ]

    def _parse_json(self, payload: bytes) -> Any:
        try:
            return self._from_json(payload)
        except _BAD_JSON as error:
            return _json_problem(error)

    def _table(self, items: list[Any]) -> pl.DataFrame:
        columns = []
        for name, (first, *deeper) in self._paths.items():
            values = list(map(attrgetter(_attribute(first)), items))
            for key in map(_attribute, deeper):
                values = [getattr(value, key, None) for value in values]
            if values and (values[0] is not None or values.count(None) < len(values)):
                columns.append(column_of(name, values))
        given = {column.name for column in columns}
        required = [name for name in ("event_id", "time", "type") if name not in given]
        return pl.DataFrame(
            columns
            + [pl.Series(name, [None] * len(items), pl.String) for name in required]
        )

    def _translate(self, table: pl.DataFrame) -> tuple[pl.DataFrame, dict[int, str]]:
        """Put types, money and times into our terms. Also returns the rows whose times do not fit."""
        settings, columns = self._settings, table.to_dict()
        if settings.types:
            columns["type"] = columns["type"].cast(pl.String).replace(settings.types)
        if settings.default_type:
            columns["type"] = (
                columns["type"].cast(pl.String).fill_null(settings.default_type)
            )
        if units := _UNITS_IN_CURRENCY.get(settings.money_unit):
            for name in columns.keys() & {"cost", "price", "bid"}:
                amounts = (
                    columns[name].cast(pl.Float64, strict=False).fill_null(np.nan)
                    / units
                )
                columns[name] = amounts.set(columns[name].is_null(), None)
        problems = {}
        for name in ("charged_at", "time"):
            if (given := columns.get(name)) is None:
                continue
            if settings.time_format != "auto":
                columns[name] = self._read_times(given)
                unfit = columns[name].is_null() & given.is_not_null()
            elif given.dtype == pl.String:
                unfit = given.str.contains(_YEAR_NOT_FIRST)
            else:
                continue
            for row in np.flatnonzero(unfit.to_numpy() == 1).tolist():
                problems[row] = (
                    f"{name} {str(given[row])[:60]!r} does not fit time_format '{settings.time_format}'"
                )
        return pl.DataFrame(columns), problems

    def _read_times(self, given: pl.Series) -> pl.Series:
        pattern = self._settings.time_format
        if "%" not in pattern:
            time_us = given.cast(pl.Float64, strict=False) * _UNIT_US.get(pattern, 1.0)
            return (
                time_us.round()
                .cast(pl.Int64, strict=False)
                .cast(pl.Datetime("us", "UTC"))
            )
        times = given.cast(pl.String).str.to_datetime(
            pattern, time_unit="us", strict=False
        )
        if getattr(times.dtype, "time_zone", None):
            return times
        return times.dt.replace_time_zone(
            self._settings.timezone, ambiguous="earliest", non_existent="null"
        )


def _without(problems: dict[int, str], ignored: pl.Series) -> dict[int, str]:
    mask = ignored.to_numpy()
    return {row: why for row, why in problems.items() if not mask[row]}


def _json_problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    return f"{'not an event' if isinstance(error, msgspec.ValidationError) else 'broken JSON'}: {error}"


def _paths(mapped: Mapping[EventField, str]) -> dict[str, tuple[str, ...]]:
    """The keys that lead to each field. One that is not mapped keeps its name, unless another uses that."""
    paths: dict[str, tuple[str, ...]] = {
        name: tuple(path.split(".")) for name, path in mapped.items() if path
    }
    for name, path in paths.items():
        if any(other[: len(path)] == path != other for other in paths.values()):
            raise InputError(
                f"events.fields.{name} names an object that holds other fields. Name a value."
            )
    taken = {path[0] for path in paths.values()}
    return paths | {
        name: (name,)
        for name in get_args(EventField)
        if name not in mapped and name not in taken
    }


def _shape(paths: Sequence[tuple[str, ...]]) -> Any:
    """A struct of only the wanted fields, so that the parser skips the rest of a message."""
    keys = dict.fromkeys(path[0] for path in paths)
    fields = []
    for key in keys:
        deeper = [path[1:] for path in paths if path[0] == key and path[1:]]
        fields.append(
            (
                _attribute(key),
                (_shape(deeper) if deeper else str | int | float) | None,
                None,
            )
        )
    return msgspec.defstruct(
        "Event", fields, rename={_attribute(key): key for key in keys}, gc=False
    )


def _attribute(key: str) -> str:
    return f"key_{key.encode().hex()}"


def _load(name: str) -> Callable[[bytes], Any]:
    try:
        function: Callable[[bytes], Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot load events.decoder '{name}': {error}. "
            "Write it as module:function, with the module installed or on PYTHONPATH."
        ) from None
    if not callable(function):
        raise InputError(
            f"events.decoder '{name}' is not a function. Write it as module:function."
        )
    return function
