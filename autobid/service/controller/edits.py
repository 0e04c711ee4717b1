"""Applying edits of tables, and switches."""

from collections.abc import Sequence

import polars as pl

from autobid.core.base.instants import HOUR_US
from autobid.core.campaigns.switches import Switch
from autobid.core.engine import Engine
from autobid.service.controller.shard import Shard
from autobid.service.formats.checkpoints import (
    BadRows,
    ShardMemory,
    SourceRead,
    SwitchScope,
)
from autobid.service.formats.records import (
    RestateSwitches,
    SourceKind,
    SourcePosition,
    SwitchEdit,
    TableEdit,
)
from autobid.service.formats.reports import ActiveAlert, ServiceAlert

_EXAMPLES = 5  # campaigns that an alert names: enough to see a pattern
# A file stays wrong until it is replaced, but a bad message is only news for a while.
_BAD_MESSAGE_ALERTS_US = HOUR_US
_MISSING = (
    "Campaigns are missing from the newer file, and are kept. "
    "Only the status `deleted` ends one."
)


def is_news(memory: ShardMemory, origin: SourcePosition | None, read_us: int) -> bool:
    """Whether an edit or switch counts. If so, it becomes the latest of its source."""
    if read_us < memory.edits_from_us:
        return False
    if origin is None:
        return True
    latest = memory.origins.get(origin.source)
    if latest is not None and _is_outdated(origin, read_us, latest):
        return False
    if latest is not None:
        # A worker that froze before it polled stamps newer edits with its old time.
        read_us = max(read_us, latest.read_us)
    memory.origins[origin.source] = SourceRead(origin, read_us)
    return True


def _is_outdated(origin: SourcePosition, read_us: int, latest: SourceRead) -> bool:
    """True for a repeat, and for what a frozen worker read before its successor read on."""
    last = latest.position
    if origin.digest != 0 and origin.digest == last.digest:
        return True
    # A file was rolled back, or a topic was made again.
    started_over = read_us > latest.read_us and origin.end <= last.position
    return origin.position < last.position and not started_over


def apply_switch(shard: Shard, record: SwitchEdit) -> None:
    thrown = record.switch
    shard.engine.switch(Switch.of(thrown))
    shard.memory.switches_seen = record.origin.position + 1
    scope = SwitchScope(thrown.market, thrown.campaign_id)
    if scope not in shard.memory.switched:
        shard.memory.switched.append(scope)


def restate_switches(shard: Shard, record: RestateSwitches) -> None:
    """One that a switch has overtaken is left out. The shard's next owner writes another."""
    if record.switches_seen == shard.memory.switches_seen:
        shard.engine.restate_switches(list(map(Switch.of, record.standing)))
        shard.memory.switches_in_doubt = False


def apply_table(shard: Shard, record: TableEdit) -> list[ActiveAlert]:
    """Returns what to warn of."""
    engine = shard.engine
    warnings: list[ActiveAlert] = []
    refused = None
    if record.rows is not None:
        if record.table == "live_bids":
            engine.set_live_bids(record.rows)
        else:
            refused = engine.update(**{record.table: record.rows})
        if record.first_curves is not None:
            adopt_first_curves(engine, record.first_curves)
        if record.whole:
            listed = record.rows["campaign_id"]
            warnings += _missing_campaigns(engine, listed, record.set_aside)
    bad_rows = _bad_rows_alert(record, refused)
    _remember_bad_rows(shard.memory, record, bad_rows)
    if bad_rows is not None:
        warnings.append(bad_rows)
    return warnings


def adopt_first_curves(engine: Engine, curves: pl.DataFrame) -> None:
    """A forecast never replaces a curve that a campaign already has."""
    lacking = engine.campaign_ids.filter(~engine.has_curve)
    wanted = curves.filter(pl.col("campaign_id").is_in(lacking.implode()))
    if wanted.height:
        engine.update(curves=wanted)


def _missing_campaigns(
    engine: Engine, listed: pl.Series, set_aside: Sequence[str]
) -> list[ActiveAlert]:
    named = pl.concat([listed, pl.Series(set_aside, dtype=pl.String)])
    rows = engine.rows_of(named)
    missing = ~engine.finished
    missing[rows[rows >= 0]] = False
    if not missing.any():
        return []
    examples = tuple(engine.campaign_ids.filter(missing).head(_EXAMPLES))
    count = int(missing.sum())
    return [ActiveAlert.of(ServiceAlert.MISSING_CAMPAIGNS, _MISSING, count, examples)]


def _bad_rows_alert(
    record: TableEdit, refused: pl.DataFrame | None
) -> ActiveAlert | None:
    """About the rows that intake set aside, and those that the engine refused."""
    problems = [record.problem] if record.problem else []
    bad_ids = list(record.set_aside)
    if refused is not None and refused.height:
        campaign_id, problem = refused.row(0)
        problems.append(f"Campaign '{campaign_id}' was refused: {problem}")
        bad_ids += refused["campaign_id"].to_list()
    if not problems:
        return None
    message = " ".join(problems)
    examples = tuple(bad_ids[:_EXAMPLES])
    return ActiveAlert.of(ServiceAlert.BAD_ROWS, message, len(bad_ids), examples)


def _remember_bad_rows(
    memory: ShardMemory, record: TableEdit, alert: ActiveAlert | None
) -> None:
    """Each edit ends the alert of the one before it from the same source."""
    origin = record.origin
    source = "a request" if origin is None else origin.source
    key = f"{record.table} from {source}"
    memory.bad_rows.pop(key, None)
    if alert is None:
        return
    from_file = origin is not None and origin.kind is SourceKind.FILE
    until_us = None if from_file else record.time_us + _BAD_MESSAGE_ALERTS_US
    memory.bad_rows[key] = BadRows(alert, until_us)
