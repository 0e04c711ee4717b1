"""Each campaign's newest bid, and which campaigns wait to be written: one entry each, at most."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence

import msgspec

from autobid.service.formats.messages import Bid
from autobid.service.index_writer.overrides import Scope
from autobid.service.ports.ad_index import Ad


class QueuedBid(msgspec.Struct, gc=False, eq=False):
    bid: Bid
    partition: int
    ads: dict[Hashable, Ad] | None = None  # by address; None until they are looked up
    in_force_micros: int | None = None  # what was last written
    awaited: bool = False  # the bid was just decided, so its delay is worth measuring
    dropped: bool = False  # another writer has its partition now
    failures: int = 0
    refused_version: int = -1
    read_at_offset: int = (
        0  # the end of the partition just after its ads were last read
    )

    def known_ads(self) -> Iterable[Ad]:
        return self.ads.values() if self.ads else ()

    def remember(self, ad: Ad, ends: dict[int, int]) -> None:
        """Take an ad as it was read before `Writer.catch_up` returned `ends`."""
        if self.ads is not None:
            self.ads[ad.address] = ad
            self.read_at_offset = max(self.read_at_offset, ends[self.partition])

    def forget(self, ad: Ad) -> None:
        if self.ads:
            self.ads.pop(ad.address, None)


class BidQueue:
    def __init__(self, rule: Callable[[Bid], int | None]) -> None:
        self.entries: dict[str, QueuedBid] = {}
        self._rule = rule
        self._stops: OrderedDict[QueuedBid, None] = OrderedDict()
        self._others: OrderedDict[QueuedBid, None] = OrderedDict()
        self._resting: set[QueuedBid] = set()
        self._taken: dict[QueuedBid, bool] = {}  # whether it must be written again
        self._has_stops = asyncio.Event()
        self._has_any = asyncio.Event()

    @property
    def waiting(self) -> int:
        return len(self._stops) + len(self._others)

    @property
    def waiting_stops(self) -> int:
        return len(self._stops)

    @property
    def taken(self) -> int:
        return len(self._taken)

    @property
    def backlog(self) -> int:
        return self.waiting + len(self._resting) + len(self._taken)

    def is_taken(self, entry: QueuedBid) -> bool:
        return entry in self._taken

    def accept(self, partition: int, bids: Iterable[Bid], awaited: bool) -> None:
        entries = self.entries
        for bid in bids:
            entry = entries.get(bid.campaign_id)
            if entry is None:
                entry = entries[bid.campaign_id] = QueuedBid(bid, partition)
            elif bid.version < entry.bid.version:
                continue
            elif (
                bid.version == entry.bid.version
            ):  # a repair: do not trust what was written
                for ad in entry.known_ads():
                    ad.written = False
            entry.bid, entry.partition, entry.awaited = bid, partition, awaited
            if bid.live:
                self.mark(entry)
            else:  # the entry stays, so that a stale bid cannot bring the campaign back
                entry.ads = entry.in_force_micros = None

    def drop(self, partitions: frozenset[int]) -> None:
        for name in [
            name
            for name, entry in self.entries.items()
            if entry.partition in partitions
        ]:
            self.entries.pop(name).dropped = True

    def reconsider(self, scopes: set[Scope]) -> None:
        """After switches: queue the campaigns whose bid they change."""
        markets = {market for market, campaign_id in scopes if campaign_id is None}
        covered = [self.entries[name] for _, name in scopes if name in self.entries]
        if markets:
            everyone = None in markets
            covered += [
                entry
                for entry in self.entries.values()
                if everyone or entry.bid.market in markets
            ]
        for entry in covered:
            if entry.bid.live and (
                entry in self._taken
                or self._rule(entry.bid) not in (None, entry.in_force_micros)
            ):
                self.mark(entry)

    def forget_ads(self) -> None:
        for entry in self.entries.values():
            entry.ads = None
            self.mark(entry)

    def mark(self, entry: QueuedBid) -> None:
        """Queue a campaign. A stop goes ahead of the others, and cuts a back-off short."""
        if entry in self._taken:
            self._taken[entry] = True
        elif self._rule(entry.bid) == 0:
            self._others.pop(entry, None)
            self._resting.discard(entry)
            self._stops[entry] = None
            self._has_stops.set()
            self._has_any.set()
        elif entry not in self._resting and entry not in self._stops:
            if not self._others:
                self._has_any.set()
            self._others[entry] = None

    async def wait(self, only_stops: bool) -> None:
        event = self._has_stops if only_stops else self._has_any
        while not (self._stops if only_stops else self.waiting):
            event.clear()
            await event.wait()

    def take(self, limit: int) -> list[QueuedBid]:
        """Stops if there are any, else those that have waited longest. Give them back by `release`."""
        queue = self._stops or self._others
        batch = [queue.popitem(last=False)[0] for _ in range(min(limit, len(queue)))]
        self._taken.update(dict.fromkeys(batch, False))
        return batch

    def release(
        self,
        batch: Sequence[QueuedBid],
        again: Iterable[QueuedBid],
        pause: Callable[[int], float],
    ) -> None:
        """`again` failed, and each waits for the `pause` that its run of failures has earned."""
        failed = set(again)
        by_failures: dict[int, list[QueuedBid]] = {}
        for entry in batch:
            changed = self._taken.pop(entry)
            entry.failures = entry.failures + 1 if entry in failed else 0
            if entry.failures > 1:
                self._resting.add(entry)
                by_failures.setdefault(entry.failures, []).append(entry)
            if changed or entry.failures == 1:
                self.mark(entry)
        for failures, entries in by_failures.items():
            asyncio.get_running_loop().call_later(pause(failures), self._wake, entries)

    def _wake(self, entries: list[QueuedBid]) -> None:
        for entry in entries:
            if entry in self._resting:
                self._resting.remove(entry)
                self.mark(entry)
