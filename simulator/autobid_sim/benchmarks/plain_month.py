"""The simulator's loop in plain Python, an object per campaign: the speed benchmark's rival.

It has the market, the faulty feed, the ledger, the two-part filter and the main guards. It leaves
out pooling by market, stall detection, periods, postings and alerts, so it does less than the real
loop.
"""

import math
import random
from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np
from simple_pid import PID

from autobid_sim.conditions import hourly_conditions
from autobid_sim.landscape import LEVELS
from autobid_sim.market import Marketplace
from autobid_sim.scenarios import TICKS

_LEVELS = LEVELS.tolist()
_ids = count()


@dataclass(slots=True)
class _PlainEvent:
    event_id: int
    campaign: int
    cost: float
    expected_cost: float


def _interpolate(xs: list[float], ys: list[float], x: float) -> float:
    right = min(max(bisect(xs, x), 1), len(xs) - 1)
    return ys[right - 1] + (ys[right] - ys[right - 1]) * (x - xs[right - 1]) / (
        xs[right] - xs[right - 1] + 1e-12
    )


def _poisson(mean: float) -> int:
    if mean > 30:
        return round(random.gauss(mean, math.sqrt(mean)))
    drawn = 0
    term = math.exp(-mean)
    luck = random.random()
    while luck > term > 0:
        luck = luck - term
        drawn = drawn + 1
        term *= mean / drawn
    return drawn


class _Seller:
    def __init__(self, market: Marketplace, row: int) -> None:
        supply = market.venue.supply
        tables = market.venue.supply.landscapes
        self.tables = [
            table[supply.kind[row]].tolist()
            for table in (tables.wins, tables.clicks, tables.cost)
        ]
        self.row = row
        self.bias = float(market.pctr_bias[row])
        self.log_scale, self.auctions, self.ctr = (
            float(x[row]) for x in (supply.log_scale, supply.auctions, supply.ctr)
        )

    def sell(self, bid: float, price_shift: float, traffic: float) -> list[_PlainEvent]:
        log_scale = self.log_scale + price_shift
        wins, clicks, cost = (
            _interpolate(_LEVELS, table, math.log(bid) - log_scale)
            for table in self.tables
        )
        shown = _poisson(wins * self.auctions * traffic)
        if not shown:
            return []
        mean = cost / clicks * math.exp(log_scale)
        luck = random.lognormvariate(-0.18 / shown, 0.6 / math.sqrt(shown))
        chances = shown * self.ctr * clicks / wins * luck
        prices = [
            bid * random.random() ** (bid / mean - 1)
            for _ in range(1 + _poisson(chances))
        ]
        price = mean + (prices.pop() - mean) / math.sqrt(shown)
        impression = _PlainEvent(next(_ids), self.row, 0.0, chances * self.bias * price)
        return [
            impression,
            *(_PlainEvent(next(_ids), self.row, paid, 0.0) for paid in prices),
        ]


class _PlainBidder:
    def __init__(self, budget: float, bids: list[float], spends: list[float]) -> None:
        self.log_bids, self.log_spends = (
            [math.log(x + 1e-9) for x in xs] for xs in (bids, spends)
        )
        self.bid = self.usual_bid = math.exp(
            _interpolate(self.log_spends, self.log_bids, math.log(budget))
        )
        self.budget = budget
        self.spent = 0.0
        self.seen_cost = 0.0
        self.seen_expected = 0.0
        self.pid = PID(0, 0, 0, sample_time=None)
        self.integral = self.swing = self.covariance = 0.0
        self.lean = self.lean_evidence = 0.0
        self.variance = 0.11
        self.swing_variance = 0.05
        self.billed_clicks = self.expected_clicks = 25.0

    def learn(self, traffic: float) -> None:
        self.swing, self.covariance = 0.94 * self.swing, 0.94 * self.covariance
        self.swing_variance += 0.12 * (0.05 - self.swing_variance)
        self.variance += 0.15 * traffic
        log_spend = _interpolate(self.log_bids, self.log_spends, math.log(self.bid))
        predicted = math.exp(log_spend + self.integral + self.swing) * traffic
        weight = 1 / (0.04 * self.bid + 0.006 * max(predicted, self.seen_expected))
        observed = self.seen_expected * weight
        predicted = predicted * weight
        self._look_for_jump(observed, predicted)
        lasting = self.variance + self.covariance
        fading = self.swing_variance + self.covariance
        total = lasting + fading
        evidence = (observed + predicted) / 2
        self.pid.tunings = fading / total, lasting / total, 0.0
        self.pid(-math.log((1 + total * observed) / (1 + total * predicted)), dt=1.0)
        proportional, self.integral, _ = self.pid.components
        self.swing += proportional
        learned = evidence / (1 + total * evidence)
        self.variance -= lasting * lasting * learned
        self.covariance -= lasting * fading * learned
        self.swing_variance -= fading * fading * learned
        self.billed_clicks += self.seen_cost / (0.7 * self.bid)
        self.expected_clicks += self.seen_expected / (0.7 * self.bid)
        self.seen_cost = self.seen_expected = 0.0

    def _look_for_jump(self, observed: float, predicted: float) -> None:
        shrink = 1 / (
            1 + predicted * (self.variance + 2 * self.covariance + self.swing_variance)
        )
        keep = 300 / (300 + predicted * shrink)
        self.lean = keep * self.lean + (observed - predicted) * shrink
        self.lean_evidence = keep * keep * self.lean_evidence + predicted * shrink
        limit = 9 * (self.lean_evidence + 1)
        if self.lean**2 > limit:
            self.variance += (self.lean**2 - limit) / (self.lean_evidence + 1) ** 2
            self.lean = math.copysign(math.sqrt(limit), self.lean)

    def decide(self, traffic: float, traffic_left: float) -> None:
        left = self.budget - self.spent
        needed = (1.002 * left + 0.15 * math.sqrt(left * 0.7 * self.bid)) / traffic_left
        correction = self.integral + self.swing * 0.0056 / (0.0056 + traffic_left)
        log_spend = (
            math.log(needed * self.expected_clicks / self.billed_clicks) - correction
        )
        wanted = math.exp(
            min(_interpolate(self.log_spends, self.log_bids, log_spend), 20)
        )
        if traffic_left > 0.05:
            self.usual_bid *= (self.bid / self.usual_bid) ** (traffic / 0.05)
        wanted = min(wanted, self.usual_bid * (5 if traffic_left > 0.05 else 1.6))
        wanted = min(max(wanted, self.bid / 1.25), self.bid * 1.25)
        if abs(wanted - self.bid) >= 0.02 * self.bid:
            self.bid = wanted


def run_plain_month(market: Marketplace) -> float:
    """Run the month of a fresh market, and return the mean share of a budget left unspent."""
    random.seed(market.setup.seed)
    curves = market.first_curves.partition_by("campaign_id")
    sellers = [_Seller(market, row) for row in range(len(curves))]
    bidders = [
        _PlainBidder(budget, curve["bid"].to_list(), curve["spend"].to_list())
        for budget, curve in zip(market.budget.tolist(), curves, strict=True)
    ]
    plans = (market.fleet.hourly_traffic[market.fleet.market] / 4).tolist()
    left = [1.0 + 1e-9] * len(curves)
    scenario = market.setup.scenario
    known = set[int]()
    waiting = defaultdict[int, list[_PlainEvent]](list)
    hours = hourly_conditions(
        market.setup, market.fleet, np.random.default_rng(market.setup.seed)
    )
    for tick in range(TICKS):
        if tick % 4 == 0:
            now = next(hours)
            shifts = now.price_shift.tolist()
            traffic = (now.traffic / 4).tolist()
        serving = [
            row for row, bidder in enumerate(bidders) if bidder.spent < bidder.budget
        ]
        for row in serving:
            for event in sellers[row].sell(bidders[row].bid, shifts[row], traffic[row]):
                luck = random.random()
                if luck >= scenario.late_share:
                    waiting[tick].append(event)
                if luck < scenario.late_share + scenario.repeated_share:
                    waiting[tick + 8].append(event)
        for event in waiting.pop(tick, []):
            if event.event_id not in known:
                known.add(event.event_id)
                bidder = bidders[event.campaign]
                bidder.spent += event.cost
                bidder.seen_cost += event.cost
                bidder.seen_expected += event.expected_cost
        for row in serving:
            bidder = bidders[row]
            passed = plans[row][tick // 4]
            left[row] -= passed
            bidder.learn(passed)
            if bidder.spent < bidder.budget:
                bidder.decide(passed, left[row])
    return sum(max(1 - bidder.spent / bidder.budget, 0) for bidder in bidders) / len(
        bidders
    )
