"""Telling the controllers which bids another system has in force for campaigns in shadow."""

import time
from collections.abc import Iterable

import polars as pl

from autobid.service.index_writer.bid_reader import BidReader
from autobid.service.index_writer.queue import BidQueue
from autobid.service.intake.submit import send_table
from autobid.service.ports.ad_index import Ad
from autobid.service.runtime.context import Context

# A controller drops the bid of a campaign that it does not know yet, so unchanged bids are sent
# again: often just after a start, when campaigns may still be loading, and then at this interval.
_REPEAT_SECONDS = 900
# Anything may stand in another system's field. This still fits a column of integers.
_MOST_MICROS = 10**18
# Every writer scans the whole index, so the one that holds this partition reports for all.
_REPORTING_PARTITION = 0


class LiveBids:
    """For each scan of the index: `begin`, then `observe` each page, then `send`."""

    def __init__(self, context: Context, queue: BidQueue, reader: BidReader) -> None:
        self._context = context
        self._queue = queue
        self._reader = reader
        self._seen_micros: dict[str, int] = {}
        self._sent_micros: dict[str, int] = {}
        self._started_at = time.monotonic()
        self._repeat_at = self._started_at

    def begin(self) -> None:
        self._seen_micros = {}

    def observe(self, ads: Iterable[Ad]) -> None:
        """A campaign's bid is the highest of its ads'."""
        if not self._reader.has_read(_REPORTING_PARTITION):
            return
        for ad in ads:
            queued = self._queue.by_campaign.get(ad.campaign_id)
            is_ours = queued is not None and queued.bid.live
            if is_ours or ad.bid_micros is None:
                continue
            highest_micros = self._seen_micros.get(ad.campaign_id, 0)
            self._seen_micros[ad.campaign_id] = min(
                max(ad.bid_micros, highest_micros), _MOST_MICROS
            )

    async def send(self) -> None:
        now = time.monotonic()
        if now >= self._repeat_at:
            self._sent_micros = {}
            running_seconds = now - self._started_at
            self._repeat_at = now + min(running_seconds, _REPEAT_SECONDS)
        unsent = {
            campaign_id: bid_micros
            for campaign_id, bid_micros in self._seen_micros.items()
            if self._sent_micros.get(campaign_id) != bid_micros
        }
        if unsent:
            columns = {"campaign_id": list(unsent), "bid_micros": list(unsent.values())}
            await send_table(self._context, "live_bids", pl.DataFrame(columns))
        self._sent_micros = self._seen_micros
