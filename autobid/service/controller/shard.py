"""One shard as a state machine: journal records in, bids and reports out. No clock and no I/O."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from autobid.core.base.arrays import Bools, Ints, Keys
from autobid.core.base.instants import DAY_US, HOUR_US, LONG_AGO_US, MINUTE_US
from autobid.core.campaigns.rollout import Rollout
from autobid.core.campaigns.switches import Switch
from autobid.core.engine import Engine
from autobid.core.events.batch import Events
from autobid.core.policy import Policy
from autobid.errors import InputError
from autobid.service.controller import reporting
from autobid.service.controller.bids import stamp_bids
from autobid.service.controller.memory import Memory
from autobid.service.formats import engine_state as snapshot
from autobid.service.formats import records
from autobid.service.formats.messages import DeadLetter, make_version
from autobid.service.formats.records import JournalLayout, Record
from autobid.service.formats.reports import (
    ActiveAlert,
    Report,
    TickStatus,
    unpack_frame,
)
from autobid.service.intake.first_curves import adopt_first_curves
from autobid.service.ports.checkpoints import Checkpoint

_FORMAT = 1
_CLOCK_SKEW_US = (
    5 * MINUTE_US
)  # a charge dated this little ahead of intake's clock can still stop a campaign
_EXAMPLES = 5


@dataclass(frozen=True)
class Effects:
    """What one record caused."""

    bids: pl.DataFrame | None = None  # in the fields of `Bid`
    reports: Iterable[
        Report
    ] = ()  # packed only when read, so that bids need not wait for them
    dead_letters: list[DeadLetter] = field(default_factory=list)
    warnings: list[ActiveAlert] = field(default_factory=list)
    status: TickStatus | None = None  # if it was a tick


class Shard:
    def __init__(self, number: int, layout: JournalLayout) -> None:
        self.number = number
        self.layout = layout
        self.memory = Memory()
        self.engine = Engine()

    @classmethod
    def restore(
        cls, number: int, layout: JournalLayout, checkpoint: Checkpoint
    ) -> Self:
        shard = cls(number, layout)
        head = msgspec.msgpack.decode(checkpoint.head, type=records.CheckpointHead)
        if head.format > _FORMAT:
            raise InputError(
                f"A checkpoint has format {head.format}, but this autobid reads up to {_FORMAT}. Upgrade it."
            )
        shard.memory = msgspec.msgpack.decode(head.memory, type=Memory)
        shard.engine = snapshot.load(head.engine, checkpoint.parts)
        return shard

    def checkpoint(self, stored: Container[str] = ()) -> Checkpoint:
        saved = snapshot.save(self.engine, stored)
        memory = msgspec.Raw(msgspec.msgpack.encode(self.memory))
        head = records.CheckpointHead(_FORMAT, self.layout.shards, memory, saved.head)
        return Checkpoint(
            self.version,
            msgspec.msgpack.encode(head),
            frozenset(saved.names),
            saved.parts,
        )

    @property
    def version(self) -> int:
        return make_version(self.layout.generation, max(self.memory.offset, 0))

    @property
    def tick_us(self) -> int:
        return LONG_AGO_US if self.engine.tick_us is None else self.engine.tick_us

    def apply(self, offset: int, value: bytes) -> Effects:
        memory = self.memory
        if memory.sealed:
            return Effects()
        try:
            record: Record | None = records.decode_record(value)
            if isinstance(record, records.Fragment):
                whole = memory.assemble(record)
                record = records.decode_record(whole) if whole else None
        except InputError:
            raise
        except ValueError as error:
            record = None
            memory.lose(
                "journal_gap", f"Journal record {offset} is unreadable ({error})."
            )
        memory.offset, memory.digest = offset, xxh3_64_intdigest(value)
        if record is None or memory.begun == isinstance(record, records.Begin):
            return Effects()
        return self._apply(record)

    def _apply(self, record: Record) -> Effects:
        memory = self.memory
        memory.clock_us = max(memory.clock_us, record.time_us)
        match record:
            case records.EventBatch():
                return self._observe(record)
            case records.Tick() if record.time_us > self.tick_us:
                return self._tick(record)
            case records.TableEdit() if memory.is_news(record.origin, record.time_us):
                return self._urgent(record.time_us, warnings=self._edit(record))
            case records.SwitchEdit() if memory.is_news(record.origin, record.time_us):
                self._switch(record)
                return self._urgent(record.time_us)
            case records.Configure():
                return self._configure(record)
            case records.Republish():
                described = self.engine.describe(np.flatnonzero(self.engine.live))
                return Effects(self._stamp(described, record.time_us))
            case records.SourceGap():
                memory.lose(
                    "source_gap",
                    f"Events of {record.origin} expired before they were read.",
                )
            case records.Begin():
                self._begin(record)
            case records.Seal():
                memory.sealed = True
        return Effects()

    def _begin(self, record: records.Begin) -> None:
        if record.head:
            left = Shard.restore(
                self.number, self.layout, Checkpoint(0, record.head, parts=record.parts)
            )
            self.engine, self.memory = (
                left.engine,
                left.memory.carried_into(self.memory),
            )
        self.memory.begun = True

    def _configure(self, record: records.Configure) -> Effects:
        was_live = self.engine.live
        policy = record.policy | (
            {"require_opening_spend": True} if self.memory.lost_its_books else {}
        )
        self.engine.policy = msgspec.convert(policy, Policy)
        self.engine.set_rollout(msgspec.convert(record.rollout, Rollout))
        withdrawn = was_live & ~self.engine.live
        return self._changes(
            np.union1d(np.flatnonzero(withdrawn), self._pending()),
            record.time_us,
            was_live,
        )

    def _observe(self, record: records.EventBatch) -> Effects:
        events = Events.from_bytes(record.events)
        refused = self.engine.observe(events)
        self.memory.count(len(events), min(int(events.time_us.max()), record.time_us))
        self.memory.watch.note(record.partitions, events.campaign)
        letters = (
            reporting.refusals(self.engine, events, refused, record)
            if refused.rows.size
            else []
        )
        return self._urgent(record.time_us, dead_letters=letters)

    def _edit(self, record: records.TableEdit) -> list[ActiveAlert]:
        problems, bad_ids, warnings = [record.problem], list(record.set_aside), []
        if record.rows is not None:
            rows = unpack_frame(record.rows)
            if record.table == "live_bids":
                self.engine.set_live_bids(rows)
            elif (refused := self.engine.update(**{record.table: rows})).height:
                problems.append("Campaign '{}' was refused: {}".format(*refused.row(0)))
                bad_ids += refused["campaign_id"].to_list()
            if record.first_curves:
                adopt_first_curves(self.engine, unpack_frame(record.first_curves))
            if record.whole:
                warnings = reporting.missing_campaigns(
                    self.engine, rows["campaign_id"], record.set_aside
                )
        source = f"{record.table} from {record.origin.source if record.origin else 'a request'}"
        self.memory.bad_rows.pop(source, None)
        if message := " ".join(filter(None, problems)):
            warnings.append(
                ActiveAlert(
                    "bad_rows", message, len(bad_ids), tuple(bad_ids[:_EXAMPLES])
                )
            )
            # A file stays wrong until it is replaced, but a bad message is only news for a while.
            until_us = None if source.endswith(" file") else record.time_us + HOUR_US
            self.memory.bad_rows[source] = warnings[-1], until_us
        return warnings

    def _switch(self, record: records.SwitchEdit) -> None:
        message = record.switch
        self.engine.switch(
            Switch(message.action, message.market, message.campaign_id, message.bids)
        )
        self.memory.switches_seen = record.origin.position + 1
        if (scope := (message.market, message.campaign_id)) not in self.memory.switched:
            self.memory.switched.append(scope)

    def _pending(self) -> Ints:
        return self.engine.pending(self.memory.clock_us + _CLOCK_SKEW_US)

    def _urgent(self, time_us: int, **others: Any) -> Effects:
        return replace(self._changes(self._pending(), time_us), **others)

    def _changes(
        self, rows: Ints, time_us: int, was_live: Bools | None = None
    ) -> Effects:
        """Report rows that changed between ticks, and publish those that are or were live."""
        if not rows.size:
            return Effects()
        live = self.engine.live[rows]
        described = self.engine.describe(rows).with_columns(live=live)
        reports = reporting.pack(
            self.number, self.version, time_us, [("decisions", described)]
        )
        sent = live if was_live is None else was_live[rows]
        return Effects(self._stamp(described.filter(sent), time_us), reports)

    def _tick(self, record: records.Tick) -> Effects:
        engine, memory, now_us, last_us = (
            self.engine,
            self.memory,
            record.time_us,
            self.tick_us,
        )
        own_alerts = memory.alerts(record, self._serving)
        blind = any(alert.kind != "bad_rows" for alert in own_alerts)
        # The tick knows nothing of charges dated after it, and must not undo the stops that they caused.
        through_us = memory.clock_us + _CLOCK_SKEW_US
        decisions = engine.tick(now_us, blind=blind, stops_through_us=through_us)
        described = engine.describe()
        # Each live bid is sent again daily, so that it never ages out of the topic. Those under a switch
        # are sent too, because the index writers hold back whatever was decided before it.
        again = (
            reporting.in_turn(engine.keys, last_us, now_us, DAY_US) | self._switched()
        )
        sent = np.where(decisions.live, decisions.changed | again, decisions.was_live)
        status = reporting.status(
            described, decisions, memory, self.layout.shards, own_alerts, blind
        )
        frames = reporting.tick_frames(engine, described, decisions, last_us, now_us)
        memory.start_interval(now_us)
        return Effects(
            self._stamp(described.filter(sent), now_us),
            reporting.pack(self.number, self.version, now_us, frames, status),
            status=status,
        )

    def _serving(self, campaigns: Keys) -> int:
        rows = self.engine.rows_of_keys(campaigns)
        return int(np.count_nonzero(self.engine.bid_micros[rows[rows >= 0]]))

    def _switched(self) -> Bools:
        covered = np.zeros(len(self.engine.keys), np.bool_)
        for market, campaign_id in self.memory.switched:
            covered |= self.engine.covered_by(Switch("resume", market, campaign_id))
        return covered

    def _stamp(self, described: pl.DataFrame, time_us: int) -> pl.DataFrame | None:
        if described.is_empty():
            return None
        return stamp_bids(described, self.version, time_us, self.memory.switches_seen)
