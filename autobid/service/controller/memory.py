"""What a shard remembers beside its engine. It is part of the checkpoint."""

from collections.abc import Callable
from typing import Literal, Self

import msgspec

from autobid.core.base.arrays import Keys
from autobid.core.base.instants import DAY_US, LONG_AGO_US
from autobid.service.controller.partitions import PartitionWatch
from autobid.service.formats.records import Fragment, SourcePosition, Tick
from autobid.service.formats.reports import ActiveAlert

_AFTER_A_LOSS = "No bid rises. Import corrections with `autobid import-spend`, then run `autobid recover`."
_BEHIND = (
    "Intake had not reached the end of the event topic. No bid rises until it does."
)


class Memory(msgspec.Struct):
    offset: int = -1  # of the last record applied
    digest: int = 0  # of that record, to tell this journal from one that was made again
    begun: bool = False
    sealed: bool = False
    clock_us: int = (
        0  # the latest time of any record, but at most a day past the last tick
    )
    fragments: dict[str, list[Fragment]] = {}

    origins: dict[
        str, tuple[SourcePosition, int]
    ] = {}  # each source's latest, and when it was read
    edits_from_us: int = (
        LONG_AGO_US  # after a salvage: the checkpoint holds those from before
    )
    switches_seen: int = 0
    switched: list[
        tuple[str | None, str | None]
    ] = []  # market and campaign, since the last tick

    losses: dict[str, str] = {}
    lost_its_books: bool = (
        False  # it was rebuilt from nothing, so opening spend is required for good
    )
    bad_rows: dict[
        str, tuple[ActiveAlert, int | None]
    ] = {}  # by source, with the time until it shows

    watch: PartitionWatch = msgspec.field(default_factory=PartitionWatch)
    events: int = 0
    newest_event_us: int | None = None
    read_through_us: int | None = None

    def carried_into(self, fresh: Self) -> Self:
        """This memory at the start of a new generation."""
        return msgspec.structs.replace(
            self, offset=fresh.offset, digest=fresh.digest, sealed=False, fragments={}
        )

    def assemble(self, fragment: Fragment) -> bytes | None:
        """The whole record, if this was its last piece."""
        pieces = self.fragments.setdefault(fragment.record, [])
        if fragment.number == len(pieces):
            pieces.append(fragment)
        if len(pieces) in (0, fragment.total):
            del self.fragments[fragment.record]
        return (
            b"".join(piece.data for piece in pieces)
            if len(pieces) == fragment.total
            else None
        )

    def is_news(self, origin: SourcePosition | None, read_us: int) -> bool:
        """False for a repeat, and for what a frozen worker read before its successor read on.

        An earlier position is news only if the source started over: a file was rolled back, or a topic
        was made again.
        """
        if origin is None or read_us < self.edits_from_us:
            return read_us >= self.edits_from_us
        if known := self.origins.get(origin.source):
            last, last_read_us = known
            started_over = read_us > last_read_us and origin.end <= last.position
            if origin.digest == last.digest != 0 or (
                origin.position < last.position and not started_over
            ):
                return False
        self.origins[origin.source] = origin, read_us
        return True

    def lose(self, kind: Literal["journal_gap", "source_gap"], what: str) -> None:
        self.losses.setdefault(kind, what)

    def count(self, events: int, newest_us: int) -> None:
        self.events += events
        self.newest_event_us = max(self.newest_event_us or 0, newest_us)

    def alerts(self, tick: Tick, serving: Callable[[Keys], int]) -> list[ActiveAlert]:
        """The service's own conditions at a tick."""
        if not tick.behind:
            self.read_through_us = tick.time_us
        self.bad_rows = {
            source: (alert, until_us)
            for source, (alert, until_us) in self.bad_rows.items()
            if until_us is None or until_us >= tick.time_us
        }
        alerts = [
            ActiveAlert(kind, f"{what} {_AFTER_A_LOSS}")
            for kind, what in self.losses.items()
        ]
        if tick.behind:
            alerts.append(ActiveAlert("intake_behind", _BEHIND))
        if stalled := self.watch.stalled(tick.time_us, tick.source_ends, serving):
            message = f"Partitions {stalled} of the event topic fell silent while others flow. No bid rises."
            alerts.append(ActiveAlert("partition_stalled", message))
        if bad := [alert for alert, _ in self.bad_rows.values()]:
            message = " ".join(alert.message for alert in bad)
            alerts.append(
                ActiveAlert(
                    "bad_rows", message, sum(a.campaigns for a in bad), bad[0].examples
                )
            )
        return alerts

    def start_interval(self, tick_us: int) -> None:
        self.clock_us, self.events, self.switched = (
            min(self.clock_us, tick_us + DAY_US),
            0,
            [],
        )
        # The writer of these died, and whoever took over has sent the record again.
        self.fragments = {
            name: pieces
            for name, pieces in self.fragments.items()
            if pieces[0].time_us > tick_us - DAY_US
        }
