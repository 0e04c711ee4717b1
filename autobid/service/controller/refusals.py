"""Dead letters for the events that the engine refused.

The journal holds only hashes of ids, so a letter has the events in that form, to be fed in again.
"""

import msgspec
import numpy as np

from autobid.core.base.instants import from_us
from autobid.core.engine import Engine
from autobid.core.events.batch import Events
from autobid.core.events.pricing import FOREIGN_CURRENCY
from autobid.core.events.timeliness import Refused
from autobid.service.formats.events import encode_events
from autobid.service.formats.messages import DeadLetter
from autobid.service.formats.records import EventBatch

_EVENTS_PER_LETTER = 1000  # far below the size at which a payload is cut


def refusal_letters(
    engine: Engine, record: EventBatch, refused: Refused
) -> list[DeadLetter]:
    if not refused.rows.size:
        return []
    problems = np.array(refused.problems)
    letters = []
    for problem in dict.fromkeys(refused.problems):
        events = record.events.batch.take(refused.rows[problems == problem])
        letters += _letters(engine, events, problem, record.time_us, record.origin)
    return letters


def foreign_letters(engine: Engine, tick_us: int) -> list[DeadLetter]:
    events = engine.foreign_events
    return _letters(engine, events, FOREIGN_CURRENCY, tick_us, "waiting charges")


def _letters(
    engine: Engine, events: Events, problem: str, time_us: int, origin: str
) -> list[DeadLetter]:
    letters = []
    for start in range(0, len(events), _EVENTS_PER_LETTER):
        piece = events.take(slice(start, start + _EVENTS_PER_LETTER))
        letter = DeadLetter(
            kind="refused_event",
            problem=problem,
            time=from_us(time_us),
            origin=origin,
            payload=encode_events(piece),
            preview=_preview(engine, piece),
        )
        letters.append(letter)
    return letters


def _preview(engine: Engine, events: Events) -> str:
    row = int(engine.rows_of_keys(events.campaign[:1])[0])
    first = {
        "campaign_id": engine.campaign_ids[row] if row >= 0 else None,
        "time": from_us(int(events.time_us[0])),
        "cost_micros": int(events.cost_micros[0]),
    }
    return msgspec.json.encode({"events": len(events), "first": first}).decode()
