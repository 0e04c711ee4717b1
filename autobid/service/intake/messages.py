"""Reading the JSON messages of the edit and switch topics, and saying where a message was."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import structlog
from xxhash import xxh3_64_intdigest

from autobid.core.base.instants import from_us
from autobid.service.formats.messages import DeadLetter
from autobid.service.formats.records import BadMessages, SourcePosition
from autobid.service.intake.parsing import BAD_JSON, TOO_LARGE
from autobid.service.journal.journal import open_journal
from autobid.service.ports.log import MAX_MESSAGE_BYTES, Batch
from autobid.service.runtime.context import Context
from autobid.service.runtime.topics import send_dead_letters

T = TypeVar("T")

_log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class SourceMessage(Generic[T]):
    offset: int
    payload: bytes
    content: T

    def position(self, source: str, batch: Batch) -> SourcePosition:
        digest = xxh3_64_intdigest(self.payload, self.offset)
        return SourcePosition.in_topic(source, self.offset, digest, batch.next_offset)


def place_of(topic: str, partition: int, offset: int) -> str:
    """Where a message is, as logs and dead letters show it."""
    return f"{topic}/{partition}@{offset}"


def read_messages(
    context: Context,
    topic: str,
    batch: Batch,
    decode: Callable[[bytes], T],
    kind: Literal["edit", "switch"],
) -> tuple[list[SourceMessage[T]], list[DeadLetter]]:
    """The messages that can be decoded, and dead letters of that kind for the others."""
    messages = []
    letters = []
    for offset, payload in zip(batch.offsets, batch.values, strict=True):
        try:
            messages.append(SourceMessage(offset, payload, _decode(payload, decode)))
        except BAD_JSON as error:
            place = place_of(topic, batch.partition, offset)
            now = from_us(context.clock.now_us())
            letters.append(DeadLetter(kind, str(error), now, place, payload))
    return messages, letters


async def set_aside_messages(context: Context, letters: list[DeadLetter]) -> None:
    """Send letters of one kind, and raise the alert."""
    if not letters:
        return
    first = letters[0]
    _log.error(
        "messages were set aside",
        count=len(letters),
        origin=first.origin,
        problem=first.problem,
    )
    await send_dead_letters(context.log, context.topics, letters)
    problem = (
        f"The {first.kind} at {first.origin} was set aside. "
        "`autobid dead-letters` says why."
    )
    journal = await open_journal(context)
    now_us = context.clock.now_us()
    await journal.submit({0: [BadMessages(now_us, first.kind, problem)]})


def _decode(payload: bytes, decode: Callable[[bytes], T]) -> T:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(TOO_LARGE)
    return decode(payload)
