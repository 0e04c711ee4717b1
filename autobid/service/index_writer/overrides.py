"""The switches that a bid's controller had not seen, and what they make of the bid."""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from operator import itemgetter

import msgspec

from autobid.service.formats.messages import Bid, SwitchMessage
from autobid.service.ports.log import Log

Scope = tuple[str | None, str | None]  # market and campaign
_EVERYONE: Scope = (None, None)


class Overrides:
    def __init__(self, log: Log, topic: str) -> None:
        self._log = log
        self._topic = topic
        self._position = 0
        self._last_offset = -1
        self._moved = asyncio.Condition()
        self._by_scope: dict[Scope, list[tuple[int, SwitchMessage]]] = defaultdict(list)

    def rule(self, bid: Bid) -> int | None:
        """The bid that may be in force, or None to hold the one that is."""
        if bid.switches_seen > self._last_offset or bid.bid_micros == 0:
            return bid.bid_micros
        unseen = []
        for scope in (_EVERYONE, (bid.market, None), (None, bid.campaign_id)):
            switches = self._by_scope.get(scope, [])
            unseen += switches[
                bisect_left(switches, bid.switches_seen, key=itemgetter(0)) :
            ]
        held, bid_micros = False, None
        for _, switch in sorted(unseen, key=itemgetter(0)):
            if switch.action == "resume":
                held, bid_micros = False, None
            else:  # a freeze keeps what an earlier switch set, and so does a revert that omits the campaign
                held = True
                bid_micros = (
                    0
                    if switch.action == "stop"
                    else switch.bids.get(bid.campaign_id, bid_micros)
                )
        return bid_micros if held else bid.bid_micros

    async def catch_up(self) -> None:
        """Return once every switch thrown before this call is known."""
        end = (await self._log.bounds(self._topic))[0].end
        async with self._moved:
            await self._moved.wait_for(lambda: self._position >= end)

    async def follow(self, on_switches: Callable[[set[Scope]], None]) -> None:
        self._position = (await self._log.bounds(self._topic))[0].first
        async with self._log.read(self._topic, {0: self._position}) as reader:
            while True:
                async with self._moved:
                    self._moved.notify_all()
                for batch in await reader.poll(1.0):
                    scopes = set(map(self._add, batch.offsets, batch.values))
                    on_switches({scope for scope in scopes if scope})
                    self._position = batch.next_offset

    def _add(self, offset: int, value: bytes) -> Scope | None:
        try:
            switch = msgspec.json.decode(value, type=SwitchMessage)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None  # intake sets it aside
        scope = (
            (switch.market, None)
            if switch.campaign_id is None
            else (None, switch.campaign_id)
        )
        self._by_scope[scope].append((offset, switch))
        self._last_offset = offset
        return scope
