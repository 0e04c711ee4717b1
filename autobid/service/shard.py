"""One shard as a state machine: journal records in, bids and reports out. No clock and no I/O."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from autobid.core import snapshot
from autobid.core.arrays import DAY_US, HOUR_US, LONG_AGO_US, MINUTE_US, Bools, Ints, Keys
from autobid.core.engine import Engine
from autobid.core.events import Events
from autobid.core.policy import Policy
from autobid.core.switches import Rollout, Switch
from autobid.errors import InputError
from autobid.service import records, reporting
from autobid.service.bids import stamp_bids
from autobid.service.first_curves import adopt_first_curves
from autobid.service.memory import Memory
from autobid.service.messages import DeadLetter, make_version
from autobid.service.ports import Checkpoint
from autobid.service.records import Layout, Record
from autobid.service.reports import ActiveAlert, Report, Status, unpack_frame

_FORMAT = 1
_CLOCK_SKEW_US = 5 * MINUTE_US  # a charge dated this little ahead of intake's clock can still stop a campaign
_EXAMPLES = 5


@dataclass(frozen=True)
class Outcome:
    """What one record caused."""

    bids: pl.DataFrame | None = None  # in the fields of `Bid`
    reports: Iterable[Report] = ()  # packed only when read, so that bids need not wait for them
    dead_letters: list[DeadLetter] = field(default_factory=list)
    warnings: list[ActiveAlert] = field(default_factory=list)
    status: Status | None = None  # if it was a tick


class Shard:
    def __init__(self, number: int, layout: Layout) -> None:
        self.number = number
        self.layout = layout
        self.memory = Memory()
        self.engine = Engine()

    @classmethod
    def restore(cls, number: int, layout: Layout, checkpoint: Checkpoint) -> Self:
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
        return Checkpoint(self.version, msgspec.msgpack.encode(head), frozenset(saved.names), saved.parts)

    @property
    def version(self) -> int:
        return make_version(self.layout.generation, max(self.memory.offset, 0))

    @property
    def tick_us(self) -> int:
        return LONG_AGO_US if self.engine.state.tick_us is None else self.engine.state.tick_us

    def apply(self, offset: int, value: bytes) -> Outcome:
        memory = self.memory
        if memory.sealed:
            return Outcome()
        try:
            record: Record | None = records.decode_record(value)
            if isinstance(record, records.Fragment):
                whole = memory.assemble(record)
                record = records.decode_record(whole) if whole else None
        except InputError:
            raise
        except ValueError as error:
            record = None
            memory.lose("journal_gap", f"Journal record {offset} is unreadable ({error}).")
        memory.offset, memory.digest = offset, xxh3_64_intdigest(value)
        if record is None or memory.begun == isinstance(record, records.Begin):
            return Outcome()
        return self._apply(record)

    def _apply(self, record: Record) -> Outcome:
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
                described = self.engine.describe(np.flatnonzero(self._live()))
                return Outcome(self._stamp(described, record.time_us))
            case records.SourceGap():
                memory.lose("source_gap", f"Events of {record.origin} expired before they were read.")
            case records.Begin():
                self._begin(record)
            case records.Seal():
                memory.sealed = True
        return Outcome()

    def _begin(self, record: records.Begin) -> None:
        if record.head:
            left = Shard.restore(self.number, self.layout, Checkpoint(0, record.head, parts=record.parts))
            self.engine, self.memory = left.engine, left.memory.carried_into(self.memory)
        self.memory.begun = True

    def _configure(self, record: records.Configure) -> Outcome:
        was_live = self._live()
        policy = record.policy | ({"require_opening_spend": True} if self.memory.lost_its_books else {})
        self.engine.policy = msgspec.convert(policy, Policy)
        self.engine.set_rollout(msgspec.convert(record.rollout, Rollout))
        withdrawn = was_live & ~self._live()
        return self._changes(np.union1d(np.flatnonzero(withdrawn), self._pending()), record.time_us, was_live)

    def _live(self) -> Bools:
        """The engine takes a campaign back into shadow at its next tick, but a rollback must not wait."""
        return self.engine.state.bids.live & self.engine.state.orders.holds.selected

    def _observe(self, record: records.EventBatch) -> Outcome:
        events = Events.from_bytes(record.events)
        refused = self.engine.observe(events)
        self.memory.count(len(events), min(int(events.time_us.max()), record.time_us))
        self.memory.watch.note(record.partitions, events.campaign)
        letters = reporting.refusals(self.engine, events, refused, record) if refused.rows.size else []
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
                warnings = reporting.missing_campaigns(self.engine, rows["campaign_id"], record.set_aside)
        source = f"{record.table} from {record.origin.source if record.origin else 'a request'}"
        self.memory.bad_rows.pop(source, None)
        if message := " ".join(filter(None, problems)):
            warnings.append(ActiveAlert("bad_rows", message, len(bad_ids), tuple(bad_ids[:_EXAMPLES])))
            # A file stays wrong until it is replaced, but a bad message is only news for a while.
            until_us = None if source.endswith(" file") else record.time_us + HOUR_US
            self.memory.bad_rows[source] = warnings[-1], until_us
        return warnings

    def _switch(self, record: records.SwitchEdit) -> None:
        message = record.switch
        bids = pl.DataFrame(
            {"campaign_id": list(message.bids), "bid_micros": list(message.bids.values())},
            {"campaign_id": pl.String, "bid_micros": pl.Int64},
        )
        self.engine.switch(Switch(message.action, message.market, message.campaign_id, bids))
        self.memory.switches_seen = record.origin.position + 1
        if (scope := (message.market, message.campaign_id)) not in self.memory.switched:
            self.memory.switched.append(scope)

    def _pending(self) -> Ints:
        return self.engine.pending(self.memory.clock_us + _CLOCK_SKEW_US)

    def _urgent(self, time_us: int, **others: Any) -> Outcome:
        return replace(self._changes(self._pending(), time_us), **others)

    def _changes(self, rows: Ints, time_us: int, was_live: Bools | None = None) -> Outcome:
        """Report rows that changed between ticks, and publish those that are or were live."""
        if not rows.size:
            return Outcome()
        live = self._live()[rows]
        described = self.engine.describe(rows).with_columns(live=live)
        reports = reporting.pack(self.number, self.version, time_us, [("decisions", described)])
        sent = live if was_live is None else was_live[rows]
        return Outcome(self._stamp(described.filter(sent), time_us), reports)

    def _tick(self, record: records.Tick) -> Outcome:
        engine, memory, now_us, last_us = self.engine, self.memory, record.time_us, self.tick_us
        was_live = engine.state.bids.live.copy()
        own_alerts = memory.alerts(record, self._serving)
        blind = any(alert.kind != "bad_rows" for alert in own_alerts)
        decisions = engine.tick(now_us, blind=blind)
        # The tick knows nothing of charges dated after it, and must not undo the stops that they caused.
        stopped = self._pending()
        decisions.changed[stopped], decisions.bid_micros[stopped] = (
            True,
            engine.state.bids.bid_micros[stopped],
        )
        described = engine.describe()
        # Each live bid is sent again daily, so that it never ages out of the topic. Those under a switch
        # are sent too, because the index writers hold back whatever was decided before it.
        again = reporting.in_turn(engine.keys, last_us, now_us, DAY_US) | self._switched()
        sent = np.where(decisions.live, decisions.changed | again, was_live)
        status = reporting.status(described, decisions, memory, self.layout.shards, own_alerts, blind)
        frames = reporting.tick_frames(engine, described, decisions, last_us, now_us)
        memory.start_interval(now_us)
        return Outcome(
            self._stamp(described.filter(sent), now_us),
            reporting.pack(self.number, self.version, now_us, frames, status),
            status=status,
        )

    def _serving(self, campaigns: Keys) -> int:
        rows = self.engine.state.accounts.roster.index.rows(campaigns)
        return int(np.count_nonzero(self.engine.state.bids.bid_micros[rows[rows >= 0]]))

    def _switched(self) -> Bools:
        covered = np.zeros(len(self.engine.keys), np.bool_)
        for market, campaign_id in self.memory.switched:
            covered |= Switch("resume", market, campaign_id).covers(self.engine.state.accounts.roster)
        return covered

    def _stamp(self, described: pl.DataFrame, time_us: int) -> pl.DataFrame | None:
        if described.is_empty():
            return None
        return stamp_bids(described, self.version, time_us, self.memory.switches_seen)
