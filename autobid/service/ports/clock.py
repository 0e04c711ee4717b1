"""The clock's port."""

from typing import Protocol


class Clock(Protocol):
    """The time that budgets run on. Network timeouts and back-off use real time instead."""

    def now_us(self) -> int: ...

    async def sleep_until(self, time_us: int) -> None: ...
