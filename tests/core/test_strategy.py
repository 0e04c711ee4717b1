"""Autobid's own strategy is one like any other, and any other can have its guards."""

import numpy as np

from autobid.core.pacing.strategy import PidStrategy
from autobid.core.strategy import GuardAdvice, Proposal
from tests.core.helpers import Market, campaign, curve


class Doubling:
    def __init__(self, guarded):
        self._guarded = guarded
        self._bid_micros = 500_000.0

    def decide(self, view):
        self._bid_micros *= 2
        bids = np.full(len(view.serving), self._bid_micros)
        advice = GuardAdvice(settled=~view.serving, usual_bid_micros=bids)
        return Proposal(bids, advice=advice if self._guarded else None)


def bids_of(strategy, hours):
    market = Market([campaign()], curve(), 4000.0, seed=1, strategy=strategy)
    return market.run(hours, vouch=True)[:, 0].tolist()


def test_naming_our_strategy_is_the_same_as_naming_none():
    named = bids_of(PidStrategy(), hours=24)

    assert len(set(named)) > 1
    assert named == bids_of(None, hours=24)


def test_a_strategy_gets_the_step_limit_only_if_it_gives_advice():
    assert bids_of(Doubling(guarded=False), hours=0.5) == [2, 4]
    assert bids_of(Doubling(guarded=True), hours=0.5) == [1.25, 1.5625]
