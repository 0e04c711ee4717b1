"""Telling the controllers which bids another system has in force, for the campaigns that are in shadow."""

import time
from collections.abc import Iterable

import polars as pl

from autobid.service.index_writer.feed import BidFeed
from autobid.service.index_writer.queue import BidQueue
from autobid.service.intake.submit import send_table
from autobid.service.ports.ad_index import Ad
from autobid.service.runtime.context import Context

# A controller drops the bid of a campaign that it does not know yet, so unchanged bids are sent again:
# often just after a start, when campaigns may still be loading, and then at this interval.
_REPEAT_SECONDS = 900


class LiveBids:
    def __init__(self, context: Context, book: BidQueue, feed: BidFeed) -> None:
        self._context = context
        self._book = book
        self._feed = feed
        self._seen: dict[str, int] = {}
        self._sent: dict[str, int] = {}
        self._started_at = self._repeat_at = time.monotonic()

    def begin(self) -> None:
        self._seen = {}

    def observe(self, ads: Iterable[Ad]) -> None:
        """A campaign's bid is the highest of its ads'. One writer reports for all: the first partition's."""
        if not self._feed.has_read(0):
            return
        for ad in ads:
            entry = self._book.entries.get(ad.campaign_id)
            if ad.bid_micros is not None and (entry is None or not entry.bid.live):
                self._seen[ad.campaign_id] = max(
                    ad.bid_micros, self._seen.get(ad.campaign_id, 0)
                )

    async def send(self) -> None:
        if (now := time.monotonic()) >= self._repeat_at:
            self._sent, self._repeat_at = (
                {},
                now + min(now - self._started_at, _REPEAT_SECONDS),
            )
        if news := {
            name: bid for name, bid in self._seen.items() if self._sent.get(name) != bid
        }:
            frame = pl.DataFrame(
                {"campaign_id": list(news), "bid_micros": list(news.values())}
            )
            await send_table(self._context, "live_bids", frame)
        self._sent = self._seen
