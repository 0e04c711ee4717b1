"""The guards that act on one bid at a time."""

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Codes, Floats, Ints, Masks, Reals
from autobid.core.base.money import MICROS
from autobid.core.base.reasons import Reason
from autobid.core.campaigns.roster import Roster, Terms
from autobid.core.policy import Policy


class GuardedBids:
    """Bids on their way through the guards."""

    def __init__(self, wanted_micros: Reals) -> None:
        self.wanted_micros = wanted_micros
        self.bid_micros = wanted_micros
        self.reason: Codes = np.zeros(len(wanted_micros), np.uint8)
        """The last guard that acted."""
        self.guards: Masks = np.zeros(len(wanted_micros), np.uint64)
        """A bit for each one that did."""

    def mark(self, acted: Bools, reason: Reason) -> None:
        if acted.any():
            # Arithmetic is several times faster here than assigning through a mask.
            self.reason += acted * (np.uint8(reason) - self.reason)
            self.guards |= acted * np.uint64(1 << reason)

    def replace(self, acted: Bools, bid_micros: Floats | Ints, reason: Reason) -> None:
        if acted.any():
            self.bid_micros = np.where(acted, bid_micros, self.bid_micros)
            self.mark(acted, reason)


def limit_to_terms(bids: GuardedBids, terms: Terms) -> None:
    too_high = bids.bid_micros > terms.max_bid_micros
    bids.replace(too_high, terms.max_bid_micros, Reason.AT_MAX_BID)
    too_low = bids.bid_micros < terms.min_bid_micros
    bids.replace(too_low, terms.min_bid_micros, Reason.AT_MIN_BID)


def limit_step(
    bids: GuardedBids, last_micros: Floats, step_ratio: Floats | float, policy: Policy
) -> None:
    """Keep each bid within one step of the last. A campaign that never had one is free."""
    increment = policy.bid_increment_micros
    # Rounded inwards so that the published bid keeps the limit, yet always one increment wide.
    most_increments = np.floor(last_micros * (step_ratio / increment))
    least_increments = np.ceil(last_micros * (1 / step_ratio / increment))
    high_micros = np.maximum(most_increments * increment, last_micros + increment)
    low_micros = np.minimum(least_increments * increment, last_micros - increment)
    high_micros[last_micros == 0] = np.inf
    stepped_micros = np.minimum(np.maximum(bids.bid_micros, low_micros), high_micros)
    bids.mark(stepped_micros != bids.bid_micros, Reason.STEP_LIMITED)
    bids.bid_micros = stepped_micros


def hold_small_changes(bids: GuardedBids, last_micros: Floats, policy: Policy) -> None:
    change_micros = bids.bid_micros - last_micros
    small = np.abs(change_micros) < policy.deadband * last_micros
    small &= change_micros != 0
    bids.bid_micros = bids.bid_micros - change_micros * small
    # A bid that rests against a bound keeps that bound as its reason.
    bids.mark(small & (bids.reason == Reason.TRACKING), Reason.DEADBAND)


def lift_to_reserve(bids: GuardedBids, reserve_micros: Reals, policy: Policy) -> None:
    increment = policy.bid_increment_micros
    lowest_micros = np.ceil(reserve_micros / increment) * increment
    bids.replace(bids.bid_micros < lowest_micros, lowest_micros, Reason.AT_RESERVE)


def hold_raises(
    bids: GuardedBids, held: Bools, last_micros: Floats, reason: Reason
) -> None:
    """Let these bids only fall."""
    raised = held & (bids.bid_micros >= last_micros) & (last_micros > 0)
    bids.replace(raised, last_micros, reason)


def limit_to_ceilings(
    bids: GuardedBids, bid_micros: Ints, currencies: pl.Series, policy: Policy
) -> Ints:
    """The operator's ceilings outrank even `min_bid`."""
    for currency, ceiling in policy.bid_ceilings.items():
        most_micros = max(round(ceiling * MICROS), 1)
        in_currency = (currencies == currency.upper()).to_numpy()
        above = in_currency & (bid_micros > most_micros)
        bids.mark(above, Reason.AT_FLEET_CEILING)
        bid_micros = np.where(above, most_micros, bid_micros)
    return bid_micros


def rounded_micros(bids: GuardedBids, terms: Terms, policy: Policy) -> Ints:
    """Whole increments within the terms. Only a strategy's zero is rounded to zero."""
    increment = policy.bid_increment_micros
    increments = np.maximum(np.rint(bids.bid_micros / increment).astype(np.int64), 1)
    if increment == 1:
        bid_micros = np.minimum(increments, terms.max_bid_micros)
    else:
        fewest = -(-terms.min_bid_micros // increment)
        most = terms.max_bid_micros // increment
        allowed = np.minimum(np.maximum(increments, fewest), most)
        bid_micros = np.where(most > 0, allowed * increment, terms.max_bid_micros)
    return bid_micros * (bids.wanted_micros > 0)


def within_limits(
    wanted_micros: Reals | Ints, rows: Ints, roster: Roster, policy: Policy
) -> Ints:
    """These campaigns' bids under the limits that hold whatever the last bid was."""
    terms = roster.terms.take(rows)
    bids = GuardedBids(wanted_micros.astype(np.float64))
    limit_to_terms(bids, terms)
    bid_micros = rounded_micros(bids, terms, policy)
    currencies = roster.labels["currency"].gather(rows)
    return limit_to_ceilings(bids, bid_micros, currencies, policy)
