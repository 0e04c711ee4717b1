"""Reading the dead letters, and feeding the events among them in again."""

from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import msgspec

from autobid.core.events.batch import Events
from autobid.service.formats.messages import DeadLetter
from autobid.service.intake.decoding import EventDecoder
from autobid.service.intake.events import timely_events
from autobid.service.intake.journaling import journal_events
from autobid.service.runtime.context import Context
from autobid.service.runtime.topics import read_to_end

_ORIGIN = "dead letters"


@dataclass
class Resent:
    events: int = 0
    still_unusable: Counter[str] = field(default_factory=Counter)  # by problem


async def read_dead_letters(
    context: Context, start: int = 0
) -> AsyncIterator[dict[int, DeadLetter]]:
    """Batches of letters by their offsets."""
    decode = msgspec.json.Decoder(DeadLetter).decode
    async for batch in read_to_end(
        context.log, context.topics.dead_letters.name, start=start
    ):
        yield dict(zip(batch.offsets, map(decode, batch.values), strict=True))


async def resend_events(context: Context, start: int = 0) -> Resent:
    """Read the events with today's settings. Doing so twice is harmless, since each counts once.

    Edits are not sent again: they would overwrite the rows that corrected them.
    """
    decoder, resent = EventDecoder(context.settings.events), Resent()
    async for letters in read_dead_letters(context, start):
        whole = [letter for letter in letters.values() if not letter.truncated]
        decoded = decoder.decode(
            [letter.payload for letter in whole if letter.kind == "event"]
        )
        events, untimely, _ = timely_events(context, decoded)
        refused = [
            Events.from_bytes(letter.payload)
            for letter in whole
            if letter.kind == "refused_event"
        ]
        events = Events.concat([events, *refused])
        await journal_events(context, events, _ORIGIN)
        resent.events += len(events)
        resent.still_unusable.update(
            item.problem for item in decoded.unusable + untimely
        )
        resent.still_unusable.update(
            letter.problem for letter in letters.values() if letter.truncated
        )
    return resent
