"""What the routes work with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar, TypeVarTuple

from anyio import CapacityLimiter, to_thread

from autobid.core.base.instants import from_us
from autobid.operations.explain import Explanation, FindAds, explain, read_ads
from autobid.operations.status import Health, assess, read_switches
from autobid.operations.wording import parse_time
from autobid.service.ports.history import History
from autobid.service.runtime.context import Context
from autobid.service.runtime.switch_log import SwitchLog

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Enough that one slow query holds up no other, and too few to crowd out a tick.
_THREADS = 4


@dataclass
class RouteContext:
    daemon: Context
    history: History
    find_ads: FindAds
    switch_log: SwitchLog = field(init=False)
    _threads: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(_THREADS))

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

    async def health(self) -> Health:
        switches = await read_switches(self.switch_log)
        return await self.run(assess, self.daemon.settings, self.history, switches)

    async def explain(self, campaign_id: str, at: datetime | None) -> Explanation:
        switches = await read_switches(self.switch_log)
        ads = await read_ads(self.find_ads, campaign_id)
        return await self.run(explain, self.history, campaign_id, at, switches, ads)
