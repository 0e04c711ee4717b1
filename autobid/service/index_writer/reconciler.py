"""Comparing the index with the book: new ads, overwritten bids, and others' bids for campaigns in shadow."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from autobid.errors import InputError, Unavailable
from autobid.service.index_writer.live_bids import LiveBids
from autobid.service.index_writer.queue import BidQueue, QueuedBid
from autobid.service.index_writer.writer import Writer
from autobid.service.ports.ad_index import Ad, AdIndex
from autobid.service.runtime import metrics

_REST_RATIO = 4  # a scan rests this many times as long as it ran, so that a large index is not kept busy
_GIVE_WAY_SECONDS = 2.0
_log = structlog.get_logger()


class Reconciler:
    def __init__(
        self, index: AdIndex, book: BidQueue, writer: Writer, live_bids: LiveBids
    ) -> None:
        self._index = index
        self._book = book
        self._writer = writer
        self._live_bids = live_bids
        self._indexes: frozenset[str] | None = None

    async def check(self) -> None:
        """Hold the writes while the index is unfit, and look the ads up again when an alias has moved."""
        try:
            indexes = await self._index.check()
        except InputError:
            self._writer.usable.clear()  # writing to an index that was deleted would create it
            raise
        if self._indexes not in (None, indexes):
            _log.info(
                "the ad index has moved; writing every bid again",
                indexes=sorted(indexes),
            )
            self._book.forget_ads()
        self._indexes = indexes
        self._writer.usable.set()

    async def find_new_ads(self) -> None:
        if self._book.entries:
            async for page in self._index.scan(only_new=True):
                await self._compare(page, retry_refused=False)

    async def reconcile(self) -> None:
        self._live_bids.begin()
        async for page in self._index.scan():
            self._live_bids.observe(page)
            await self._compare(page, retry_refused=True)
        await self._live_bids.send()

    async def repeat(
        self, work: Callable[[], Awaitable[None]], every_seconds: float
    ) -> None:
        while True:
            started = time.monotonic()
            try:
                await work()
                rest_seconds = max(
                    every_seconds, _REST_RATIO * (time.monotonic() - started)
                )
            except (Unavailable, InputError) as error:
                metrics.ERRORS.labels("index-writer").inc()
                _log.warning("cannot read the ad index; trying again", cause=str(error))
                rest_seconds = min(every_seconds, 5)
            await asyncio.sleep(rest_seconds)

    async def _compare(self, page: list[Ad], retry_refused: bool) -> None:
        if any(self._differs(ad, retry_refused) for ad in page):
            ends = await self._writer.catch_up()
            for ad in page:
                if (entry := self._differs(ad, retry_refused)) and not _is_old_news(
                    entry, ad
                ):
                    if not self._is_right(entry, ad):
                        known = (entry.ads or {}).get(ad.address)
                        ad.overwritten = (
                            known is not None and known.revision != ad.revision
                        )
                        self._book.mark(entry)
                    entry.remember(ad, ends)
        # Bids that are waiting matter more than a scan, but must not put it off for ever.
        deadline = time.monotonic() + _GIVE_WAY_SECONDS
        while self._book.waiting and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        await asyncio.sleep(0)

    def _differs(self, ad: Ad, retry_refused: bool) -> QueuedBid | None:
        """The ad's campaign, if the ad is wrong or is not as the writer knows it."""
        entry = self._book.entries.get(ad.campaign_id)
        if (
            entry is None
            or entry.ads is None
            or not entry.bid.live
            or self._book.is_taken(entry)
        ):
            return None
        if entry.refused_version == entry.bid.version and not retry_refused:
            return None
        known = entry.ads.get(ad.address)
        return (
            None
            if known and known.revision == ad.revision and self._is_right(entry, ad)
            else entry
        )

    def _is_right(self, entry: QueuedBid, ad: Ad) -> bool:
        wanted_micros = self._writer.wanted_micros(entry)
        current = ad.version is not None and ad.version >= entry.bid.version
        return wanted_micros is None or (current and ad.bid_micros == wanted_micros)


def _is_old_news(entry: QueuedBid, ad: Ad) -> bool:
    """A scan shows ads as they were when it began, which may be before our last write.

    That excuse holds once for each write: in an index that was made anew, every revision looks old.
    """
    known = (entry.ads or {}).get(ad.address)
    if (
        known is None
        or ad.revision >= known.revision
        or known.excused == known.revision
    ):
        return False
    known.excused = known.revision
    return True
