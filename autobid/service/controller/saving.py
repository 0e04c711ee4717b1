"""When and how a shard's checkpoints are stored. A failure is only logged: the journal holds everything."""

import asyncio
import time

import structlog

from autobid.core.base.instants import DAY_US
from autobid.errors import InputError, Unavailable
from autobid.service.controller.shard import Shard
from autobid.service.ports.checkpoints import Checkpoint, CheckpointStore
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context

_AFTER_BYTES = 256 * 2**20
_AT_MOST_EVERY_SECONDS = 5.0
_log = structlog.get_logger()


class Saver:
    def __init__(self, context: Context, shard: Shard) -> None:
        self._context = context
        self._shard = shard
        self._stored: frozenset[str] = frozenset()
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
        """The shard's state, without the parts that are stored already unless the archive needs them."""
        return self._shard.checkpoint(
            frozenset() if self._archive_is_due() else self._stored
        )

    def start(self, checkpoint: Checkpoint) -> None:
        """Store the copy in the background, so that stops do not wait."""
        self._ticked, self._unsaved_bytes = False, 0
        self._allowed_at = time.monotonic() + _AT_MOST_EVERY_SECONDS
        archive_us = self._shard.tick_us if self._archive_is_due() else None
        self._saving = asyncio.create_task(self._store(checkpoint, archive_us))

    async def finish(self, with_a_last_one: bool) -> None:
        if self._saving:
            await self._saving
        if with_a_last_one and self._shard.version > self._saved_version:
            await self._store(self._shard.checkpoint(self._stored), None)

    def _archive_is_due(self) -> bool:
        overdue = (
            self._archived_us is None
            or self._shard.tick_us - self._archived_us >= DAY_US
        )
        return overdue and self._context.archive is not None

    async def _store(self, checkpoint: Checkpoint, archive_us: int | None) -> None:
        self._stored = frozenset()
        if await self._try(self._context.checkpoints, checkpoint):
            self._stored, self._saved_version = checkpoint.names, checkpoint.version
            metrics.LAST_CHECKPOINT.labels(self._shard.number).set_to_current_time()
        if (
            archive_us is not None
            and (archive := self._context.archive)
            and await self._try(archive, checkpoint)
        ):
            self._archived_us = archive_us

    async def _try(self, store: CheckpointStore, checkpoint: Checkpoint) -> bool:
        try:
            return await store.save(self._shard.number, checkpoint)
        except (Unavailable, InputError) as error:
            _log.warning("could not save a checkpoint", cause=str(error))
            return False
