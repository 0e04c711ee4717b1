"""Picks back ends from the settings, and names the daemon's roles. The history's are in `ops_wiring`.

Imports are inside the functions, so that a process loads only the clients that it uses.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import TypeVar

from autobid.cli import ops_wiring
from autobid.cli.operating import installed_settings
from autobid.service.ports.ad_index import AdIndex
from autobid.service.ports.checkpoints import CheckpointStore
from autobid.service.ports.clock import Clock
from autobid.service.ports.log import Log
from autobid.service.runtime.clocks import SystemClock
from autobid.service.runtime.context import Context, Role
from autobid.service.runtime.topics import Topics
from autobid.service.settings.schema import Settings

T = TypeVar("T")


@asynccontextmanager
async def open_context(
    settings: Settings, clock: Clock | None = None
) -> AsyncIterator[Context]:
    async with AsyncExitStack() as stack:
        yield Context(
            settings=settings,
            topics=Topics(settings),
            log=await _open_log(settings, stack),
            clock=clock or SystemClock(),
            checkpoints=await _open_checkpoints(settings, stack),
            archive=await _open_archive(settings, stack),
        )


@asynccontextmanager
async def open_log(settings: Settings) -> AsyncIterator[Log]:
    """For commands that must work while the other servers are down."""
    async with AsyncExitStack() as stack:
        yield await _open_log(settings, stack)


@asynccontextmanager
async def open_index(settings: Settings) -> AsyncIterator[AdIndex]:
    index: AdIndex
    if settings.index:
        from autobid.backends.elasticsearch.index import SearchAdIndex

        index = SearchAdIndex(settings.index)
    else:
        from autobid.backends.embedded.ads import SqliteAdIndex

        index = SqliteAdIndex(
            settings.storage.folder / "index.sqlite", settings.storage.fsync
        )
    try:
        yield index
    finally:
        await index.close()


def run_command(config: Path | None, work: Callable[[Context], Awaitable[T]]) -> T:
    """Do one piece of work against the configured back ends."""
    settings = installed_settings(config)

    async def connected() -> T:
        async with open_context(settings) as context:
            return await work(context)

    return asyncio.run(connected())


async def _open_log(settings: Settings, stack: AsyncExitStack) -> Log:
    if settings.kafka:
        from autobid.backends.kafka import KafkaLog

        kafka = KafkaLog(settings.kafka)
        stack.push_async_callback(kafka.close)
        return kafka

    from autobid.backends.embedded.log import SqliteLog

    storage = settings.storage
    return stack.enter_context(
        closing(SqliteLog(storage.folder / "log.sqlite", storage.fsync))
    )


async def _open_checkpoints(
    settings: Settings, stack: AsyncExitStack
) -> CheckpointStore:
    if settings.redis:
        from autobid.backends.redis import RedisCheckpoints

        redis = RedisCheckpoints(settings.redis, settings.topics.prefix)
        stack.push_async_callback(redis.close)
        return redis

    from autobid.backends.embedded.checkpoints import SqliteCheckpoints

    storage = settings.storage
    return stack.enter_context(
        closing(SqliteCheckpoints(storage.folder / "checkpoints.sqlite", storage.fsync))
    )


async def _open_archive(
    settings: Settings, stack: AsyncExitStack
) -> CheckpointStore | None:
    from autobid.backends.sql.checkpoints import SqlCheckpoints

    return SqlCheckpoints(stack.enter_context(ops_wiring.open_database(settings)))


async def _intake(context: Context) -> None:
    from autobid.service.intake.role import run_intake

    await run_intake(context)


async def _controller(context: Context) -> None:
    from autobid.service.controller.role import run_controller

    await run_controller(context)


async def _index_writer(context: Context) -> None:
    from autobid.service.index_writer.role import run_index_writer

    async with open_index(context.settings) as index:
        await run_index_writer(context, index)


ROLES: dict[str, Role] = {
    "intake": _intake,
    "controller": _controller,
    "index-writer": _index_writer,
    "history-writer": ops_wiring.history_writer,
    "http": ops_wiring.http,
}
