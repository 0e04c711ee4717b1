"""What past campaigns got for their money: whole spend curves, or single rows of a report."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats, Ints

# Without bids, this many rows in which clicks never fall as spend rises are a curve and not a
# report.
_ROWS_OF_A_CURVE = 5
# A curve has reached the end of its market if its last rise in bid brought less than this
# elasticity.
_LAST_RISE = 1.25
_FLAT_ELASTICITY = 0.15
_MOST_HEADROOM = 4.0
# One sorted axis holds every curve: a campaign's number times this, plus a logarithm.
_STRIDE = 200.0


@dataclass(frozen=True)
class ReportRows:
    """Rows with some spend. `campaign` is a row of the features table, and may repeat."""

    campaign: Ints
    spend: Floats
    clicks: Floats


@dataclass(frozen=True)
class PastCurves:
    """The points with spend and clicks, by curve and then by spend. `curve` counts from 0."""

    campaign: Ints
    curve: Ints
    bid: Floats
    spend: Floats
    clicks: Floats
    has_bids: bool

    @cached_property
    def last(self) -> Ints:
        return np.cumsum(np.bincount(self.curve)) - 1

    @cached_property
    def first(self) -> Ints:
        return np.concatenate([[0], self.last[:-1] + 1])

    @cached_property
    def headroom(self) -> Floats:
        """The clicks beyond each curve's end, against those within it: 0 if it had levelled off."""
        top = self.last
        lower_bid = self.bid[top, None] / _LAST_RISE
        lower = self._interpolate(self.bid, self.clicks, lower_bid)[:, 0]
        elasticity = np.log(self.clicks[top] / lower) / np.log(_LAST_RISE)
        headroom: Floats = np.clip(elasticity - _FLAT_ELASTICITY, 0, _MOST_HEADROOM)
        return headroom

    @property
    def capacity(self) -> Floats:
        """The most that each campaign could spend."""
        return self.spend[self.last] + 3 * self._spend_scale

    @property
    def _spend_scale(self) -> Floats:
        return self.headroom * self.clicks[self.last] * self.bid[self.last]

    def take(self, curves: Ints) -> "PastCurves":
        sizes = (self.last - self.first + 1)[curves]
        curve = np.repeat(np.arange(len(curves)), sizes)
        rows = np.arange(len(curve)) + (self.last[curves] + 1 - np.cumsum(sizes))[curve]
        points = (self.bid[rows], self.spend[rows], self.clicks[rows])
        return PastCurves(self.campaign[curves], curve, *points, self.has_bids)

    def clicks_at(self, budgets: Floats) -> Floats:
        """Clicks for each curve (rows) at the budgets (columns). Past its end a curve fades out."""
        beyond = np.maximum(budgets - self.spend[self.last, None], 0)
        reached = -np.expm1(-beyond / np.maximum(self._spend_scale, 1e-9)[:, None])
        return self._interpolate(self.spend, self.clicks, budgets) * (
            1 + self.headroom[:, None] * reached
        )

    def known_clicks_at(self, budgets: Floats) -> Floats:
        """The same, with NaN past the end of a curve that had not levelled off."""
        guessed = (budgets > self.spend[self.last, None]) & (self.headroom[:, None] > 0)
        return np.where(guessed, np.nan, self.clicks_at(budgets))

    def bid_at(self, budgets: Floats) -> Floats:
        """The bid that spends each budget, held within the curve's own bids."""
        return np.maximum(
            self._interpolate(self.spend, self.bid, budgets), self.bid[self.first, None]
        )

    def _interpolate(self, xs: Floats, ys: Floats, wanted: Floats) -> Floats:
        """Straight lines from the origin through each curve's points, and flat after the last."""
        wanted = np.minimum(wanted, xs[self.last, None])
        curve = np.arange(len(self.last))[:, None]
        above = np.searchsorted(
            self.curve * _STRIDE + np.log(xs), curve * _STRIDE + np.log(wanted)
        )
        above = np.minimum(above, self.last[:, None])
        inside = above > self.first[:, None]
        x0 = xs[above - 1] * inside
        y0 = ys[above - 1] * inside
        found: Floats = y0 + (ys[above] - y0) * (wanted - x0) / np.maximum(
            xs[above] - x0, 1e-12
        )
        return found


def split_history(rows: pl.DataFrame) -> tuple[PastCurves, ReportRows]:
    """Sort out rows of campaign (a number), bid (nullable), spend and clicks."""
    rows = rows.sort("campaign", "spend", "bid")
    campaign, bid, spend, clicks = (
        rows[name].to_numpy() for name in ("campaign", "bid", "spend", "clicks")
    )
    campaign = campaign.astype(np.int64)
    same = np.diff(campaign, prepend=-1) == 0
    count = np.bincount(campaign)
    priced = np.bincount(campaign, np.isnan(bid)) == 0
    rising = np.bincount(campaign, same & (np.diff(clicks, prepend=0) < 0)) == 0
    is_curve = (rising & (count >= np.where(priced, 2, _ROWS_OF_A_CURVE)))[campaign]
    point = is_curve & (spend > 0) & (clicks > 0)
    single = ~is_curve & (spend > 0)
    distinct, curve = np.unique(campaign[point], return_inverse=True)
    bids = _rising_bids(curve, bid[point], spend[point], clicks[point])
    curves = PastCurves(
        distinct, curve, bids, spend[point], clicks[point], bool(priced[distinct].all())
    )
    return curves, ReportRows(campaign[single], spend[single], clicks[single])


def _rising_bids(curve: Ints, bid: Floats, spend: Floats, clicks: Floats) -> Floats:
    """Where no bid is given, the cost of the last click bought stands for it."""
    if not (bid > 0).all():
        same = np.diff(curve, prepend=-1) == 0
        more_spend = spend - np.roll(spend, 1) * same
        more_clicks = clicks - np.roll(clicks, 1) * same
        # A flat stretch of clicks is the end of the market, which no bid gets past.
        marginal = np.where(
            more_clicks > 0,
            more_spend / np.maximum(more_clicks, 1e-12),
            100 * spend / clicks,
        )
        bid = np.where(bid > 0, bid, np.maximum(marginal, spend / clicks))
    rising: Floats = np.exp(
        np.maximum.accumulate(curve * _STRIDE + np.log(bid)) - curve * _STRIDE
    )
    return rising
