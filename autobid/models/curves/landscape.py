"""From a group of campaigns' sums by price to the points of their curves."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.models.curves import censoring
from autobid.models.curves.bins import BINS_A_DECADE, EDGES, MIDDLES, WIDTHS
from autobid.models.curves.tally import PriceTally

_BORROWED_AUCTIONS = 15.0
_LOUDEST_VOICE = 200.0  # no one campaign should speak for its market
_LEAST_BORROWED = 0.01
_HALF_TRUSTED_COVERAGE = 0.1
_POINTS = 26
_SMALLEST_SPEND_SHARE = 1e-4
_TINY = 1e-300


@dataclass(frozen=True)
class Landscape:
    """Tables of campaigns by price bin."""

    bins: slice
    impressions: Floats
    clicks: Floats
    spend: Floats
    covered: Floats  # the share of the bin's auctions that could have been logged
    extrapolated: (
        Floats  # the share of the bin's clicks that no logged auction stands behind
    )
    evidence: (
        Floats  # by campaign: how many equally weighty auctions its rows are worth
    )
    won_only: Bools
    top: Ints  # by campaign: its highest logged bid's bin, or its highest price's

    @property
    def votes(self) -> Floats:
        """Each campaign's say in its market's prices, in auctions."""
        return _shares(self.clicks) * np.minimum(self.evidence, _LOUDEST_VOICE)[:, None]

    def _mixed(self, kept: Floats, added_clicks: Floats) -> "Landscape":
        per_click = self.impressions.sum(axis=1, keepdims=True) / _totals(self.clicks)
        return replace(
            self,
            impressions=self.impressions * kept + added_clicks * per_click,
            clicks=self.clicks * kept + added_clicks,
            spend=self.spend * kept + added_clicks * MIDDLES[self.bins],
        )

    def completed(self, row_spend: Floats) -> "Landscape":
        """Scale up the bins that only some bids reached, and fill those that none did."""
        fitted = np.zeros_like(self.clicks)
        rows = self.won_only
        unit = row_spend[self.won_only, None]
        widths = WIDTHS[self.bins]
        spend = censoring.fitted_spend(
            self.spend[rows] / unit, self.covered[rows] * widths, self.top[rows]
        )
        fitted[rows] = unit * spend * widths / MIDDLES[self.bins]
        doubt = _HALF_TRUSTED_COVERAGE * (1 - self.covered) * (fitted > 0)
        kept = 1 / np.maximum(self.covered + doubt, 1e-3)
        added = fitted * doubt * kept
        whole = self._mixed(kept, added)
        return replace(
            whole,
            extrapolated=np.where(
                whole.clicks > 0, added / (whole.clicks + _TINY), self.covered == 0
            ),
        )

    def leaning_on(self, market_votes: Floats) -> tuple["Landscape", Floats]:
        """Blend in the market's prices, and say what share of each curve they make up.

        A campaign borrows less the more auctions it has, and the more plainly its prices differ:
        the Cramér-von Mises distance between the two would be 1 / (6 * evidence) by chance alone.
        """
        others = np.maximum(market_votes - self.votes, 0)
        market_shape = _shares(others)
        own_seen, market_seen = (
            _shares(shape * self.covered) for shape in (self.clicks, market_shape)
        )
        distance = (market_seen * np.cumsum(own_seen - market_seen, axis=1) ** 2).sum(
            axis=1
        )
        chance = 1 / (6 * np.maximum(self.evidence, 1))
        usual = (1 / _BORROWED_AUCTIONS + 1 / _totals(others)[:, 0]) / 6
        borrowed = chance / (chance + np.maximum(usual, distance - 3 * chance))
        borrowed[borrowed < _LEAST_BORROWED] = 0
        level = _totals(self.clicks * self.covered) / np.maximum(
            _totals(market_shape * self.covered), 0.02
        )
        share = borrowed[:, None]
        return self._mixed(1 - share, share * level * market_shape), borrowed

    def points(self, months: Floats) -> pl.DataFrame:
        """At most 30 points a curve, close together where it is steep.

        `row` is the campaign's place here.
        """
        spend = np.cumsum(self.spend, axis=1)
        clicks = np.cumsum(self.clicks, axis=1)
        row, place = np.nonzero(self._chosen(spend))
        guessed = np.cumsum(self.spend * self.extrapolated, axis=1)[row, place]
        impressions = np.cumsum(self.impressions, axis=1)
        return pl.DataFrame(
            {
                "row": row,
                "bid": EDGES[self.bins][place],
                "spend": spend[row, place] / months[row],
                "clicks": clicks[row, place] / months[row],
                "impressions": impressions[row, place] / months[row],
                "extrapolated": guessed / (spend[row, place] + _TINY),
            }
        )

    def _chosen(self, spend: Floats) -> Bools:
        each = np.arange(len(spend))
        width = spend.shape[1]
        end = np.where(
            self.won_only, self.top + censoring.REACH_BINS, _last(self.clicks > 0)
        ).clip(0, width - 1)
        spent = np.minimum(spend / (spend[each, end, None] + _TINY), 1)
        in_logs = 1 - np.log(np.maximum(spent, _SMALLEST_SPEND_SHARE)) / np.log(
            _SMALLEST_SPEND_SHARE
        )
        step = np.ceil((_POINTS - 1) * (0.6 * in_logs + 0.4 * spent)) + (spent > 0.99)
        chosen: Bools = np.diff(step, axis=1, prepend=0) > 0
        # A last bid that wins nothing.
        chosen[each, np.maximum(chosen.argmax(axis=1) - 1, 0)] = True
        chosen[each, end] = True
        # A flat last stretch tells the controller that the market has no more to give.
        last_bin = np.where(self.won_only, self.top, np.minimum(end + 1, width - 1))
        chosen[each, last_bin] = True
        return chosen


def used_bins(tally: PriceTally) -> slice:
    """Whole decades around all prices and bids, with room to extrapolate."""
    decades = np.append(tally.by_price.decades(), tally.by_bid.decades())
    return slice(
        max(decades.min() - 1, 0) * BINS_A_DECADE,
        min((decades.max() + 2) * BINS_A_DECADE, len(EDGES)),
    )


def landscape(
    tally: PriceTally, campaigns: Ints, bins: slice, won_only: Bools
) -> Landscape:
    """What the campaigns' own rows say."""
    decades = slice(bins.start // BINS_A_DECADE, bins.stop // BINS_A_DECADE)
    impressions, clicks, spend = tally.by_price.dense(campaigns, decades)
    totals = tally.totals.take(campaigns)
    covered = np.ones_like(clicks)
    top = _last(clicks > 0)
    evidence = totals.evidence()
    logged = Landscape(
        bins,
        impressions,
        clicks,
        spend,
        covered,
        np.zeros_like(clicks),
        evidence,
        won_only,
        top,
    )
    if not won_only.any():
        return logged
    by_bid, reach = tally.by_bid.dense(campaigns[won_only], decades)
    row_weight = by_bid.sum(axis=1) / totals.wins[won_only]
    covered[won_only] = censoring.coverage(
        impressions[won_only], by_bid, reach, row_weight
    )
    top[won_only] = _last(by_bid > 0)
    return logged.completed((totals.squared_spend + _TINY) / (totals.spend + _TINY))


def _last(marks: Bools) -> Ints:
    last: Ints = marks.shape[1] - 1 - marks[:, ::-1].argmax(axis=1)
    return last


def _totals(table: Floats) -> Floats:
    totals: Floats = table.sum(axis=1, keepdims=True) + _TINY
    return totals


def _shares(table: Floats) -> Floats:
    return table / _totals(table)
