"""The real clock, and one that a test or a demonstration moves by hand."""

import asyncio
import time

import structlog

_LARGEST_STEP_US = 3_600_000_000
# Unlike the plain monotonic clock of Linux, this one runs on while the machine is suspended.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class SystemClock:
    """The machine's time, except that a step forward of over an hour is ignored.

    A tick cannot be taken back, so one in the far future would close every budget period for good.
    """

    def __init__(self) -> None:
        self._offset_us = self._measure_offset_us()
        self._stepped = False

    @staticmethod
    def _measure_offset_us() -> int:
        return (time.time_ns() - time.clock_gettime_ns(_STEADY)) // 1000

    def now_us(self) -> int:
        offset_us = self._measure_offset_us()
        stepped = offset_us - self._offset_us > _LARGEST_STEP_US
        if not stepped:
            self._offset_us = offset_us
        elif not self._stepped:
            structlog.get_logger().error(
                "the system clock jumped ahead and is ignored; if it is right, restart autobid",
                step_seconds=(offset_us - self._offset_us) // 1_000_000,
            )
        self._stepped = stepped
        return time.clock_gettime_ns(_STEADY) // 1000 + self._offset_us

    async def sleep_until(self, time_us: int) -> None:
        while (left_us := time_us - self.now_us()) > 0:  # noqa: ASYNC110 - the clock may be set meanwhile
            await asyncio.sleep(min(left_us / 1e6, 1.0))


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
