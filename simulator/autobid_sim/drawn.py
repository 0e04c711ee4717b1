"""The fast mode: each campaign meets prices drawn from its own landscape, and moves no other's."""

import numpy as np

from autobid.core.base.arrays import Floats
from autobid_sim.conditions import Conditions
from autobid_sim.draws import draw_clicks, draw_impressions
from autobid_sim.fleet import Fleet
from autobid_sim.landscape import LEVELS, Landscapes, look_up
from autobid_sim.scenarios import TICKS, Setup
from autobid_sim.venue import PCTR_SPREAD, Sales, SampledAuctions, Supply

_KINDS = 16
_BLOCK_TICKS = 24  # history is kept as six-hour means, in which prices barely move


def supply_by_law(setup: Setup, fleet: Fleet, rng: np.random.Generator) -> Supply:
    """Size each campaign's market so that its budget buys its win rate at its cost per click."""
    spreads = np.linspace(*setup.world.price_spreads, _KINDS)
    landscapes = Landscapes.of_law(setup.world.price_law, spreads, setup.first_price)
    kind = rng.integers(_KINDS, size=len(fleet))
    level = np.empty(len(fleet))
    for one, clicks in enumerate(landscapes.clicks):
        level[kind == one] = np.interp(fleet.win_rate[kind == one], clicks, LEVELS)
    log_scale = np.log(
        fleet.cpc * fleet.win_rate / look_up(landscapes.cost, kind, level)
    )
    return Supply(
        landscapes,
        kind,
        log_scale,
        fleet.budget / fleet.cpc / fleet.win_rate / fleet.ctr,
        fleet.ctr,
    )


class DrawnVenue:
    def __init__(self, supply: Supply, fleet: Fleet, rng: np.random.Generator) -> None:
        self.supply = supply
        self._curve_bids = supply.curve_bids(fleet)
        self._curve_rng, self._log_rng = rng.spawn(2)
        self._seeds = rng.integers(2**64, size=len(fleet), dtype=np.uint64)
        self._until_click = rng.exponential(size=len(fleet))
        self._clicked = np.zeros(len(fleet), np.int64)
        tables = supply.landscapes
        self._tables = np.stack(
            [tables.wins, tables.clicks, tables.cost / np.exp(LEVELS)], axis=-1
        )
        self._traffic = np.zeros((TICKS // _BLOCK_TICKS, len(fleet)))
        self._weighted_shift = np.zeros_like(self._traffic)
        self._blocks = 0

    def sell(self, tick: int, conditions: Conditions, bids: Floats) -> Sales:
        supply = self.supply
        traffic = conditions.traffic / 4
        block = tick // _BLOCK_TICKS
        self._blocks = block + 1
        self._traffic[block] += traffic
        self._weighted_shift[block] += traffic * conditions.price_shift
        log_scale = supply.log_scale + conditions.price_shift
        impressions, drawn = draw_impressions(
            self._seeds,
            tick,
            bids,
            log_scale,
            supply.auctions * traffic,
            supply.ctr,
            supply.kind,
            self._tables,
        )
        campaign, paid = draw_clicks(
            self._seeds, drawn, bids, self._until_click, self._clicked
        )
        chances, price, clicks, spend = drawn
        return Sales(impressions, chances, price, clicks, spend, campaign, paid)

    def sample_log(self, conditions: Conditions, share: Floats) -> SampledAuctions:
        """Fresh draws from the same landscapes: the fast mode has no single auctions to show."""
        supply = self.supply
        rng = self._log_rng
        tables = self.supply.landscapes
        campaign = np.repeat(
            np.arange(len(share)),
            rng.poisson(supply.auctions * conditions.traffic / 4 * share),
        )
        kind = supply.kind[campaign]
        rising = (2 * np.arange(len(tables.wins))[:, None] + tables.wins).ravel()
        cell = np.searchsorted(
            rising, 2 * kind + rng.uniform(1e-9, 1 - 1e-9, len(kind))
        )
        wins, clicks = (
            table.take(cell) - table.take(cell - 1)
            for table in (tables.wins, tables.clicks)
        )
        level = LEVELS[cell % len(LEVELS)] - rng.random(len(kind)) * (
            LEVELS[1] - LEVELS[0]
        )
        luck = rng.lognormal(-(PCTR_SPREAD**2) / 2, PCTR_SPREAD, len(kind))
        chance = supply.ctr[campaign] * clicks / wins * luck
        return SampledAuctions(
            campaign,
            chance,
            np.exp(level + (supply.log_scale + conditions.price_shift)[campaign]),
        )

    def close_day(self) -> Floats:
        day = slice(self._blocks - 4, self._blocks)
        traffic = self._traffic[day].sum(axis=0)
        shift = self._weighted_shift[day].sum(axis=0) / traffic
        between = np.diff(
            self.supply.totals(self._curve_bids, shift) * traffic, axis=1, prepend=0
        )
        # A log holds whole auctions, so a small campaign's day is a noisy sample of its landscape.
        expected = np.maximum(between[0], 1e-9)
        logged: Floats = np.cumsum(
            between * (self._curve_rng.poisson(expected) / expected), axis=1
        )
        return logged

    def best_constant(self, budget: Floats) -> tuple[Floats, Floats]:
        supply = self.supply
        traffic = self._traffic[: self._blocks]
        log_scale = supply.log_scale + self._weighted_shift[: self._blocks] / traffic
        offered = traffic * supply.auctions * supply.ctr
        worth = offered * np.exp(log_scale)

        def month(table: Floats, weight: Floats, log_bid: Floats) -> Floats:
            return np.asarray(
                (look_up(table, supply.kind, log_bid - log_scale) * weight).sum(axis=0)
            )

        log_bid = self._curve_bids.mean(axis=0)
        for halving in range(9):
            too_low = month(supply.landscapes.cost, worth, log_bid) < budget
            log_bid += np.where(too_low, 1.5, -1.5) / 2**halving
        # What bisection leaves over or under the budget is worth a click for each bid's worth of
        # it.
        left = np.clip(
            budget - month(supply.landscapes.cost, worth, log_bid),
            -0.02 * budget,
            0.02 * budget,
        )
        bids = np.exp(log_bid)
        clicks = month(supply.landscapes.clicks, offered, log_bid)
        return bids, clicks + left / bids
