"""What the routes work with."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from time import monotonic
from typing import TypeVar, TypeVarTuple

from anyio import CapacityLimiter, to_thread

from autobid.core.base.instants import from_us
from autobid.operations.explain import Explanation, FindAds, explain, read_ads
from autobid.operations.status import Health, assess, read_switches
from autobid.operations.wording import parse_time
from autobid.service.ports.history import History
from autobid.service.runtime.context import Context
from autobid.service.runtime.switch_log import SwitchLog, ThrownSwitches

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Enough that one slow query holds up no other, and too few to crowd out a tick.
_THREADS = 4
# Sooner than a switch reaches the ad index, yet most requests need not ask the log.
_SWITCHES_FRESH_SECONDS = 0.01


@dataclass
class RouteContext:
    daemon: Context
    history: History
    find_ads: FindAds
    switch_log: SwitchLog = field(init=False)
    _threads: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(_THREADS))
    _switches: ThrownSwitches = field(default_factory=ThrownSwitches)
    _switches_due_at: float = 0.0

    def __post_init__(self) -> None:
        self.switch_log = SwitchLog(self.daemon.log, self.daemon.topics)

    async def run(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Block in a few threads of our own.

        A flood of requests, or a hung database, then queues here and takes neither the event loop
        nor asyncio's threads from a tick in the same process.
        """
        await self.daemon.precedence.give_way()
        return await to_thread.run_sync(work, *arguments, limiter=self._threads)

    def now(self) -> datetime:
        return from_us(self.daemon.clock.now_us())

    def time(self, text: str | None) -> datetime | None:
        return None if text is None else parse_time(text, self.now())

    async def recent_switches(self) -> ThrownSwitches:
        """For a route that is asked at every auction. With the log down, the last ones read."""
        if monotonic() >= self._switches_due_at:
            # While one request waits for the log, the others go on with what is known.
            self._switches_due_at = math.inf
            try:
                self._switches = await read_switches(self.switch_log) or self._switches
            finally:
                self._switches_due_at = monotonic() + _SWITCHES_FRESH_SECONDS
        return self._switches

    async def health(self) -> Health:
        switches = await read_switches(self.switch_log)
        return await self.run(assess, self.daemon.settings, self.history, switches)

    async def explain(self, campaign_id: str, at: datetime | None) -> Explanation:
        switches = await read_switches(self.switch_log)
        ads = await read_ads(self.find_ads, campaign_id)
        return await self.run(explain, self.history, campaign_id, at, switches, ads)
