"""Puts an installation together: back ends chosen by the settings, and the daemon's roles.

Each back end and role is imported by the function that opens it. Client libraries, numpy and
polars are slow to import, and a process must load only those that it uses.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from autobid.errors import InputError
from autobid.service.ports.ad_index import AdIndex
from autobid.service.ports.checkpoints import CheckpointStore
from autobid.service.ports.clock import Clock
from autobid.service.ports.history import History
from autobid.service.ports.log import Log
from autobid.service.runtime.clocks import SystemClock
from autobid.service.runtime.context import Context, Role
from autobid.service.runtime.logs import configure_logging
from autobid.service.runtime.topics import Topics
from autobid.service.settings.loading import load_settings
from autobid.service.settings.schema import Settings

if TYPE_CHECKING:
    from autobid.backends.sql.database import Database

T = TypeVar("T")


# Finding the installation that a command operates on


def missing_installation(settings: Settings) -> str | None:
    """In the wrong folder, a command would make an empty installation and seem to have worked."""
    is_named = settings.model_fields_set & {"storage", "kafka", "history"}
    if is_named or settings.storage.folder.exists():
        return None
    return (
        f"There is no installation here: the folder {settings.storage.folder} does not exist. "
        "Go to where autobid runs, or name its configuration with --config or AUTOBID_CONFIG."
    )


def installed_settings(config: Path | None) -> Settings:
    """The settings of an installation that exists, with logging set up as they say."""
    settings = load_settings(config)
    if problem := missing_installation(settings):
        raise InputError(problem)
    configure_logging(settings.logging)
    return settings


@contextmanager
def installation(config: Path | None) -> Iterator[tuple[Settings, History]]:
    settings = installed_settings(config)
    with open_history(settings) as history:
        yield settings, history


def run_command(config: Path | None, work: Callable[[Context], Awaitable[T]]) -> T:
    """Do one piece of work against the configured back ends."""
    settings = installed_settings(config)

    async def connected() -> T:
        async with open_context(settings) as context:
            return await work(context)

    return asyncio.run(connected())


# Back ends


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
async def open_checkpoints(settings: Settings) -> AsyncIterator[CheckpointStore]:
    async with AsyncExitStack() as stack:
        yield await _open_checkpoints(settings, stack)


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


@contextmanager
def open_history(settings: Settings) -> Iterator[History]:
    from autobid.backends.sql.history import SqlHistory

    with open_database(settings) as database:
        yield SqlHistory(database)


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

    from autobid.backends.embedded.checkpoints import open_checkpoint_file

    storage = settings.storage
    return stack.enter_context(
        closing(
            open_checkpoint_file(storage.folder / "checkpoints.sqlite", storage.fsync)
        )
    )


async def _open_archive(
    settings: Settings, stack: AsyncExitStack
) -> CheckpointStore | None:
    from autobid.backends.sql.checkpoints import SqlCheckpoints

    return SqlCheckpoints(stack.enter_context(open_database(settings)))


def open_database(settings: Settings) -> "closing[Database]":
    from autobid.backends.sql.database import Database

    if settings.history.url:
        return closing(Database(settings.history.url.get_secret_value()))
    return closing(Database(settings.storage.folder / "history.sqlite"))


# Roles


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


async def _history_writer(context: Context) -> None:
    from autobid.service.history_writer.role import count_switches, write_history
    from autobid.service.runtime.daemon import together

    with open_history(context.settings) as history:
        await together(write_history(context, history), count_switches(context))


async def _http(context: Context) -> None:
    from autobid.web.app import make_app
    from autobid.web.context import RouteContext
    from autobid.web.server import serve

    settings = context.settings
    with open_history(settings) as history:
        async with open_index(settings) as index:
            # Loading a model takes seconds, which the other roles cannot spare.
            app = await asyncio.to_thread(
                make_app, RouteContext(context, history, index.find)
            )
            await serve(app, settings.http.host, settings.http.port)


ROLES: dict[str, Role] = {
    "intake": _intake,
    "controller": _controller,
    "index-writer": _index_writer,
    "history-writer": _history_writer,
    "http": _http,
}


def with_companions(roles: Mapping[str, Role]) -> dict[str, Role]:
    """Add what every process runs beside its roles: vital signs, and probes if it has no API."""
    probes = {} if "http" in roles else {"probes": _probes}
    return {**roles, "vitals": partial(_vitals, tuple(roles)), **probes}


async def _vitals(roles: tuple[str, ...], context: Context) -> None:
    from autobid.service.runtime.vitals import report_vitals

    with open_history(context.settings) as history:
        await report_vitals(context, history, roles)


async def _probes(context: Context) -> None:
    http = context.settings.http
    if http.probe_port is not None:
        from autobid.web.probes import probe_app
        from autobid.web.server import serve

        await serve(probe_app(context), http.host, http.probe_port)
