"""Real auctions: a market's campaigns bid against each other, so each moves the others' prices."""

import numpy as np

from autobid.core.base.arrays import Floats, Ints
from autobid_sim.auctions import Outcome, Rules, run_auctions
from autobid_sim.conditions import Conditions
from autobid_sim.fleet import Fleet
from autobid_sim.landscape import LEVEL_STEP, LEVELS, Landscapes, look_up
from autobid_sim.scenarios import Setup
from autobid_sim.venue import PCTR_SPREAD, Sales, SampledAuctions, Supply

BIDDERS = 8  # in one auction
RESERVE = 0.15  # as a share of a campaign's price scale
_OUTSIDE_SPREAD = 0.3


class Exchange:
    """A venue in which every auction is run.

    An ad's quality is its fit to the search over its campaign's price scale, so a bid equal to that
    scale is an average one. A rise in a campaign's prices is a fall in its quality.
    """

    def __init__(self, setup: Setup, fleet: Fleet, rng: np.random.Generator) -> None:
        self._rules = Rules(first_price=setup.first_price)
        self._inside = BIDDERS - setup.outside_rivals
        self._market = fleet.market
        self._rng, self._log_rng = rng.spawn(2)
        self.supply = self._survey(fleet)
        self._curve_bids = self.supply.curve_bids(fleet)
        self._today = np.zeros((3, *self._curve_bids.shape))
        self._month = np.zeros_like(self._today)
        self._last_log = SampledAuctions(
            np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        )

    def sell(self, tick: int, conditions: Conditions, bids: Floats) -> Sales:
        seats = self._seat(
            self._rng.poisson(self.supply.auctions * conditions.traffic / 4)
        )
        scale = np.exp(self.supply.log_scale + conditions.price_shift)
        outcome, fit = self._auction(np.where(seats >= 0, (bids / scale)[seats], 0.0))
        taken = np.nonzero(seats >= 0)
        campaign = seats[taken]
        chance = np.minimum(fit[taken] * self.supply.ctr[campaign], 1.0)
        thresholds = outcome.thresholds[:, taken[0], taken[1]] * scale[campaign]
        self._record(campaign, chance, thresholds)
        self._last_log = SampledAuctions(
            campaign, chance * self._rules.slots[-1], thresholds[-1]
        )

        chance = chance * outcome.attention[taken]
        price = outcome.price[taken] * scale[campaign]
        clicked = self._rng.random(len(campaign)) < chance
        wins, clicks, spend = (
            np.bincount(campaign, x, len(bids)).astype(np.float64)
            for x in (chance > 0, chance, chance * price)
        )
        mean_price = spend / np.maximum(clicks, 1e-300)
        return Sales(
            wins.astype(np.int64),
            clicks,
            mean_price,
            clicks,
            spend,
            campaign[clicked],
            price[clicked],
        )

    def sample_log(self, conditions: Conditions, share: Floats) -> SampledAuctions:
        log = self._last_log
        kept = self._log_rng.random(len(log.campaign)) < share[log.campaign]
        return SampledAuctions(
            log.campaign[kept], log.click_chance[kept], log.price[kept]
        )

    def close_day(self) -> Floats:
        day = self._today
        self._today = np.zeros_like(self._today)
        self._month += day
        return self._totals(day, np.exp(self._curve_bids))

    def best_constant(self, budget: Floats) -> tuple[Floats, Floats]:
        """Hindsight takes the other campaigns' bids as they were."""
        _, clicks, spend = np.log(
            self._totals(self._month + self._today, np.exp(self._curve_bids)) + 1e-9
        )
        best = [
            [
                np.interp(np.log(one), spend[:, row], table[:, row])
                for row, one in enumerate(budget)
            ]
            for table in (self._curve_bids, clicks)
        ]
        return np.exp(best[0]), np.exp(best[1])

    def _seat(self, entries: Ints) -> Ints:
        """Deal each market's entries into auctions at random; -1 is an empty seat."""
        campaign = self._rng.permutation(np.repeat(np.arange(len(entries)), entries))
        market = self._market[campaign].astype(np.uint16)
        campaign = campaign[np.argsort(market, kind="stable")]
        counts = np.bincount(market)
        seats = np.insert(
            campaign, np.repeat(counts.cumsum(), -counts % self._inside), -1
        )
        seats = np.sort(seats.reshape(-1, self._inside), axis=1)
        # A campaign enters an auction once.
        seats[:, 1:][seats[:, 1:] == seats[:, :-1]] = -1
        return seats

    def _auction(self, relative_bids: Floats) -> tuple[Outcome, Floats]:
        """Run auctions on bids in units of each bidder's price scale, adding outside rivals."""
        rows = len(relative_bids)
        outside = self._rng.lognormal(
            0, _OUTSIDE_SPREAD, (rows, BIDDERS - self._inside)
        )
        fit = self._rng.lognormal(-(PCTR_SPREAD**2) / 2, PCTR_SPREAD, (rows, BIDDERS))
        all_bids = np.hstack([relative_bids, outside])
        return run_auctions(all_bids, fit, RESERVE, self._rules), fit

    def _record(self, campaign: Ints, chance: Floats, thresholds: Floats) -> None:
        lowest = self._curve_bids[0]
        step = self._curve_bids[1, 0] - self._curve_bids[0, 0]
        points, count = self._curve_bids.shape
        point = np.clip(
            np.ceil((np.log(thresholds) - lowest[campaign]) / step), 0, points
        ).astype(np.int64)
        cells = (point * count + campaign).ravel()
        for total, gains in zip(
            self._today, self._gains(chance, thresholds), strict=True
        ):
            by_cell = np.bincount(cells, gains.ravel(), (points + 1) * count)
            total += by_cell.reshape(-1, count)[:points]

    def _gains(
        self, chance: Floats, thresholds: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The impressions, clicks and spend that a bid adds by passing each slot's threshold."""
        clicks = np.array(self._rules.slots)[:, None] * chance
        wins, clicks, spend = (
            -np.diff(held, axis=0, append=0)
            for held in (np.ones_like(clicks), clicks, clicks * thresholds)
        )
        return wins, clicks, spend

    def _totals(self, gains: Floats, bids: Floats) -> Floats:
        totals = gains.cumsum(axis=1)
        if self._rules.first_price:
            totals[2] = totals[1] * bids
        return totals

    def _survey(self, fleet: Fleet) -> Supply:
        """Measure the landscape among average rivals, and size markets so such bids spend them."""
        outcome, fit = self._auction(
            self._rng.lognormal(0, 0.15, (50_000, self._inside))
        )
        thresholds = outcome.thresholds[:, :, 0]
        column = (
            np.ceil((np.log(thresholds) - LEVELS[0]) / LEVEL_STEP)
            .astype(np.int64)
            .ravel()
        )
        gains = [
            np.bincount(column, g.ravel(), len(LEVELS))
            for g in self._gains(fit[:, 0], thresholds)
        ]
        landscapes = Landscapes(
            *self._totals(np.array(gains) / len(fit), np.exp(LEVELS))[:, None, :]
        )
        kind = np.zeros(len(fleet), np.int64)
        level = fleet.win_rate - fleet.win_rate.mean()
        clicks, cost = (
            look_up(table, kind, level)
            for table in (landscapes.clicks, landscapes.cost)
        )
        auctions = fleet.budget / fleet.cpc / clicks / fleet.ctr
        return Supply(
            landscapes, kind, np.log(fleet.cpc * clicks / cost), auctions, fleet.ctr
        )
