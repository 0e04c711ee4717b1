"""The real daemon in this process, on a clock that the caller moves: for demos and tests."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

import polars as pl

from autobid.service.formats.reports import Report, TickStatus, decode_report
from autobid.service.intake.table_files import TableFiles
from autobid.service.journal.journal import open_journal
from autobid.service.ports.log import Reader
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.context import Context, Role
from autobid.service.runtime.daemon import cancel, run_roles
from autobid.service.runtime.topics import POLL_SECONDS

# Well within the limits on a message's bytes and on the events in an array.
_EVENTS_PER_MESSAGE = 1000


class Driver:
    """The roles start at the first `tick`, so tables sent with `send_table` before count for it."""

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
            pieces = events.iter_slices(_EVENTS_PER_MESSAGE)
            events = [rows.write_json().encode() for rows in pieces]
        if events:
            topic = self.context.topics.events.name
            await self.context.log.append(topic, partition, events)

    async def tick(self, now_us: int) -> list[Report]:
        """Move the clock to a tick, and return the new reports once every shard has published."""
        self.clock.set(now_us)
        await self.start()
        journal = await open_journal(self.context)
        shards = range(journal.layout.shards)
        reports = []
        while any(self._ticked_us.get(shard, 0) < now_us for shard in shards):
            reports += await self.reports(POLL_SECONDS)
        return reports

    async def reports(self, wait_seconds: float) -> list[Report]:
        """The next reports, without repeats. Raises the daemon's error if it has failed."""
        if self._running and self._running.done():
            self._running.result()
        fresh = []
        for batch in await self._reports.poll(wait_seconds):
            for report in map(decode_report, batch.values):
                if self._is_new(report):
                    self._note(report)
                    fresh.append(report)
        return fresh

    def _is_new(self, report: Report) -> bool:
        """A shard that starts again from its checkpoint sends some reports a second time."""
        latest = self._seen.get(report.shard, (0, 0))
        return (report.version, report.sequence) > latest

    def _note(self, report: Report) -> None:
        self._seen[report.shard] = (report.version, report.sequence)
        if report.kind == "decisions":
            rows = report.frame()
            ids = rows["campaign_id"].to_list()
            self.bids.update(zip(ids, rows["bid_micros"].to_list(), strict=True))
        elif report.status:
            self.statuses[report.shard] = report.status
            self._ticked_us[report.shard] = report.time_us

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
    bounds = await context.log.bounds(topic)
    async with context.log.read(topic, {0: bounds[0].first}) as reports:
        driver = Driver(context, roles, reports)
        try:
            yield driver
        finally:
            await driver.stop()
