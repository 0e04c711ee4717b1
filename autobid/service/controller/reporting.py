"""From a shard's engine to its reports, warnings and dead letters."""

from collections.abc import Iterator, Sequence
from itertools import count

import msgspec
import numpy as np
import polars as pl

from autobid.core.base.alerts import Alert, AlertKind
from autobid.core.base.arrays import Bools, Keys
from autobid.core.base.instants import DAY_US, HOUR_US, from_us
from autobid.core.base.reasons import Reason
from autobid.core.bids import Decisions
from autobid.core.engine import Engine
from autobid.core.events.batch import Events
from autobid.core.events.timeliness import Refused
from autobid.service.controller.memory import Memory
from autobid.service.formats.messages import DeadLetter
from autobid.service.formats.records import EventBatch
from autobid.service.formats.reports import (
    ROWS_PER_REPORT,
    ActiveAlert,
    CurrencyTotals,
    Kind,
    Report,
    TickStatus,
    pack_frame,
)
from autobid.service.ports.log import MAX_MESSAGE_BYTES

_SMALL_FLEET = 2000  # every campaign is reported at every tick
_STANDING_ROWS_PER_HOUR = 100_000
_CURVES_PER_REPORT = 250
_OFF_PLAN_ROWS = 50
_REFUSALS_PER_LETTER = 1000
_MONEY_TOTALS = ("budget_micros", "planned_micros", "spent_micros")
_NO_OPENING_SPEND = (
    " Use `autobid import-spend`. If nothing was spent before autobid started, set "
    "pacing.require_opening_spend = false (AUTOBID_PACING__REQUIRE_OPENING_SPEND=false)."
)

Frames = list[tuple[Kind, pl.DataFrame]]


def in_turn(keys: Keys, last_us: int, now_us: int, period_us: int) -> Bools:
    """The campaigns whose turn came since the last tick. Each has one in every period, spread evenly."""
    phase_us = ((keys >> np.uint64(16)) % np.uint64(period_us)).view(np.int64)
    due: Bools = (now_us - phase_us) % period_us < now_us - last_us
    return due


def tick_frames(
    engine: Engine,
    described: pl.DataFrame,
    decisions: Decisions,
    last_us: int,
    now_us: int,
) -> Frames:
    small = described.height <= _SMALL_FLEET
    standing = ~decisions.changed
    if not small:
        hours = min(-(-described.height // _STANDING_ROWS_PER_HOUR), 24)
        standing &= in_turn(engine.keys, last_us, now_us, hours * HOUR_US)
    since_us = last_us if small else max(last_us, now_us - HOUR_US)
    curved = np.flatnonzero(
        in_turn(engine.keys, since_us, now_us, DAY_US) & engine.has_curve
    )
    frames: Frames = [
        ("decisions", described.filter(decisions.changed)),
        ("standing", described.filter(standing)),
        ("postings", engine.postings()),
    ]
    for start in range(0, curved.size, _CURVES_PER_REPORT):
        frames.append(
            ("curves", engine.curves(curved[start : start + _CURVES_PER_REPORT]))
        )
    return [*frames, ("status", _furthest_off_plan(described, decisions))]


def _furthest_off_plan(described: pl.DataFrame, decisions: Decisions) -> pl.DataFrame:
    budget, planned, spent = (described[name].to_numpy() for name in _MONEY_TOTALS)
    rows = np.flatnonzero(decisions.running & (budget > 0))
    off = np.abs(spent[rows] - planned[rows]) / budget[rows]
    if rows.size > _OFF_PLAN_ROWS:
        worst = np.argpartition(off, -_OFF_PLAN_ROWS)[-_OFF_PLAN_ROWS:]
        rows, off = rows[worst], off[worst]
    return described[rows[np.lexsort((rows, -off))]]


def status(
    described: pl.DataFrame,
    decisions: Decisions,
    memory: Memory,
    shards: int,
    own_alerts: list[ActiveAlert],
    blind: bool,
) -> TickStatus:
    running = decisions.running
    money = [described[name].to_numpy() for name in _MONEY_TOTALS]
    totals = []
    for currency in sorted(described["currency"].unique()):
        among = (described["currency"] == currency).to_numpy() & running
        # Summed as floats, which cannot wrap around, and are exact up to nine billion units.
        sums = (
            min(int(amounts.sum(where=among, dtype=np.float64)), 2**63 - 1)
            for amounts in money
        )
        totals.append(CurrencyTotals(currency, int(among.sum()), *sums))
    reasons = enumerate(np.bincount(decisions.reason).tolist())
    return TickStatus(
        shards=shards,
        campaigns=described.height,
        serving=int(np.count_nonzero(decisions.bid_micros)),
        live=int(np.count_nonzero(decisions.live)),
        changed=int(np.count_nonzero(decisions.changed)),
        events=memory.events,
        newest_event_us=memory.newest_event_us,
        read_through_us=memory.read_through_us,
        blind=blind,
        totals=totals,
        reasons={
            Reason(code).text: campaigns for code, campaigns in reasons if campaigns
        },
        alerts=[_active(alert) for alert in decisions.alerts] + own_alerts,
    )


def _active(alert: Alert) -> ActiveAlert:
    advice = _NO_OPENING_SPEND if alert.kind == AlertKind.OPENING_SPEND_MISSING else ""
    return ActiveAlert(
        alert.kind.value, alert.message + advice, int(alert.campaigns), alert.examples
    )


def pack(
    shard: int,
    version: int,
    time_us: int,
    frames: Frames,
    ending: TickStatus | None = None,
) -> Iterator[Report]:
    sequence = count()
    for kind, frame in frames:
        if kind == "status":
            yield Report(
                kind, shard, version, next(sequence), time_us, pack_frame(frame), ending
            )
        elif frame.height:
            for rows in _pieces(
                frame, frame.height if kind == "curves" else ROWS_PER_REPORT
            ):
                yield Report(kind, shard, version, next(sequence), time_us, rows)


def _pieces(frame: pl.DataFrame, rows: int) -> Iterator[bytes]:
    for piece in frame.iter_slices(rows):
        packed = pack_frame(piece)
        if len(packed) < MAX_MESSAGE_BYTES - 1000:
            yield packed
        else:
            yield from _pieces(piece, (piece.height + 1) // 2)


def missing_campaigns(
    engine: Engine, listed: pl.Series, set_aside: Sequence[str]
) -> list[ActiveAlert]:
    missing = ~engine.finished
    rows = engine.rows_of(pl.concat([listed, pl.Series(set_aside, dtype=pl.String)]))
    missing[rows[rows >= 0]] = False
    if not missing.any():
        return []
    message = "Campaigns are missing from the newer file, and are kept. Only the status `deleted` ends one."
    examples = tuple(engine.campaign_ids.filter(missing).head(5))
    return [ActiveAlert("missing_campaigns", message, int(missing.sum()), examples)]


def refusals(
    engine: Engine, events: Events, refused: Refused, record: EventBatch
) -> list[DeadLetter]:
    """The journal holds only hashes of ids, so a letter has the events in that form, to be fed in again."""
    problems, letters = np.array(refused.problems), []
    for problem in dict.fromkeys(refused.problems):
        rows = refused.rows[problems == problem]
        for start in range(0, rows.size, _REFUSALS_PER_LETTER):
            some = events.take(rows[start : start + _REFUSALS_PER_LETTER])
            known = engine.rows_of_keys(some.campaign[:1])[0]
            first = {
                "campaign_id": engine.campaign_ids[int(known)] if known >= 0 else None,
                "time": from_us(int(some.time_us[0])),
                "cost_micros": int(some.cost_micros[0]),
            }
            preview = msgspec.json.encode(
                {"events": len(some), "first": first}
            ).decode()
            now = from_us(record.time_us)
            letters.append(
                DeadLetter(
                    "refused_event",
                    problem,
                    now,
                    record.origin,
                    some.to_bytes(),
                    preview=preview,
                )
            )
    return letters
