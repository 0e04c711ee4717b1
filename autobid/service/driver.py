"""Running the real daemon in this process on a clock that the caller moves, for demonstrations and tests."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

import polars as pl

from autobid.service.formats.reports import Report, TickStatus, decode_report
from autobid.service.intake.table_files import TableFiles
from autobid.service.journal.journal import open_journal
from autobid.service.ports.log import Reader
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.context import Context, Role
from autobid.service.runtime.daemon import cancel, run_roles

T = TypeVar("T")

_EVENTS_PER_MESSAGE = 1000


class Driver:
    """The roles start at the first `tick`, so tables sent with `submit.send_table` before it count for it."""

    def __init__(
        self, context: Context, roles: Mapping[str, Role], reports: Reader
    ) -> None:
        assert isinstance(context.clock, ManualClock)
        self.context = context
        self.clock = context.clock
        self.bids: dict[str, int] = {}
        """Each campaign's latest decision in micros, shadow ones included."""
        self.statuses: dict[int, TickStatus] = {}
        """Each shard's latest."""
        self.roles = roles
        self._reports = reports
        self._running: asyncio.Task[None] | None = None
        self._seen: dict[int, tuple[int, int]] = {}
        self._ticked_us: dict[int, int] = {}

    async def send_events(
        self, events: pl.DataFrame | Sequence[bytes], partition: int = 0
    ) -> None:
        """Put messages, or rows of the public events table as JSON, on the event topic."""
        if isinstance(events, pl.DataFrame):
            events = [
                rows.write_json().encode()
                for rows in events.iter_slices(_EVENTS_PER_MESSAGE)
            ]
        if events:
            await self.context.log.append(
                self.context.topics.events.name, partition, events
            )

    async def tick(self, now_us: int) -> list[Report]:
        """Move the clock to a tick's time, and return the new reports once every shard has published."""
        self.clock.set(now_us)
        await self.start()
        shards = range((await open_journal(self.context)).layout.shards)
        reports = []
        while any(self._ticked_us.get(shard, 0) < now_us for shard in shards):
            reports += await self.reports(1.0)
        return reports

    async def reports(self, wait_seconds: float) -> list[Report]:
        """The next reports, without repeats. Raises the daemon's error if it has failed."""
        if self._running and self._running.done():
            self._running.result()
        fresh = []
        for batch in await self._reports.poll(wait_seconds):
            for report in map(decode_report, batch.values):
                if (report.version, report.sequence) > self._seen.get(
                    report.shard, (0, 0)
                ):
                    self._seen[report.shard] = report.version, report.sequence
                    fresh.append(report)
                    self._note(report)
        return fresh

    def _note(self, report: Report) -> None:
        if report.kind == "decisions":
            rows = report.frame()
            self.bids.update(
                zip(
                    rows["campaign_id"].to_list(),
                    rows["bid_micros"].to_list(),
                    strict=True,
                )
            )
        elif report.status:
            self.statuses[report.shard], self._ticked_us[report.shard] = (
                report.status,
                report.time_us,
            )

    async def start(self) -> None:
        if self._running is None:
            await TableFiles(self.context).load_all()
            self._running = asyncio.create_task(run_roles(self.context, self.roles))

    async def stop(self) -> None:
        """As SIGTERM would. The next `tick` starts the roles again, from what they stored."""
        if self._running:
            await cancel([self._running])
            self._running = None


@asynccontextmanager
async def drive(context: Context, roles: Mapping[str, Role]) -> AsyncIterator[Driver]:
    """The context's clock must be a `ManualClock`."""
    await open_journal(context)
    topic = context.topics.reports.name
    async with context.log.read(
        topic, {0: (await context.log.bounds(topic))[0].first}
    ) as reports:
        driver = Driver(context, roles, reports)
        try:
            yield driver
        finally:
            await driver.stop()
