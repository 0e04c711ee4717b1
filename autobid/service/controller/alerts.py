"""The service's own alerts: conditions that the core cannot see."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from autobid.core.base.arrays import Keys
from autobid.core.base.instants import DAY_US
from autobid.core.engine import Engine
from autobid.service.controller.partitions import stalled_partitions
from autobid.service.controller.rollout import LEFT_OVER, LEFT_OVER_FIX
from autobid.service.controller.shard import Shard
from autobid.service.formats.checkpoints import ShardMemory
from autobid.service.formats.records import Tick
from autobid.service.formats.reports import ActiveAlert, ServiceAlert

EXAMPLES = 5  # campaigns that an alert names: enough to see a pattern

_MISSING = (
    "Campaigns are missing from the newer file, and are kept. "
    "Put them back, or end them with the status `deleted`."
)
_AFTER_A_LOSS = (
    "No bid rises. Import corrections with `autobid import-spend`, "
    "then run `autobid recover`."
)
_SET_ASIDE = (
    "Journal record {} was set aside, because {}. "
    "`autobid dead-letters` says what did not apply."
)
_SET_ASIDE_ALERTS_US = DAY_US  # someone must have had a working day to see it
_BEHIND = (
    "Intake had not reached the end of the event topic. No bid rises until it does."
)
_STALLED = (
    "Partitions {} of the event topic fell silent while others flow. No bid rises."
)


def note_loss(memory: ShardMemory, kind: ServiceAlert, what: str) -> None:
    """It alerts until `autobid recover`. The first of each kind is the one that is shown."""
    memory.losses.setdefault(kind, what)


def at_tick(shard: Shard, tick: Tick) -> list[ActiveAlert]:
    """Call it once for each tick: it also moves the watch on partitions forward."""
    memory = shard.memory
    alerts = [
        ActiveAlert.of(kind, f"{what} {_AFTER_A_LOSS}")
        for kind, what in memory.losses.items()
    ]
    if tick.behind:
        alerts.append(ActiveAlert.of(ServiceAlert.INTAKE_BEHIND, _BEHIND))
    serving = partial(_count_serving, shard.engine)
    stalled = stalled_partitions(memory.watch, tick.time_us, tick.source_ends, serving)
    if stalled:
        message = _STALLED.format(stalled)
        alerts.append(ActiveAlert.of(ServiceAlert.PARTITION_STALLED, message))
    if shard.engine.rollout.is_left_over:
        message = f"{LEFT_OVER} {LEFT_OVER_FIX}"
        alerts.append(ActiveAlert.of(ServiceAlert.ROLLOUT_KEPT, message))
    since_us = tick.time_us - _SET_ASIDE_ALERTS_US
    memory.set_aside = [each for each in memory.set_aside if each.time_us > since_us]
    alerts += set_aside_alerts(memory)
    _expire_bad_rows(memory, tick.time_us)
    if memory.bad_rows:
        alerts.append(_all_bad_rows(memory))
    return alerts + missing_campaigns(shard.engine)


def missing_campaigns(engine: Engine) -> list[ActiveAlert]:
    """Those that the file has lost, unless they are over anyway."""
    rows = engine.rows_of_keys(engine.campaigns_file.missing())
    if rows.size:
        rows = rows[~engine.finished[rows]]
    if not rows.size:
        return []
    examples = tuple(engine.campaign_ids.gather(rows[:EXAMPLES]))
    return [
        ActiveAlert.of(ServiceAlert.MISSING_CAMPAIGNS, _MISSING, rows.size, examples)
    ]


def set_aside_alerts(memory: ShardMemory) -> list[ActiveAlert]:
    if not memory.set_aside:
        return []
    newest = memory.set_aside[-1]
    message = _SET_ASIDE.format(min(newest.records), newest.problem)
    return [ActiveAlert.of(ServiceAlert.RECORD_SET_ASIDE, message)]


def block_raises(alerts: Iterable[ActiveAlert]) -> bool:
    return any(ServiceAlert(alert.kind).blocks_raises for alert in alerts)


def _count_serving(engine: Engine, campaigns: Keys) -> int:
    rows = engine.rows_of_keys(campaigns)
    return int(np.count_nonzero(engine.bid_micros[rows[rows >= 0]]))


def _expire_bad_rows(memory: ShardMemory, now_us: int) -> None:
    memory.bad_rows = {
        source: bad
        for source, bad in memory.bad_rows.items()
        if bad.until_us is None or bad.until_us >= now_us
    }


def _all_bad_rows(memory: ShardMemory) -> ActiveAlert:
    alerts = [bad.alert for bad in memory.bad_rows.values()]
    message = " ".join(alert.message for alert in alerts)
    campaigns = sum(alert.campaigns for alert in alerts)
    return ActiveAlert.of(ServiceAlert.BAD_ROWS, message, campaigns, alerts[0].examples)
