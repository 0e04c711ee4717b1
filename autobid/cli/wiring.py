"""The one place that picks back ends from the settings, and names the daemon's roles.

Imports are inside the functions, so that a process loads only the clients that it uses.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing

from autobid.cli import ops_wiring
from autobid.service.clocks import SystemClock
from autobid.service.context import Context, Role
from autobid.service.ports import CheckpointStore, Clock, Log
from autobid.service.settings import Settings
from autobid.service.topics import Topics


@asynccontextmanager
async def open_context(settings: Settings, clock: Clock | None = None) -> AsyncIterator[Context]:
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


async def _open_log(settings: Settings, stack: AsyncExitStack) -> Log:
    from autobid.backends.embedded.log import SqliteLog

    storage = settings.storage
    return stack.enter_context(closing(SqliteLog(storage.folder / "log.sqlite", storage.fsync)))


async def _open_checkpoints(settings: Settings, stack: AsyncExitStack) -> CheckpointStore:
    from autobid.backends.embedded.checkpoints import SqliteCheckpoints

    storage = settings.storage
    return stack.enter_context(
        closing(SqliteCheckpoints(storage.folder / "checkpoints.sqlite", storage.fsync))
    )


async def _open_archive(settings: Settings, stack: AsyncExitStack) -> CheckpointStore | None:
    from autobid.backends.sql.checkpoints import SqlCheckpoints

    return SqlCheckpoints(stack.enter_context(ops_wiring.open_database(settings)))


async def _intake(context: Context) -> None:
    from autobid.service.intake import run_intake

    await run_intake(context)


async def _controller(context: Context) -> None:
    from autobid.service.controller import run_controller

    await run_controller(context)


ROLES: dict[str, Role] = {
    "intake": _intake,
    "controller": _controller,
    "history-writer": ops_wiring.history_writer,
}
