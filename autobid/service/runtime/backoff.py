"""How long to pause before trying again, or looking again. Every role follows this one policy."""

import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    Retrying,
    retry_if_result,
    wait_exponential,
)
from tenacity.wait import wait_base

T = TypeVar("T")

# A dropped connection is usually back at once.
_FIRST_PAUSE_SECONDS = 0.05
# The longest that a role stays idle after its server has come back.
_LONGEST_PAUSE_SECONDS = 5.0
_AFTER_FAILURE = wait_exponential(_FIRST_PAUSE_SECONDS, max=_LONGEST_PAUSE_SECONDS)
# A spread pause keeps at least this share of its length, so that it still grows.
_LEAST_SPREAD_SHARE = 0.5

# What is polled for usually happens within milliseconds. A role that is down is asked less often.
_BETWEEN_LOOKS = wait_exponential(0.001, exp_base=1.5, max=0.25)


def pause_seconds(failures: int) -> float:
    """The pause after so many failures in a row. It doubles with each, up to a limit."""
    # tenacity reads the count from the state of a call.
    call = RetryCallState(Retrying(), fn=None, args=(), kwargs={})
    call.attempt_number = failures
    return _AFTER_FAILURE(call)


def spread_pause_seconds(failures: int) -> float:
    """Shortened at random, so that requests that failed together do not return together."""
    return pause_seconds(failures) * random.uniform(_LEAST_SPREAD_SHARE, 1)


class PauseAfterFailure(wait_base):
    """A tenacity `wait` for work that runs for days: a healthy spell forgives past failures."""

    def __init__(self) -> None:
        self._failures = 0
        self._resumed_at = time.monotonic()

    def __call__(self, retry_state: RetryCallState) -> float:
        failed_at = time.monotonic()
        if failed_at - self._resumed_at > _LONGEST_PAUSE_SECONDS:
            self._failures = 0
        self._failures += 1
        pause = pause_seconds(self._failures)
        self._resumed_at = failed_at + pause
        return pause


async def poll(look: Callable[[], Awaitable[T]], until: Callable[[T], bool]) -> T:
    """Look, less and less often, until what is seen will do. An error is not tried again."""

    async def look_once() -> T:
        return await look()  # tenacity would not await the result of a lambda

    unfinished = retry_if_result(lambda seen: not until(seen))
    return await AsyncRetrying(wait=_BETWEEN_LOOKS, retry=unfinished)(look_once)
