"""The whole run: set up, take turns, check, and remove everything."""

import asyncio
import random
import secrets
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from autobid.core.base.instants import DAY_US, QUARTER_HOUR_US
from autobid.core.pacing.strategy import PidStrategy
from autobid.core.policy import Policy
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import create_topics
from autobid.service.settings.schema import RolloutSettings, Settings
from autobid_sim.benchmarks.launcher import remove_topics, throwaway_settings
from autobid_sim.latency.contestants import (
    Autobid,
    Contestant,
    Floor,
    Stock,
    stock_topic,
)
from autobid_sim.latency.stops import trace_stops
from autobid_sim.latency.stores import Bids, BulkPace, SearchStore, SqliteStore, Store
from autobid_sim.latency.trials import LatencyTrace, trace_singles, trace_update
from autobid_sim.market import Marketplace
from autobid_sim.run import run_month
from autobid_sim.scenarios import SCENARIOS, Setup

_TUNING_CAMPAIGNS = 12_000
_SINGLE_GAP_SECONDS = {"embedded": 0.01, "elasticsearch": 0.08, "opensearch": 0.08}


@dataclass
class Results:
    backend: str
    queue: str
    campaigns: int
    changed_share: float
    floor_pace: BulkPace
    # By work and contestant.
    traces: dict[str, dict[str, list[LatencyTrace]]] = field(default_factory=dict)

    def add(self, work: str, contestant: Contestant, trace: LatencyTrace) -> None:
        self.traces.setdefault(work, {}).setdefault(contestant.name, []).append(trace)


def bench_settings(live: Settings, folder: Path) -> Settings:
    """Keep only the ways to reach Kafka and the index. Names are new, and the rest is embedded."""
    prefix = f"{live.topics.prefix}.bench-{secrets.token_hex(6)}"
    index = None
    if live.index:
        index = live.index.model_copy(update={"name": prefix.lower().lstrip("_-")})
    return throwaway_settings(
        storage=live.storage.model_copy(update={"folder": folder}),
        topics=live.topics.model_copy(update={"prefix": prefix, "bid_partitions": 1}),
        kafka=live.kafka,
        index=index,
        # A periodic scan would fall into the rivals' turns as often as into ours.
        writer=live.writer.model_copy(update={"reconcile_seconds": 86_400}),
        rollout=RolloutSettings(mode="live"),
        pacing=Policy(require_opening_spend=False),
    )


def ordinary_share() -> float:
    """The share of bids that a tick publishes: a simulated month's changes and daily repeats."""
    scores = run_month(
        Marketplace(
            Setup(campaigns=150, seed=1, scenario=SCENARIOS["all"], sizes=(1,))
        ),
        PidStrategy(),
    )
    return float(np.mean(scores["changed_share"].to_numpy())) + QUARTER_HOUR_US / DAY_US


async def run_race(
    context: Context,
    campaigns: int,
    rounds: int,
    singles: int,
    say: Callable[[str], None],
) -> Results:
    """`context` must come from `bench_settings`, with a manual clock."""
    async with AsyncExitStack() as stack:
        # Fail now if Kafka cannot be reached.
        await context.log.partitions(context.topics.bids.name)
        stack.push_async_callback(remove_topics, context)
        stack.push_async_callback(context.log.delete, stock_topic(context))
        await create_topics(context)
        ours = Autobid(context, _store(context, "autobid", stack))
        stock = Stock(context, _store(context, "stock", stack))
        floor = Floor(context, _store(context, "floor", stack))
        race = _Race([ours, stock, floor], campaigns, say)
        for contestant in race.contestants:
            say(f"loading {campaigns:,} ads for {contestant.name}")
            await contestant.store.fill(race.ids)
            await contestant.start(stack)
        say("simulating a month, for the share of bids in an ordinary tick")
        share = await asyncio.to_thread(ordinary_share)
        results = Results(
            await ours.store.backend(),
            "kafka" if context.settings.kafka else "embedded",
            campaigns,
            share,
            floor.pace,
        )
        say("warming up, and finding the floor's best pace")
        await race.warm_up(results, ours, stock, floor)
        for number in range(rounds):
            say(
                f"round {number + 1} of {rounds}: every bid, an ordinary tick, single bids"
            )
            await race.update(results, "all_bids", 1.0)
            await race.update(results, "ordinary_tick", share)
            await race.singles(results, -(-singles // rounds))
        await race.verify(ours)
        say("stops during a full update")
        seconds = min(
            trace.searchable.max() for trace in results.traces["all_bids"]["autobid"]
        )
        stops = min(singles, -(-campaigns // 10))
        results.add(
            "stop",
            ours,
            await trace_stops(ours, race.ids, race.next_level(), stops, seconds),
        )
    return results


class _Race:
    def __init__(
        self, contestants: list[Contestant], campaigns: int, say: Callable[[str], None]
    ) -> None:
        self._say = say
        self.contestants = contestants
        self.ids = [f"campaign-{number:08d}" for number in range(campaigns)]
        self._standing: dict[str, dict[str, int]] = {
            contestant.name: {} for contestant in contestants
        }
        self._levels = count(1_000_000, 1_000_000)
        self._rng = random.Random(0)

    def next_level(self) -> int:
        return next(self._levels)

    async def update(self, results: Results, work: str, share: float) -> None:
        changed = self._decide(max(1, round(share * len(self.ids))))
        for contestant in self._turns(results, work):
            trace = await self._trace(contestant, changed)
            results.add(work, contestant, trace)
            self._say(
                f"  {contestant.name}: {len(changed):,} bids in {trace.searchable.max():.2f} s"
            )

    async def warm_up(
        self, results: Results, ours: Autobid, stock: Stock, floor: Floor
    ) -> None:
        """The writer's first update also looks every ad up, so it is reported apart."""
        await self._trace(stock, self._decide(_TUNING_CAMPAIGNS))
        results.add(
            "first_bids", ours, await self._trace(ours, self._decide(len(self.ids)))
        )
        seconds = {}
        for pace in floor.store.paces:
            floor.pace = pace
            seconds[pace] = (
                await self._trace(floor, self._decide(_TUNING_CAMPAIGNS))
            ).searchable.max()
        results.floor_pace = floor.pace = min(seconds, key=seconds.__getitem__)

    async def singles(self, results: Results, number: int) -> None:
        changed = self._decide(number)
        for contestant in self._turns(results, "single_bid"):
            sends = {
                name: (bid, contestant.prepare({name: bid}))
                for name, bid in changed.items()
            }
            trace = await trace_singles(
                contestant, sends, _SINGLE_GAP_SECONDS[results.backend], self._rng
            )
            self._standing[contestant.name] |= changed
            results.add("single_bid", contestant, trace)

    async def verify(self, ours: Autobid) -> None:
        found = {
            ad.campaign_id: ad.bid_micros
            async for page in ours.store.index.scan()
            for ad in page
        }
        assert found == self._standing[ours.name], (
            "the writer left wrong bids in its index"
        )

    async def _trace(self, contestant: Contestant, changed: Bids) -> LatencyTrace:
        trace = await trace_update(contestant, changed, self._standing[contestant.name])
        self._standing[contestant.name] |= changed
        await contestant.store.settle()
        return trace

    def _decide(self, number: int) -> Bids:
        """New bids for some campaigns, each above every bid so far."""
        level = self.next_level()
        chosen = sorted(self._rng.sample(self.ids, min(number, len(self.ids))))
        return {name: level + self._rng.randrange(1_000_000) for name in chosen}

    def _turns(self, results: Results, work: str) -> Sequence[Contestant]:
        """Each round of a work starts with another contestant."""
        first = len(results.traces.get(work, {}).get("autobid", [])) % len(
            self.contestants
        )
        return self.contestants[first:] + self.contestants[:first]


def _store(context: Context, contestant: str, stack: AsyncExitStack) -> Store:
    index = context.settings.index
    storage = context.settings.storage
    store = (
        SearchStore(index, f"{index.name}-{contestant}")
        if index
        else SqliteStore(storage.folder / f"{contestant}.sqlite", storage.fsync)
    )
    stack.push_async_callback(store.remove)
    return store
