"""What must be sent when journal records are set aside."""

from dataclasses import replace

import numpy as np
import polars as pl

from autobid.core.base.instants import from_us
from autobid.core.events.timeliness import Refused
from autobid.service.controller.blaming import JournalEntry, Rehearsal
from autobid.service.controller.changes import as_bids
from autobid.service.controller.effects import Effects
from autobid.service.controller.refusals import refusal_letters
from autobid.service.controller.shard import Shard
from autobid.service.formats.messages import DeadLetter
from autobid.service.formats.records import EventBatch, SetAside, TableEdit

_WITHDRAWN = "the edit that added it was set aside"


def aftermath(verdict: SetAside, rehearsal: Rehearsal, mended: Shard) -> Effects:
    letters = []
    for entry in rehearsal.entries:
        if entry.offset in verdict.records:
            letters += _letters(verdict, entry, mended)
    return Effects(_orphans(verdict, rehearsal, mended), dead_letters=letters)


def _letters(verdict: SetAside, entry: JournalEntry, shard: Shard) -> list[DeadLetter]:
    record = entry.record
    if isinstance(record, EventBatch):
        rows = verdict.records[entry.offset] or range(len(record.events.batch))
        refused = Refused(np.array(rows, np.int64), [verdict.problem] * len(rows))
        return refusal_letters(shard.engine, record, refused)
    what = type(record).__name__
    if isinstance(record, TableEdit):
        what = f"An edit of {record.table}"
    origin = f"journal {shard.layout.generation}/{shard.number}@{entry.offset}"
    problem = f"{what}: {verdict.problem}"
    time = from_us(verdict.time_us)
    return [DeadLetter("record", problem, time, origin, entry.value, preview=what)]


def _orphans(
    verdict: SetAside, rehearsal: Rehearsal, mended: Shard
) -> pl.DataFrame | None:
    """Zeros for live campaigns that are no longer known: nothing else would ever stop them."""
    before, _ = replace(rehearsal, entries=rehearsal.entries[:-1]).run()
    engine = before.engine
    rows = np.flatnonzero(engine.live & (mended.engine.rows_of_keys(engine.keys) < 0))
    if not rows.size:
        return None
    stopped = engine.describe(rows).with_columns(
        bid_micros=pl.lit(0, pl.Int64), reason=pl.lit(_WITHDRAWN)
    )
    return as_bids(mended, stopped, verdict.time_us)
