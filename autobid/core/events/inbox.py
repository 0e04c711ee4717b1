"""Events between their arrival and the tick at which they count: each is let in once."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.instants import DAY_US, HOUR_US, LONG_AGO_US
from autobid.core.base.keys import KeyIndex
from autobid.core.base.resharding import Share, by_key, highest
from autobid.core.base.stored import stored
from autobid.core.events.batch import Events
from autobid.core.events.repeats import HourlySeenKeys, SeenKeys, first_seen
from autobid.core.events.timeliness import NONE_REFUSED, Refused, untimely
from autobid.core.policy import Policy

EVIDENCE_AGE_US = 12 * HOUR_US
"""An event that comes later than this counts in the ledger, but teaches nothing."""

_own_events = by_key("campaign")


def _own_batches(shards: list[list[Events]], share: Share) -> list[Events]:
    batches = [Events.concat(of_shard) for of_shard in shards]
    return [_own_events(batches, share)]


def _own_events_in_order(shards: list[Events], share: Share) -> Events:
    events: Events = _own_events(shards, share)
    return events.in_time_order()


def _none(_counts: list[int], _: Share) -> int:
    return 0


@dataclass
class Inbox:
    charges_seen: SeenKeys = stored("charges_seen", factory=SeenKeys)
    others_seen: HourlySeenKeys = stored("others_seen", factory=HourlySeenKeys)
    arrived: list[Events] = stored("arrived", factory=list, reshard=_own_batches)
    """Since the last tick."""
    later: Events = stored("later", factory=Events, reshard=_own_events_in_order)
    """Dated after the last tick, in time order."""
    waiting: Events = stored("waiting", factory=Events, reshard=_own_events)
    """Charges of campaigns that are not known yet."""
    arrived_unknown: int = stored("arrived_unknown", 0, reshard=_none)
    """How many of `arrived` will join those."""
    lost_through_us: int = stored("lost_through_us", LONG_AGO_US, reshard=highest)
    """The time of the latest charge that was given up because its campaign was unknown."""
    forgotten_before_us: int = stored(
        "forgotten_before_us", LONG_AGO_US, reshard=highest
    )
    """Raising `remember_days` does not bring these identities back."""

    def admit(
        self, events: Events, tick_us: int | None, campaigns: KeyIndex, policy: Policy
    ) -> Refused:
        """Keep the events that are new. `tick_us` is the latest tick, if there was one."""
        charge = events.is_charge
        unknown = np.zeros_like(charge)
        unknown[charge] = campaigns.rows(events.campaign[charge]) < 0
        refused = self._refusals(events, unknown, tick_us, policy)
        usable = np.ones_like(charge)
        usable[refused.rows] = False

        new = first_seen(self.charges_seen, events, usable & charge)
        if tick_us is not None:
            usable &= events.time_us > tick_us - EVIDENCE_AGE_US
        new |= first_seen(self.others_seen, events, usable & ~charge)
        if new.any():
            self.arrived.append(events if new.all() else events.take(new))
            self.arrived_unknown += int(np.count_nonzero(new & unknown))
        return refused

    def take_due(self, now_us: int, campaigns: KeyIndex, policy: Policy) -> Events:
        """Hand over what counts by `now_us`, and waiting charges whose campaigns have come."""
        horizon_us = now_us - policy.remember_days * DAY_US
        due = [
            self._take_arrived(now_us),
            self._take_later(now_us),
            self._take_claimed(campaigns, horizon_us),
        ]
        self.charges_seen.forget(horizon_us)
        self.forgotten_before_us = max(self.forgotten_before_us, horizon_us)
        self.others_seen.forget(now_us - EVIDENCE_AGE_US)
        return Events.concat(due)

    def hold(self, charges: Events) -> None:
        """Keep charges until their campaigns are known."""
        self.waiting = Events.concat([self.waiting, charges])

    def count_later(self, through_us: int) -> int:
        """How many of `later` are dated up to a time."""
        return int(np.searchsorted(self.later.time_us, through_us, side="right"))

    def _refusals(
        self, events: Events, unknown: Bools, tick_us: int | None, policy: Policy
    ) -> Refused:
        refused = NONE_REFUSED
        if tick_us is not None:
            refused = untimely(events, tick_us, policy, self.forgotten_before_us)
        would_wait = np.setdiff1d(np.flatnonzero(unknown), refused.rows)
        room = policy.max_waiting_charges - len(self.waiting) - self.arrived_unknown
        overflow = would_wait[max(room, 0) :]
        self._give_up(events.time_us[overflow])
        return refused.plus(
            overflow,
            f"its campaign is unknown and {policy.max_waiting_charges:,} charges are already "
            "waiting for theirs; add the campaigns, then send it again",
        )

    def _take_arrived(self, now_us: int) -> Events:
        arrived = Events.concat(self.arrived)
        self.arrived = []
        self.arrived_unknown = 0
        early = arrived.time_us > now_us
        if not early.any():
            return arrived
        self.later = Events.concat([self.later, arrived.take(early)]).in_time_order()
        return arrived.take(~early)

    def _take_later(self, now_us: int) -> Events:
        count = self.count_later(now_us)
        if not count:
            return _NO_EVENTS
        due = self.later.take(slice(count))
        self.later = self.later.take(slice(count, None))
        return due

    def _take_claimed(self, campaigns: KeyIndex, horizon_us: int) -> Events:
        waiting = self.waiting
        if not len(waiting):
            return _NO_EVENTS
        claimed = campaigns.rows(waiting.campaign) >= 0
        expired = ~claimed & (waiting.time_us < horizon_us)
        self._give_up(waiting.time_us[expired])
        if claimed.any() or expired.any():
            self.waiting = waiting.take(~claimed & ~expired)
        return waiting.take(claimed)

    def _give_up(self, time_us: Ints) -> None:
        self.lost_through_us = int(time_us.max(initial=self.lost_through_us))


_NO_EVENTS = Events()
