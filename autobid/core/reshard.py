"""Deal campaigns out to another number of shards, with their spend and what was learned."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Keys
from autobid.core.base.keys import stable_hash
from autobid.core.engine import Engine
from autobid.core.events.batch import Events
from autobid.core.events.repeats import Identities
from autobid.core.state import State
from autobid.errors import InputError


def reshard(engines: Sequence[Engine], shards: int) -> list[Engine]:
    states = [engine.state for engine in engines]
    if len({state.tick_us for state in states}) > 1:
        raise InputError(
            "The shards are at different ticks. Let every shard make the same tick, then stop them."
        )
    return [
        Engine.from_state(_Dealer(states, shard, shards).state())
        for shard in range(shards)
    ]


class _Dealer:
    def __init__(self, old: list[State], shard: int, shards: int) -> None:
        self._old, self._shard, self._shards = old, shard, shards

    def _owns(self, keys: Keys) -> Bools:
        owned: Bools = keys % np.uint64(self._shards) == self._shard
        return owned

    def state(self) -> State:
        old, first = self._old, self._old[0]
        # What is pooled comes from any one shard, since each is a random sample of the fleet.
        new = State(
            first.policy,
            first.tick_us,
            max(s.known_from_us for s in old),
            any(s.has_events for s in old),
        )
        new.traffic = copy.deepcopy(first.traffic)
        new.feed = replace(first.feed, rates=new.feed.rates)
        new.orders = replace(
            first.orders, holds=new.orders.holds, standing=list(first.orders.standing)
        )
        tripped = max((s.breaker for s in old), key=lambda breaker: breaker.is_open)
        new.breaker.click_rates, new.breaker.bids = (
            replace(tripped.click_rates),
            replace(tripped.bids),
        )
        self._deal_rows(new)
        self._deal_money(new)
        unclaimed = [s.unclaimed_curves for s in old if s.unclaimed_curves is not None]
        if unclaimed:
            curves = pl.concat(unclaimed)
            new.unclaimed_curves = curves.filter(
                self._owns(stable_hash(curves["campaign_id"]))
            )
        return new

    def _deal_rows(self, new: State) -> None:
        owned = [self._owns(state.accounts.roster.terms.key) for state in self._old]
        labels = [
            state.accounts.roster.labels.filter(rows)
            for state, rows in zip(self._old, owned, strict=True)
        ]
        new.accounts.roster.labels = pl.concat(labels, rechunk=True)
        for table, *sources in zip(
            new.per_campaign(), *(s.per_campaign() for s in self._old), strict=True
        ):
            dealt = type(table).concat(
                [source.take(rows) for source, rows in zip(sources, owned, strict=True)]
            )
            vars(table).update(vars(dealt))

    def _deal_money(self, new: State) -> None:
        ledgers, inboxes = (
            [s.accounts.ledger for s in self._old],
            [s.inbox for s in self._old],
        )
        pages = (
            replace(p, charges=p.charges.take(self._owns(p.charges.campaign)))
            for g in ledgers
            for p in g.pages
        )
        new.accounts.ledger.pages = sorted(
            (p for p in pages if len(p.charges)), key=lambda p: p.last_booked_us
        )
        new.accounts.ledger.balances = self._keyed(
            [ledger.balances for ledger in ledgers]
        )
        new.accounts.periods.explicit = self._keyed(
            [s.accounts.periods.explicit for s in self._old]
        )
        inbox = new.inbox
        inbox.arrived = [
            self._events([batch for old in inboxes for batch in old.arrived])
        ]
        inbox.lost_through_us = max(old.lost_through_us for old in inboxes)
        inbox.forgotten_before_us = max(old.forgotten_before_us for old in inboxes)
        inbox.waiting = self._events([old.waiting for old in inboxes])
        later = self._events([old.later for old in inboxes])
        inbox.later = later.take(np.argsort(later.time_us, kind="stable"))
        # An identity does not name its campaign, so every shard remembers them all until they expire.
        for old in inboxes:
            inbox.charges_seen.runs += old.charges_seen.runs
            for hour, known in old.others_seen.hours.items():
                inbox.others_seen.hours.setdefault(
                    hour, Identities()
                ).runs += known.runs

    def _keyed(self, tables: list[pl.DataFrame]) -> pl.DataFrame:
        table = pl.concat(tables)
        return table.filter(self._owns(table["key"].to_numpy()))

    def _events(self, batches: list[Events]) -> Events:
        events = Events.concat(batches)
        return events.take(self._owns(events.campaign))
