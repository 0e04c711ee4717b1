"""When and how a shard's checkpoints are stored.

A failure is only logged, because the journal holds everything.
"""

import asyncio
import time

import structlog

from autobid.core.base.instants import DAY_US
from autobid.errors import InputError, Unavailable
from autobid.service.controller.shard import Shard
from autobid.service.ports.checkpoints import Checkpoint, CheckpointStore
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context

# Without a tick, save after this much of the journal, which bounds what a take-over reads.
_AFTER_BYTES = 256 * 2**20
_AT_MOST_EVERY_SECONDS = 5.0  # so that quick ticks do not spend their time saving
_ARCHIVE_EVERY_US = DAY_US  # well within the time for which the journal is kept
_log = structlog.get_logger()


class Saver:
    def __init__(self, context: Context, shard: Shard) -> None:
        self._context = context
        self._shard = shard
        self._stored_parts: frozenset[str] = frozenset()
        self._saved_version = shard.version
        self._archived_us: int | None = None
        self._saving: asyncio.Task[None] | None = None
        self._allowed_at = 0.0
        self._ticked = False
        self._unsaved_bytes = 0

    def note(self, record_bytes: int, ticked: bool) -> None:
        self._unsaved_bytes += record_bytes
        self._ticked |= ticked

    def is_due(self) -> bool:
        if self._saving and self._saving.done():
            self._saving.result()
            self._saving = None
        wanted = self._ticked or self._unsaved_bytes > _AFTER_BYTES
        return wanted and self._saving is None and time.monotonic() >= self._allowed_at

    def copy(self) -> Checkpoint:
        """The shard's state, without the parts already stored unless the archive needs them."""
        if self._archive_is_due():
            return self._shard.checkpoint()
        return self._shard.checkpoint(self._stored_parts)

    def start(self, checkpoint: Checkpoint) -> None:
        """Store the copy in the background, so that stops do not wait."""
        self._ticked = False
        self._unsaved_bytes = 0
        self._allowed_at = time.monotonic() + _AT_MOST_EVERY_SECONDS
        archive_us = self._shard.tick_us if self._archive_is_due() else None
        self._saving = asyncio.create_task(self._store(checkpoint, archive_us))

    async def finish(self, with_a_last_one: bool) -> None:
        if self._saving:
            await self._saving
        if with_a_last_one and self._shard.version > self._saved_version:
            checkpoint = self._shard.checkpoint(self._stored_parts)
            await self._store(checkpoint, archive_us=None)

    def _archive_is_due(self) -> bool:
        if self._context.archive is None:
            return False
        if self._archived_us is None:
            return True
        return self._shard.tick_us - self._archived_us >= _ARCHIVE_EVERY_US

    async def _store(self, checkpoint: Checkpoint, archive_us: int | None) -> None:
        # After a failure the store may have lost parts, so the next checkpoint gives them all.
        self._stored_parts = frozenset()
        if await self._try(self._context.checkpoints, checkpoint):
            self._stored_parts = checkpoint.names
            self._saved_version = checkpoint.version
            metrics.LAST_CHECKPOINT.labels(self._shard.number).set_to_current_time()
        archive = self._context.archive
        if archive is None or archive_us is None:
            return
        if await self._try(archive, checkpoint):
            self._archived_us = archive_us

    async def _try(self, store: CheckpointStore, checkpoint: Checkpoint) -> bool:
        try:
            return await store.save(self._shard.number, checkpoint)
        except (Unavailable, InputError) as error:
            _log.warning("could not save a checkpoint", cause=str(error))
            return False
