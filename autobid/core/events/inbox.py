"""Events between their arrival and the tick at which they count: each is let in once."""

from dataclasses import dataclass, field

import numpy as np

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.instants import DAY_US, HOUR_US, LONG_AGO_US
from autobid.core.base.keys import KeyIndex
from autobid.core.events.batch import Events
from autobid.core.events.repeats import HourlyIdentities, Identities
from autobid.core.policy import Policy

MAX_DAYS_AHEAD = 30
EVIDENCE_AGE_US = 12 * HOUR_US
"""An event that comes later than this still counts in the ledger, but teaches the controller nothing."""


@dataclass(frozen=True)
class Refused:
    rows: Ints
    """Positions in the batch, ascending."""
    problems: list[str]


@dataclass
class Inbox:
    charges_seen: Identities = field(default_factory=Identities)
    others_seen: HourlyIdentities = field(default_factory=HourlyIdentities)
    arrived: list[Events] = field(default_factory=list)
    """Since the last tick."""
    later: Events = field(default_factory=Events)
    """Dated after the last tick, in time order."""
    waiting: Events = field(default_factory=Events)
    """Charges of campaigns that are not known yet."""
    arrived_unknown: int = 0
    lost_through_us: int = LONG_AGO_US
    """The time of the latest charge that was given up because its campaign was unknown."""
    forgotten_before_us: int = LONG_AGO_US
    """Raising `remember_days` does not bring these identities back."""

    def admit(
        self, events: Events, tick_us: int | None, index: KeyIndex, policy: Policy
    ) -> Refused:
        """Keep the events that are new. `tick_us` is the latest tick, if there was one."""
        charge = events.cost_micros != 0
        unknown = np.zeros_like(charge)
        unknown[charge] = index.rows(events.campaign[charge]) < 0
        problem = self._problems(events, charge, unknown, tick_us, policy)
        usable = problem == 0
        new = _first_seen(self.charges_seen, events, usable & charge)
        if tick_us is not None:
            usable &= events.time_us > tick_us - EVIDENCE_AGE_US
        new |= _first_seen(self.others_seen, events, usable & ~charge)
        if new.any():
            self.arrived.append(events if new.all() else events.take(new))
            self.arrived_unknown += int(np.count_nonzero(new & unknown))
        rows = np.flatnonzero(problem)
        texts = _problem_texts(policy) if rows.size else []
        return Refused(rows, [texts[code - 1] for code in problem[rows]])

    def _problems(
        self,
        events: Events,
        charge: Bools,
        unknown: Bools,
        tick_us: int | None,
        policy: Policy,
    ) -> Ints:
        problem = np.zeros(len(events), np.int64)
        if tick_us is not None:
            problem[events.time_us > tick_us + MAX_DAYS_AHEAD * DAY_US] = 1
            horizon_us = max(
                tick_us - policy.remember_days * DAY_US, self.forgotten_before_us
            )
            problem[charge & (events.time_us < horizon_us)] = 2
        room = max(
            policy.max_waiting_charges - len(self.waiting) - self.arrived_unknown, 0
        )
        overflow = np.flatnonzero(unknown & (problem == 0))[room:]
        problem[overflow] = 3
        self._give_up(events.time_us[overflow])
        return problem

    def take_due(self, now_us: int, index: KeyIndex, policy: Policy) -> Events:
        """Hand over what counts by `now_us`, with the waiting charges whose campaigns have come."""
        arrived = Events.concat(self.arrived)
        self.arrived, self.arrived_unknown = [], 0
        early = arrived.time_us > now_us
        if early.any():
            later = Events.concat([self.later, arrived.take(early)])
            self.later = later.take(np.argsort(later.time_us, kind="stable"))
            arrived = arrived.take(~early)
        due = [arrived]
        if ripe := int(np.searchsorted(self.later.time_us, now_us, side="right")):
            due.append(self.later.take(slice(ripe)))
            self.later = self.later.take(slice(ripe, None))
        horizon_us = now_us - policy.remember_days * DAY_US
        if len(self.waiting):
            claimed = index.rows(self.waiting.campaign) >= 0
            due.append(self.waiting.take(claimed))
            expired = ~claimed & (self.waiting.time_us < horizon_us)
            self._give_up(self.waiting.time_us[expired])
            if claimed.any() or expired.any():
                self.waiting = self.waiting.take(~claimed & ~expired)
        self.charges_seen.forget(horizon_us)
        self.forgotten_before_us = max(self.forgotten_before_us, horizon_us)
        self.others_seen.forget(now_us - EVIDENCE_AGE_US)
        return Events.concat(due)

    def _give_up(self, time_us: Ints) -> None:
        self.lost_through_us = int(time_us.max(initial=self.lost_through_us))

    def hold(self, charges: Events) -> None:
        self.waiting = Events.concat([self.waiting, charges])


def _first_seen(
    memory: Identities | HourlyIdentities, events: Events, among: Bools
) -> Bools:
    new = np.zeros_like(among)
    rows = np.flatnonzero(among)
    if rows.size:
        rows = rows[np.argsort(events.key[rows])]
        keys = events.key[rows]
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        if starts.size < rows.size:
            # The sort is not stable, and of two rows with one identity the earlier must win.
            rows, keys = np.minimum.reduceat(rows, starts), keys[starts]
        new[rows] = memory.add(keys, events.time_us[rows])
    return new


def _problem_texts(policy: Policy) -> list[str]:
    return [
        f"time is over {MAX_DAYS_AHEAD} days ahead of the latest tick; check the sender's clock and unit",
        f"the charge is too old to check for a repeat (they are kept for {policy.remember_days} days); "
        "import it as a correction instead",
        f"its campaign is unknown and {policy.max_waiting_charges:,} charges are already waiting for theirs; "
        "add the campaigns, then send it again",
    ]
