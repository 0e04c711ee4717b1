"""Applying a tick: deciding every bid, and choosing which to publish."""

import numpy as np

from autobid.core.base.arrays import Bools
from autobid.core.base.instants import DAY_US
from autobid.core.bids import Decisions
from autobid.core.campaigns.switches import Switch
from autobid.service.controller import alerts, fragments
from autobid.service.controller.changes import as_bids
from autobid.service.controller.effects import Effects
from autobid.service.controller.refusals import foreign_letters
from autobid.service.controller.reporting import in_turn, pack_reports, tick_frames
from autobid.service.controller.shard import Shard
from autobid.service.controller.tick_status import tick_status
from autobid.service.formats.checkpoints import ShardMemory
from autobid.service.formats.records import Tick

# Each live bid is sent again this often, so that it never ages out of the topic.
_RESEND_EVERY_US = DAY_US
# One record from a wrong clock must not let charges from the future count for good.
_CLOCK_MOST_AHEAD_US = DAY_US


def apply_tick(shard: Shard, tick: Tick) -> Effects:
    engine = shard.engine
    now_us = tick.time_us
    last_us = shard.tick_us
    if not tick.behind:
        shard.memory.read_through_us = now_us
    own_alerts = alerts.at_tick(shard, tick)
    # The tick knows nothing of charges dated after it, and must not undo the stops they caused.
    decisions = engine.tick(
        now_us,
        blind=alerts.block_raises(own_alerts),
        stops_through_us=shard.stops_through_us,
    )
    described = engine.describe()
    published = _to_publish(shard, decisions, last_us, now_us)
    bids = as_bids(shard, described.filter(published), now_us)
    status = tick_status(shard, described, decisions, own_alerts)
    frames = tick_frames(engine, described, decisions, last_us, now_us)
    reports = pack_reports(shard.number, shard.version, now_us, frames, status)
    _start_interval(shard.memory, now_us)
    letters = foreign_letters(engine, now_us)
    return Effects(bids, reports, status=status, dead_letters=letters)


def _to_publish(shard: Shard, decisions: Decisions, last_us: int, now_us: int) -> Bools:
    """A campaign that went back to shadow gets one last message, which says so."""
    resent = in_turn(shard.engine.keys, last_us, now_us, _RESEND_EVERY_US)
    wanted = decisions.changed | resent | _switched(shard)
    return np.where(decisions.live, wanted, decisions.was_live)


def _switched(shard: Shard) -> Bools:
    """Index writers hold back whatever was decided before a switch, so these are sent anew."""
    covered = np.zeros(shard.campaigns, np.bool_)
    for scope in shard.memory.switched:
        any_switch = Switch("resume", scope.market, scope.campaign_id)
        covered |= shard.engine.covered_by(any_switch)
    return covered


def _start_interval(memory: ShardMemory, tick_us: int) -> None:
    memory.clock_us = min(memory.clock_us, tick_us + _CLOCK_MOST_AHEAD_US)
    memory.events = 0
    memory.switched = []
    fragments.drop_abandoned(memory, tick_us)
