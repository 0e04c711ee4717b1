"""The bytes of event messages to parsed events, as JSON or through a team's own decoder."""

import pkgutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from autobid.core.base.arrays import Ints
from autobid.errors import InputError
from autobid.service.ports.log import MAX_MESSAGE_BYTES

# Or one message could become a third of a million dead letters.
_MAX_EVENTS_IN_ARRAY = 10_000
_OPENS_OBJECT = ord("{")

BAD_JSON = (ValueError, RecursionError)
TOO_LARGE = f"the message is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes"
_BAD_ARRAY = (
    f"an array must hold only objects, and at most {_MAX_EVENTS_IN_ARRAY:,} events"
)

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


@dataclass(frozen=True)
class Unusable:
    position: int
    """Of its message, among those that were given."""
    payload: bytes
    problem: str


@dataclass(frozen=True)
class ParsedEvents:
    events: list[Any]
    positions: Ints
    """Of each event's message."""
    payloads: Sequence[bytes]
    """Each event's bytes, for its dead letter should it need one."""
    unusable: list[Unusable]


@dataclass(frozen=True)
class _Unreadable:
    """Stands in the place of an event."""

    problem: str


class MessageParser:
    def __init__(self, shape: Any, decoder_name: str | None) -> None:
        self._shape = shape
        self._from_json = msgspec.json.Decoder(shape).decode
        self._decoder_name = decoder_name
        self._decoder = _load_decoder(decoder_name) if decoder_name else None

    def parse(self, messages: Sequence[bytes]) -> ParsedEvents:
        """A message holds one event or an array of them. A bad event spoils no other."""
        longest = max(map(len, messages), default=0)
        if not self._decoder and longest <= MAX_MESSAGE_BYTES:
            # The usual batch, with one good event in each message, needs no loop in Python.
            with suppress(*BAD_JSON):
                events = list(map(self._from_json, messages))
                return ParsedEvents(events, np.arange(len(messages)), messages, [])
        return self._parse_singly(messages)

    def _parse_singly(self, messages: Sequence[bytes]) -> ParsedEvents:
        events = []
        positions = []
        payloads = []
        unusable = []
        for position, message in enumerate(messages):
            for payload, event in self._events_in(message):
                if isinstance(event, _Unreadable):
                    unusable.append(Unusable(position, payload, event.problem))
                else:
                    events.append(event)
                    positions.append(position)
                    payloads.append(payload)
        return ParsedEvents(events, np.array(positions, np.int64), payloads, unusable)

    def _events_in(self, message: bytes) -> list[tuple[bytes, Any]]:
        """Each event of a message, after its bytes."""
        if len(message) > MAX_MESSAGE_BYTES:
            return [(message, _Unreadable(TOO_LARGE))]
        if self._decoder:
            return [(message, event) for event in self._decode(self._decoder, message)]
        if message.lstrip().startswith(b"["):
            return self._events_in_array(message)
        return [(message, self._parse_json(message))]

    def _decode(self, decoder: Callable[[bytes], Any], message: bytes) -> list[Any]:
        try:
            found = msgspec.to_builtins(decoder(message), str_keys=True)
            listed = found if isinstance(found, list | tuple) else [found]
            return [msgspec.convert(event, self._shape) for event in listed]
        except Exception as error:  # someone else's code, on anyone's bytes
            # Not its `repr`, which can hold the whole message.
            cause = f"{type(error).__name__}: {error}"
            return [_Unreadable(f"{self._decoder_name} cannot read it: {cause}")]

    def _events_in_array(self, message: bytes) -> list[tuple[bytes, Any]]:
        try:
            elements = _split_array(message)
        except BAD_JSON as error:
            return [(message, _unreadable_json(error))]
        if len(elements) > _MAX_EVENTS_IN_ARRAY:
            return [(message, _Unreadable(_BAD_ARRAY))]
        payloads = list(map(bytes, elements))
        if any(payload[0] != _OPENS_OBJECT for payload in payloads):
            return [(message, _Unreadable(_BAD_ARRAY))]
        return [(payload, self._parse_json(payload)) for payload in payloads]

    def _parse_json(self, payload: bytes) -> Any:
        try:
            return self._from_json(payload)
        except BAD_JSON as error:
            return _unreadable_json(error)


def _unreadable_json(error: Exception) -> _Unreadable:
    if isinstance(error, RecursionError):
        return _Unreadable("the JSON is nested too deeply")
    if isinstance(error, msgspec.ValidationError):
        return _Unreadable(f"not an event: {error}")
    return _Unreadable(f"broken JSON: {error}")


def _load_decoder(name: str) -> Callable[[bytes], Any]:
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
