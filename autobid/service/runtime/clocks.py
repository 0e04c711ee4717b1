"""The real clock, and one that a test or a demonstration moves by hand."""

import asyncio
import time

import structlog

from autobid.core.base.instants import HOUR_US, SECOND_US

# A correction of the machine's time is far smaller, so a larger step is taken for a fault.
_LARGEST_STEP_US = HOUR_US
# A long sleep is cut into pieces, since the machine's time may be set meanwhile.
_LONGEST_SLEEP_SECONDS = 1.0
_NANOSECONDS_PER_US = 1000
# Unlike the plain monotonic clock of Linux, this one runs on while the machine is suspended.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

_log = structlog.get_logger()


class SystemClock:
    """The machine's time, except that a step forward of over an hour is ignored.

    A tick cannot be taken back, so one in the far future would close every budget period for good.
    """

    def __init__(self) -> None:
        self._offset_us = _measure_offset_us()
        self._stepped = False

    def now_us(self) -> int:
        offset_us = _measure_offset_us()
        step_us = offset_us - self._offset_us
        stepped = step_us > _LARGEST_STEP_US
        if not stepped:
            self._offset_us = offset_us
        elif not self._stepped:
            _log.error(
                "the system clock jumped ahead and is ignored; if it is right, restart autobid",
                step_seconds=step_us // SECOND_US,
            )
        self._stepped = stepped
        steady_us = time.clock_gettime_ns(_STEADY) // _NANOSECONDS_PER_US
        return steady_us + self._offset_us

    async def sleep_until(self, time_us: int) -> None:
        while True:
            left_seconds = (time_us - self.now_us()) / SECOND_US
            if left_seconds <= 0:
                return
            await asyncio.sleep(min(left_seconds, _LONGEST_SLEEP_SECONDS))


def _measure_offset_us() -> int:
    """How far the machine's time is ahead of the steady clock."""
    offset_ns = time.time_ns() - time.clock_gettime_ns(_STEADY)
    return offset_ns // _NANOSECONDS_PER_US


class ManualClock:
    def __init__(self, now_us: int) -> None:
        self._now_us = now_us
        self._moved = asyncio.Event()

    def now_us(self) -> int:
        return self._now_us

    def set(self, now_us: int) -> None:
        self._now_us = now_us
        self._moved.set()
        self._moved = asyncio.Event()

    async def sleep_until(self, time_us: int) -> None:
        while self._now_us < time_us:
            await self._moved.wait()
