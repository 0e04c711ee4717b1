"""The limits between a wanted bid and the one that is published."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Codes, Floats, Ints, Masks, Reals
from autobid.core.base.reasons import Reason
from autobid.core.campaigns.roster import Terms
from autobid.core.policy import Policy


@dataclass
class Limited:
    """Bids on their way through the guards."""

    wanted_micros: Reals
    bid_micros: Reals
    reason: Codes
    """The last guard that acted."""
    guards: Masks
    """A bit for each one that did."""

    def mark(self, acted: Bools, reason: Reason) -> None:
        if acted.any():
            self.reason += acted * (np.uint8(reason) - self.reason)
            self.guards |= acted * np.int32(1 << reason)

    def replace(self, acted: Bools, bid_micros: Floats | Ints, reason: Reason) -> None:
        if acted.any():
            self.bid_micros = np.where(acted, bid_micros, self.bid_micros)
            self.mark(acted, reason)

    def clip(self, low: Floats, high: Floats, reason: Reason) -> None:
        clipped = np.minimum(np.maximum(self.bid_micros, low), high)
        self.mark(clipped != self.bid_micros, reason)
        self.bid_micros = clipped


def begin(wanted_micros: Reals, limits: dict[Reason, Bools]) -> Limited:
    size = len(wanted_micros)
    bids = Limited(
        wanted_micros, wanted_micros, np.zeros(size, np.uint8), np.zeros(size, np.int32)
    )
    for reason, acted in limits.items():
        bids.mark(acted, reason)
    return bids


def limit_to_terms(bids: Limited, terms: Terms) -> None:
    bids.replace(
        bids.bid_micros > terms.max_bid_micros, terms.max_bid_micros, Reason.AT_MAX_BID
    )
    bids.replace(
        bids.bid_micros < terms.min_bid_micros, terms.min_bid_micros, Reason.AT_MIN_BID
    )


def limit_step(bids: Limited, last_micros: Floats, policy: Policy) -> None:
    """Keep each bid within one step of the last. A campaign that never had one is free."""
    increment = policy.bid_increment_micros
    # Rounded inwards so that the published bid keeps the limit, yet always one increment wide.
    high = np.maximum(
        np.floor(last_micros * (policy.step_ratio / increment)) * increment,
        last_micros + increment,
    )
    low = np.minimum(
        np.ceil(last_micros * (1 / policy.step_ratio / increment)) * increment,
        last_micros - increment,
    )
    high[last_micros == 0] = np.inf
    bids.clip(low, high, Reason.STEP_LIMITED)


def hold_raises(bids: Limited, last_micros: Floats, reason: Reason) -> None:
    """Missing events look like underspend, so a feed in doubt may only lower a bid."""
    bids.replace(
        (bids.bid_micros >= last_micros) & (last_micros > 0), last_micros, reason
    )


def hold_small_changes(bids: Limited, last_micros: Floats, policy: Policy) -> None:
    change = bids.bid_micros - last_micros
    small = (np.abs(change) < policy.deadband * last_micros) & (change != 0)
    bids.bid_micros = bids.bid_micros - change * small
    # A bid that rests against a bound keeps that bound as its reason.
    bids.mark(small & (bids.reason == Reason.TRACKING), Reason.DEADBAND)


def rounded_micros(bids: Limited, terms: Terms, policy: Policy) -> Ints:
    increment = policy.bid_increment_micros
    steps = np.maximum(np.rint(bids.bid_micros / increment).astype(np.int64), 1)
    if increment == 1:
        return np.minimum(steps, terms.max_bid_micros)
    steps = np.maximum(steps, -(-terms.min_bid_micros // increment))
    highest = terms.max_bid_micros // increment
    return np.where(
        highest > 0, np.minimum(steps, highest) * increment, terms.max_bid_micros
    )
