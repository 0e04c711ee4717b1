"""Writing the book's waiting campaigns to the ad index."""

import asyncio
import random
from collections import Counter
from collections.abc import Hashable, Sequence

import msgspec
import polars as pl
import structlog

from autobid.core.base.instants import from_us, to_us
from autobid.core.base.keys import stable_hash
from autobid.errors import InputError, Unavailable
from autobid.service.formats.messages import DeadLetter
from autobid.service.index_writer.feed import BidFeed
from autobid.service.index_writer.overrides import Overrides
from autobid.service.index_writer.queue import BidQueue, QueuedBid
from autobid.service.ports.ad_index import Ad, AdIndex, Change, Failure, Fault
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.service.runtime.topics import send_dead_letters

_LONGEST_PAUSE_SECONDS = 5.0
_SMALL_BATCH = 200
_OUTCOMES = {
    Fault.CHANGED: "retried",
    Fault.BUSY: "retried",
    Fault.GONE: "missing",
    Fault.REFUSED: "set_aside",
}
_log = structlog.get_logger()


class Writer:
    def __init__(
        self,
        context: Context,
        index: AdIndex,
        book: BidQueue,
        feed: BidFeed,
        overrides: Overrides,
    ) -> None:
        self.usable = asyncio.Event()  # cleared while the index fails its check
        self._context = context
        self._settings = context.settings.writer
        self._index = index
        self._book = book
        self._feed = feed
        self._overrides = overrides
        self._unrefreshed = False

    def wanted_micros(self, entry: QueuedBid) -> int | None:
        """What the campaign's ads should hold, or None if it is frozen with no bid known to hold."""
        ruled = self._overrides.rule(entry.bid)
        if ruled is not None:
            return self._index.representable(ruled)
        if entry.in_force_micros is None and (
            ours := [ad for ad in entry.known_ads() if ad.version is not None]
        ):
            return max(ours, key=lambda ad: ad.version or 0).bid_micros
        return entry.in_force_micros

    async def catch_up(self) -> dict[int, int]:
        """Call between reading ads and acting on them. Returns the end of each bid partition."""
        await self._overrides.catch_up()
        return await self._feed.ends()

    async def work(self, only_stops: bool = False) -> None:
        """One bulk request after another. With a worker of their own, stops never wait for a turn."""
        failures = 0
        while True:
            await self._book.wait(only_stops)
            if not self.usable.is_set():
                await self.usable.wait()
                continue
            try:
                failures = 0 if await self._write_next() else failures + 1
                if (
                    self._unrefreshed
                    and not self._book.waiting
                    and not self._book.taken
                ):
                    self._unrefreshed = False
                    await self._index.refresh()
            except (
                Unavailable,
                InputError,
            ) as error:  # such as a right withdrawn, which may be given back
                failures += 1
                metrics.ERRORS.labels("index-writer").inc()
                _log.warning(
                    "cannot write bids; trying again",
                    cause=str(error),
                    backlog=self._book.backlog,
                )
            await asyncio.sleep(pause_seconds(failures) if failures else 0)

    async def _write_next(self) -> bool:
        """Return False if the index was too busy for all of it."""
        book = self._book
        stops = book.waiting_stops > 0
        # Toward the end the batches shrink, so that the workers finish together.
        fair_share = max(_SMALL_BATCH, -(-book.waiting // self._settings.concurrency))
        batch = book.take(min(self._settings.batch_size, fair_share))
        last = (
            not book.waiting_stops
            if stops
            else not book.waiting and book.taken == len(batch)
        )
        again: list[QueuedBid] = []
        try:
            await self._look_up(
                [entry for entry in batch if not entry.ads and entry.bid.live]
            )
            changes, owners = self._plan(batch, again)
            failures = await self._send(changes, refresh=last)
            self._record(changes, owners, failures)
            again += await self._mend(owners, failures)
        except (Unavailable, InputError):
            for entry in batch:
                book.mark(entry)
            raise
        finally:
            book.release(batch, again, pause_seconds)
        return not changes or sum(
            failure.fault is Fault.BUSY for failure in failures
        ) < len(changes)

    async def _look_up(self, entries: Sequence[QueuedBid]) -> None:
        if not entries:
            return
        found: dict[str, dict[Hashable, Ad]] = {
            entry.bid.campaign_id: {} for entry in entries
        }
        for ad in await self._index.find(list(found)):
            found[ad.campaign_id][ad.address] = ad
        ends = await self.catch_up()
        for entry in entries:
            entry.ads, entry.read_at_offset = (
                found[entry.bid.campaign_id],
                ends[entry.partition],
            )
        metrics.INDEX_WRITES.labels("missing").inc(
            sum(not ads for ads in found.values())
        )

    def _plan(
        self, batch: Sequence[QueuedBid], again: list[QueuedBid]
    ) -> tuple[list[Change], dict[str, QueuedBid]]:
        changes, owners = [], {}
        for entry in batch:
            if (
                entry.dropped
                or not entry.bid.live
                or (bid_micros := self.wanted_micros(entry)) is None
            ):
                continue
            version = entry.bid.version
            owners[entry.bid.campaign_id] = entry
            for ad in entry.known_ads():
                if ad.version is None or ad.version < version:
                    changes.append(Change(ad, bid_micros, version))
                elif ad.version > version and not self._is_foreign(entry):
                    metrics.INDEX_WRITES.labels("stale").inc()
                    again.append(entry)
                elif not ad.written or ad.bid_micros != bid_micros:
                    changes.append(Change(ad, bid_micros, ad.version))
        return changes, owners

    def _is_foreign(self, entry: QueuedBid) -> bool:
        """Whether a version above the campaign's own is no sign of a newer bid.

        A newer bid is in the topic before it is in the ad. If the topic has none, the version came with a
        copy of another campaign's ad or from an earlier installation, and must not keep the bid out.
        """
        home = (
            int(stable_hash(pl.Series([entry.bid.campaign_id]))[0])
            % self._feed.partitions
        )
        return home == entry.partition and self._feed.has_read(
            entry.partition, entry.read_at_offset
        )

    async def _send(self, changes: Sequence[Change], refresh: bool) -> list[Failure]:
        if not changes:
            return []
        failures = await self._index.write(
            changes, refresh=refresh and self._settings.refresh
        )
        self._unrefreshed |= self._settings.refresh and not refresh
        return failures

    def _record(
        self,
        changes: Sequence[Change],
        owners: dict[str, QueuedBid],
        failures: Sequence[Failure],
    ) -> None:
        failed = {id(failure.ad) for failure in failures}
        decided = []
        repairs = 0
        for ad, bid_micros, version in changes:
            if id(ad) not in failed:
                entry = owners[ad.campaign_id]
                entry.in_force_micros = bid_micros
                repairs += ad.overwritten
                ad.overwritten = False
                if entry.awaited and version >= entry.bid.version:
                    entry.awaited = False
                    decided.append(entry.bid.time)
        if decided:
            metrics.PROPAGATION_SECONDS.observe(
                max(0, self._context.clock.now_us() - to_us(min(decided))) / 1e6
            )
        metrics.INDEX_REPAIRS.inc(repairs)
        metrics.INDEX_WRITES.labels("written").inc(len(changes) - len(failures))
        for fault, count in Counter(failure.fault for failure in failures).items():
            metrics.INDEX_WRITES.labels(_OUTCOMES[fault]).inc(count)

    async def _mend(
        self, owners: dict[str, QueuedBid], failures: Sequence[Failure]
    ) -> list[QueuedBid]:
        """Deal with each ad that was not written, and return the campaigns to try again."""
        if not failures:
            return []
        by_fault = {
            fault: [failure for failure in failures if failure.fault is fault]
            for fault in Fault
        }
        if changed := [failure.ad for failure in by_fault[Fault.CHANGED]]:
            fresh = await self._index.reread(changed)
            ends = await self.catch_up()
            for ad in changed:
                owners[ad.campaign_id].forget(ad)
            for ad in fresh:
                if (
                    entry := owners.get(ad.campaign_id)
                ) is not None:  # unless it moved to another campaign
                    entry.remember(ad, ends)
        for failure in by_fault[Fault.GONE]:
            owners[failure.ad.campaign_id].forget(failure.ad)
        if busy := by_fault[Fault.BUSY]:
            _log.warning(
                "the index put off some bids", ads=len(busy), cause=busy[0].problem
            )
        await self._set_aside(owners, by_fault[Fault.REFUSED])
        return [
            owners[failure.ad.campaign_id] for failure in by_fault[Fault.CHANGED] + busy
        ]

    async def _set_aside(
        self, owners: dict[str, QueuedBid], refused: Sequence[Failure]
    ) -> None:
        now = from_us(self._context.clock.now_us())
        letters = {
            entry: DeadLetter(
                "bid",
                f"The index refused it: {problem}",
                now,
                f"ad {ad.id}",
                msgspec.json.encode(entry.bid),
            )
            for ad, _, problem in refused
            if (entry := owners[ad.campaign_id]).refused_version != entry.bid.version
        }
        if letters:
            _log.error(
                "the index refused bids; they are set aside",
                campaigns=len(letters),
                cause=refused[0].problem,
            )
            await send_dead_letters(
                self._context.log, self._context.topics, list(letters.values())
            )
        for entry in letters:
            entry.refused_version = entry.bid.version


def pause_seconds(failures: int) -> float:
    return min(
        _LONGEST_PAUSE_SECONDS, 0.025 * 2.0 ** min(failures, 16)
    ) * random.uniform(0.5, 1)
