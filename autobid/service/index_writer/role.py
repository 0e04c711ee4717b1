"""The index writer's parts, run together."""

from autobid.service.index_writer.feed import BidFeed
from autobid.service.index_writer.live_bids import LiveBids
from autobid.service.index_writer.overrides import Overrides
from autobid.service.index_writer.queue import BidQueue
from autobid.service.index_writer.reconciler import Reconciler
from autobid.service.index_writer.writer import Writer
from autobid.service.ports.ad_index import AdIndex
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import together


async def run_index_writer(context: Context, index: AdIndex) -> None:
    """In shadow mode it only reads the index, even if the topic still holds bids from a time it was live."""
    settings = context.settings.writer
    overrides = Overrides(context.log, context.topics.switches.name)
    book = BidQueue(overrides.rule)
    feed = BidFeed(context, book, live=context.settings.is_live)
    writer = Writer(context, index, book, feed, overrides)
    reconciler = Reconciler(index, book, writer, LiveBids(context, book, feed))
    await reconciler.check()

    async def reconcile() -> None:
        await feed.restored()
        await reconciler.repeat(reconciler.reconcile, settings.reconcile_seconds)

    await together(
        overrides.follow(book.reconsider),
        feed.follow(),
        feed.report_lag(),
        writer.work(only_stops=True),
        *(writer.work() for _ in range(settings.concurrency)),
        reconciler.repeat(reconciler.check, settings.new_ads_seconds),
        reconciler.repeat(reconciler.find_new_ads, settings.new_ads_seconds),
        reconcile(),
    )
