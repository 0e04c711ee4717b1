"""What the controller tells the history: columnar batches on the report topic.

Reports are a pure function of the journal, and each shard sends its own in order. A restarted shard
repeats some, so a reader skips any whose (version, sequence) is not above the highest of that shard.
"""

import io
from typing import TYPE_CHECKING, Literal

import msgspec

from autobid.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_FORMAT = 1
ROWS_PER_REPORT = 2000

# decisions  the columns of `Engine.describe` for each campaign whose bid or liveness changed, shadow included
# standing   the same columns for campaigns that did not change: all in a small fleet, else each in its turn
# postings   the columns of `Engine.postings`: amounts to add to the books
# curves     the columns of `Engine.curves`, for each campaign in its turn; none spans two reports
# status     ends every tick: `status`, and in the frame the described campaigns that are furthest off plan
Kind = Literal["decisions", "standing", "postings", "curves", "status"]


class ActiveAlert(msgspec.Struct, frozen=True):
    kind: str  # a core alert, or journal_gap, source_gap, intake_behind, partition_stalled, bad_rows
    message: str
    campaigns: int = 0
    examples: tuple[str, ...] = ()


class CurrencyTotals(msgspec.Struct, frozen=True):
    """Sums over a shard's campaigns in one currency, for their current periods."""

    currency: str
    campaigns: int
    budget_micros: int
    planned_micros: int
    spent_micros: int


class TickStatus(msgspec.Struct, frozen=True):
    shards: int
    campaigns: int
    serving: int
    live: int
    changed: int
    events: int  # since the tick before
    newest_event_us: int | None
    read_through_us: int | None  # every source had been read to its end at this time
    blind: bool
    totals: list[CurrencyTotals]
    reasons: dict[str, int]
    alerts: list[ActiveAlert]


class Report(msgspec.Struct, frozen=True):
    kind: Kind
    shard: int
    version: int  # of the journal record, and so of the bids that it caused
    sequence: int  # counts the reports of one version
    time_us: int
    rows: bytes
    status: TickStatus | None = None

    def frame(self) -> "pl.DataFrame":
        return unpack_frame(self.rows)


def pack_frame(frame: "pl.DataFrame") -> bytes:
    """Arrow's stream format, compressed unless it is small."""
    import polars as pl  # not at the top: `autobid status` needs only `Status`

    buffer = io.BytesIO()
    frame.rechunk().write_ipc_stream(
        buffer,
        compression="zstd" if frame.height > 200 else "uncompressed",
        # The newer string layout would carry along all the text of the frame that this one was cut from.
        compat_level=pl.CompatLevel.oldest(),
    )
    return buffer.getvalue()


def unpack_frame(packed: bytes) -> "pl.DataFrame":
    import polars as pl

    return pl.read_ipc_stream(io.BytesIO(packed))


def encode_report(report: Report) -> bytes:
    return bytes([_FORMAT]) + msgspec.msgpack.encode(report)


def decode_report(value: bytes) -> Report:
    if value[0] > _FORMAT:
        raise InputError(
            f"A report has format {value[0]}, but this autobid reads up to {_FORMAT}. Upgrade it."
        )
    return msgspec.msgpack.decode(value[1:], type=Report)
