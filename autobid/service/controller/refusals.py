"""Dead letters for the events that the engine refused.

The journal holds only hashes of ids, so a letter has the events in that form, to be fed in again.
"""

import msgspec
import numpy as np

from autobid.core.base.instants import from_us
from autobid.core.engine import Engine
from autobid.core.events.batch import Events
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
        rows = refused.rows[problems == problem]
        for start in range(0, rows.size, _EVENTS_PER_LETTER):
            events = record.events.batch.take(rows[start : start + _EVENTS_PER_LETTER])
            letter = DeadLetter(
                kind="refused_event",
                problem=problem,
                time=from_us(record.time_us),
                origin=record.origin,
                payload=encode_events(events),
                preview=_preview(engine, events),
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
