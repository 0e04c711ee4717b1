"""Counting who would be live under these settings, before a daemon starts with them."""

import asyncio
from collections.abc import AsyncIterator

import polars as pl

from autobid import tables
from autobid.core.campaigns.roster import CampaignStatus
from autobid.core.engine import Engine
from autobid.errors import InputError
from autobid.operations.findings import Finding
from autobid.service.controller.rollout import LEFT_OVER, LEFT_OVER_FIX, rollout_of
from autobid.service.formats import engine_state
from autobid.service.formats.checkpoints import decode_head
from autobid.service.intake.checking import table_options
from autobid.service.ports.checkpoints import CheckpointStore
from autobid.service.settings.schema import Settings


async def count_live(
    settings: Settings, checkpoints: CheckpointStore | None
) -> AsyncIterator[Finding]:
    """Among the campaigns that were last saved, and those that the campaigns file would add."""
    rollout = rollout_of(settings)
    listed = await asyncio.to_thread(_in_the_file, settings)
    selected: list[bool] = []
    async for engine in _saved_engines(checkpoints):
        engine.set_rollout(rollout)
        rollout = engine.rollout
        selected += _selected(engine)
        if listed is not None:
            listed = listed.filter(engine.rows_of(listed["campaign_id"]) < 0)
    newcomers = Engine()
    newcomers.state.rollout = rollout
    newcomers.update(campaigns=listed)
    selected += _selected(newcomers)

    count = f"{sum(selected):,} of {len(selected):,} campaigns would be live."
    if rollout.is_left_over:
        yield Finding("warning", "rollout", f"{LEFT_OVER} {count}", LEFT_OVER_FIX)
    else:
        yield Finding("ok", "rollout", count)


def _selected(engine: Engine) -> list[bool]:
    counts = engine.terms.status != CampaignStatus.DELETED
    selected: list[bool] = engine.selected[counts].tolist()
    return selected


def _in_the_file(settings: Settings) -> pl.DataFrame | None:
    path = settings.tables.files.get("campaigns")
    if path is None:
        return None
    try:
        return tables.check_campaigns(path, table_options(settings)).good
    except InputError:
        return None  # the check of the files says why


async def _saved_engines(checkpoints: CheckpointStore | None) -> AsyncIterator[Engine]:
    """One at a time, to bound the memory."""
    number = 0
    shards = 1
    while checkpoints is not None and number < shards:
        checkpoint = await checkpoints.load(number)
        number += 1
        if checkpoint is not None:
            head = decode_head(checkpoint.head)
            shards = head.shards
            yield await asyncio.to_thread(
                engine_state.load, head.engine, checkpoint.parts
            )
