"""Every guard in its order, from a strategy's proposal to the bids that it may have."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.core.base.reasons import Reason
from autobid.core.guards import limits
from autobid.core.guards.breaker import Breaker
from autobid.core.guards.limits import GuardedBids
from autobid.core.market.feed_health import FeedStatus
from autobid.core.policy import Policy
from autobid.core.strategy import GuardAdvice, Proposal, View

# In a period's last tenth, bids move together for reasons of their own.
_ORDINARY_DONE_OVER_LEFT = 9


@dataclass(frozen=True)
class EarlierBids:
    """What the guards measure a step from."""

    last_micros: Ints
    """The latest bid above zero, or 0."""
    served: Bools
    """Since the last tick."""
    ran_out: Bools
    """The money ran out after that bid, which is then no guide to the next."""
    taken_over_micros: Ints
    """Another system's bid, for campaigns that go live now; else 0."""


def guard(
    proposal: Proposal,
    view: View,
    earlier: EarlierBids,
    breaker: Breaker,
    policy: Policy,
) -> GuardedBids:
    bids = GuardedBids(proposal.bid_micros)
    for reason, acted in proposal.limits.items():
        bids.mark(acted, reason)
    limits.limit_to_terms(bids, view.terms)
    if proposal.advice is not None:
        _smooth(bids, proposal.advice, view, earlier, breaker, policy)
        limits.limit_to_terms(bids, view.terms)
    return bids


def _smooth(
    bids: GuardedBids,
    advice: GuardAdvice,
    view: View,
    earlier: EarlierBids,
    breaker: Breaker,
    policy: Policy,
) -> None:
    """The guards that tie a bid to the one before. Each outranks those above it."""
    last_micros = _starting_points(advice, view, earlier)
    mid_period = view.traffic_left * _ORDINARY_DONE_OVER_LEFT > view.traffic_done
    ordinary = view.serving & earlier.served & mid_period
    breaker.check_bids(view.now_us, bids.bid_micros, last_micros, ordinary)
    breaker.note_settled(advice.settled)

    limits.limit_step(bids, last_micros, policy)
    limits.hold_small_changes(bids, last_micros, policy)
    if view.feed == FeedStatus.NEVER_SPOKE:
        limits.hold_raises(bids, last_micros, Reason.FEED_SILENT)
    elif not view.feed.allows_raises:
        limits.hold_raises(bids, last_micros, Reason.FEED_STALLED)
    had_bid = last_micros > 0
    for reason, held in advice.holds.items():
        bids.replace(held & had_bid, last_micros, reason)
    if breaker.is_open:
        bids.replace(had_bid & breaker.calm(view.now_us), last_micros, Reason.BREAKER)
    bids.replace(earlier.taken_over_micros > 0, last_micros, Reason.HANDOVER)


def _starting_points(advice: GuardAdvice, view: View, earlier: EarlierBids) -> Floats:
    last_micros = earlier.last_micros.astype(np.float64)
    resuming = np.flatnonzero(earlier.ran_out & view.serving & (last_micros > 0))
    last_micros[resuming] = np.rint(advice.usual_bid_micros[resuming])
    taken_over = earlier.taken_over_micros > 0
    last_micros[taken_over] = earlier.taken_over_micros[taken_over]
    return last_micros
