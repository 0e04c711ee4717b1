"""The index writer's parts, run together."""

from autobid.service.ad_index import AdIndex
from autobid.service.context import Context
from autobid.service.daemon import together
from autobid.service.indexing.book import Book
from autobid.service.indexing.feed import BidFeed
from autobid.service.indexing.live_bids import LiveBids
from autobid.service.indexing.overrides import Overrides
from autobid.service.indexing.reconciler import Reconciler
from autobid.service.indexing.writer import Writer


async def run_index_writer(context: Context, index: AdIndex) -> None:
    """In shadow mode it only reads the index, even if the topic still holds bids from a time it was live."""
    settings = context.settings.writer
    overrides = Overrides(context.log, context.topics.switches.name)
    book = Book(overrides.rule)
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
