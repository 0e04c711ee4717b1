"""Running roles: side by side, again after a passing fault, and until told to stop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from autobid.errors import Unavailable
from autobid.service.runtime import metrics
from autobid.service.runtime.backoff import PauseAfterFailure
from autobid.service.runtime.context import Context, Role

T = TypeVar("T")

_log = structlog.get_logger()


async def run_roles(context: Context, roles: Mapping[str, Role]) -> None:
    """Run until cancelled, or until a role fails in a way that trying again cannot mend."""
    await keep_trying("daemon", partial(create_topics, context))
    _log.info("started", roles=list(roles))
    running = [
        keep_trying(name, partial(role, context)) for name, role in roles.items()
    ]
    await together(*running)


async def create_topics(context: Context) -> None:
    for topic in context.topics.owned:
        await context.log.ensure(topic)


async def keep_trying(role: str, work: Callable[[], Awaitable[T]]) -> T:
    """Start the work again, after a pause, whenever a server is unavailable."""
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(Unavailable),
        wait=PauseAfterFailure(),
        before_sleep=partial(_report_interruption, role),
    )
    with structlog.contextvars.bound_contextvars(role=role):
        return await retrying(_attempt, work)


async def _attempt(work: Callable[[], Awaitable[T]]) -> T:
    """Only our own task knows if it was told to stop: the type of the error does not say.

    A client library can leak a cancellation of its own, and a role can fail while tidying up.
    """
    try:
        return await work()
    except (Unavailable, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise asyncio.CancelledError from error
        raise Unavailable(str(error)) from error


def _report_interruption(role: str, call: RetryCallState) -> None:
    assert call.outcome is not None
    metrics.ERRORS.labels(role).inc()
    _log.warning(
        "interrupted; trying again",
        cause=str(call.outcome.exception()),
        pause_seconds=call.upcoming_sleep,
    )


async def together(*work: Coroutine[Any, Any, None]) -> None:
    """Like a task group, but the first error comes out as itself, not in a group of errors."""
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
