"""Running roles: side by side, again after a passing fault, and until told to stop."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

import structlog

from autobid.errors import Unavailable
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context, Role

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5.0
_log = structlog.get_logger()


async def run_roles(context: Context, roles: Mapping[str, Role]) -> None:
    """Run until cancelled, or until a role fails in a way that trying again cannot mend."""
    await keep_trying("daemon", partial(create_topics, context))
    _log.info("started", roles=list(roles))
    await together(
        *(keep_trying(name, partial(role, context)) for name, role in roles.items())
    )


async def create_topics(context: Context) -> None:
    for topic in context.topics.owned:
        await context.log.ensure(topic)


async def keep_trying(role: str, work: Callable[[], Awaitable[T]]) -> T:
    pause_seconds = _FIRST_PAUSE_SECONDS
    with structlog.contextvars.bound_contextvars(role=role):
        while True:
            started = time.monotonic()
            try:
                return await work()
            except (Unavailable, asyncio.CancelledError) as error:
                # A client library can leak a cancellation of its own, and a role can fail while tidying up.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError from error
                if time.monotonic() - started > _LONGEST_PAUSE_SECONDS:
                    pause_seconds = _FIRST_PAUSE_SECONDS
                metrics.ERRORS.labels(role).inc()
                _log.warning(
                    "interrupted; trying again",
                    cause=str(error),
                    pause_seconds=pause_seconds,
                )
            await asyncio.sleep(pause_seconds)
            pause_seconds = min(pause_seconds * 2, _LONGEST_PAUSE_SECONDS)


async def together(*work: Coroutine[Any, Any, None]) -> None:
    """Like a task group, but the first error comes out as itself rather than inside a group of errors."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        for finished in asyncio.as_completed(tasks):
            await finished
    finally:
        await cancel(tasks)


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel tasks, and wait while they tidy up."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
