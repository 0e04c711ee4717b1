"""The best measure of each campaign's spend since the last tick, and how noisy it is."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Reals
from autobid.core.base.columns import Columns, column
from autobid.core.campaigns.roster import Billing
from autobid.core.events.totals import USUAL_PAID_SHARE, Seen
from autobid.core.strategy import View

_UNIT_MEMORY = 30.0  # events
_CLICK_SPREAD = 1.15  # mean square over squared mean, of the cost of a click
_IMPRESSION_SPREAD = 3.0
_LEAST_IMPRESSION_SHARE = 1e-7  # rounding could otherwise take a tiny mean to zero
_BIAS_PRIOR_CLICKS = 25.0  # click rates are taken to be right within about 20%
_BIAS_MEMORY_CLICKS = 3000.0
_FLEET_PRIOR_CAMPAIGNS = 3.0
_SPIKE_CLICKS = 20.0
_SPIKE_RATIO = 8.0
_MAX_SPIKE_HOURS = 12.0  # after this, the clicks are taken to be the market's doing
_MAX_IMPRESSION_GAP_HOURS = 3.0


@dataclass(frozen=True)
class Reading:
    """Spend in the controller's own measure, which `Evidence.bias` turns into billed spend."""

    spend_micros: Reals
    unit_micros: Reals
    """Its variance over its mean: about the cost of one click, or of one impression."""
    postponed: Bools
    """Clicks came but their impressions have not, so the reading is not whole yet."""
    spike: Bools


@dataclass
class Evidence(Columns):
    from_impressions: Bools = column(False, stored="from_impressions")
    """Expected spend from impressions carries many times the evidence of clicks."""
    clicks_without_impressions: Reals = column(
        0.0, np.float32, stored="clicks_without_impressions"
    )
    hours_without_impressions: Reals = column(
        0.0, np.float32, stored="hours_without_impressions"
    )
    impression_share: Reals = column(0.02, np.float32, stored="impression_share")
    """The mean cost, or expected cost, of an impression over the bid."""
    impressions_counted: Reals = column(0.0, np.float32, stored="impressions_counted")
    paid_share: Reals = column(USUAL_PAID_SHARE, np.float32, stored="paid_share")
    """Cost per click over bid."""
    paid_counted: Reals = column(0.0, np.float32, stored="paid_counted")
    paid_micros: Reals = column(0.0, np.float32, stored="paid_micros")
    """The recent cost per click, or 0 if nothing was ever won."""
    bias: Reals = column(1.0, np.float32, stored="bias")
    """Billed over expected spend."""
    billed_clicks: Reals = column(0.0, np.float32, stored="billed_clicks")
    """With `expected_clicks`, the recent spend behind the bias, counted in clicks."""
    expected_clicks: Reals = column(0.0, np.float32, stored="expected_clicks")
    spike_hours: Reals = column(0.0, np.float32, stored="spike_hours")

    def read(
        self, view: View, predicted_micros: Reals, settled: Bools, trusted: Bools
    ) -> Reading:
        """Only `trusted` campaigns update what is known of their prices and click rates."""
        seen, bid = view.seen, np.maximum(view.bid_in_force_micros, 1.0)
        per_impression = view.terms.billing == Billing.CPM
        shown = seen.expected_clicks > 0
        postponed = self._choose_source(view, shown, per_impression)
        spike = self._find_spikes(
            view, predicted_micros / (self.paid_share * bid), settled
        )
        spend_micros = np.where(
            self.from_impressions, seen.expected_micros, seen.billed_micros / self.bias
        )
        # No click costs more than its bid, so such a surprise is a sum from elsewhere: one event's worth.
        charge_micros = seen.billed_micros / np.maximum(
            seen.clicks + seen.impressions * per_impression, 1.0
        )
        lump = (charge_micros > 3 * bid) & (seen.billed_micros > 10 * predicted_micros)
        self._learn(view, bid, spend_micros, per_impression, trusted & ~spike & ~lump)
        by_impression = (self.from_impressions | per_impression) & (
            self.impressions_counted > 0
        )
        share = np.where(
            by_impression,
            _IMPRESSION_SPREAD * self.impression_share,
            _CLICK_SPREAD * self.paid_share,
        )
        unit_micros = np.maximum(
            share * bid, charge_micros * (lump & ~self.from_impressions)
        )
        return Reading(spend_micros, unit_micros, postponed, spike)

    def _choose_source(self, view: View, shown: Bools, per_impression: Bools) -> Bools:
        self.clicks_without_impressions = (
            self.clicks_without_impressions + view.seen.clicks
        ) * ~shown
        self.hours_without_impressions = (
            self.hours_without_impressions + view.hours
        ) * ~shown
        lost = (self.clicks_without_impressions >= 3) & (
            self.hours_without_impressions > _MAX_IMPRESSION_GAP_HOURS
        )
        self.from_impressions = (
            (self.from_impressions | shown) & ~lost & ~per_impression
        )
        return self.from_impressions & (self.clicks_without_impressions >= 2)

    def _find_spikes(
        self, view: View, predicted_clicks: Reals, settled: Bools
    ) -> Bools:
        seen, spike = view.seen, np.zeros(len(self), np.bool_)
        rows = np.flatnonzero(seen.clicks >= _SPIKE_CLICKS)
        usual = (
            np.maximum(predicted_clicks[rows], seen.expected_clicks[rows])
            * self.bias[rows]
        )
        beyond = seen.clicks[rows] > _SPIKE_RATIO * usual + _SPIKE_CLICKS
        # A cold start may really be that far off, so it takes a settled curve or impressions to tell.
        checkable = settled[rows] | (seen.expected_clicks[rows] > 0)
        impossible = (seen.impressions[rows] > 0) & (
            seen.clicks[rows] > seen.impressions[rows]
        )
        spike[rows] = beyond & (checkable | impossible)
        self.spike_hours = (self.spike_hours + view.hours) * spike
        return spike & (self.spike_hours <= max(_MAX_SPIKE_HOURS, view.hours))

    def _learn(
        self,
        view: View,
        bid: Reals,
        spend_micros: Reals,
        per_impression: Bools,
        trusted: Bools,
    ) -> None:
        seen = view.seen
        priced = trusted & (spend_micros > 0)
        impressions = seen.impressions * priced
        self.impressions_counted = (
            np.minimum(self.impressions_counted, _UNIT_MEMORY) + impressions
        )
        step = _step(
            self.impression_share,
            spend_micros / bid,
            impressions,
            self.impressions_counted,
        )
        self.impression_share = np.maximum(
            self.impression_share + step, _LEAST_IMPRESSION_SHARE
        )

        # Under CPM billing an impression's pctr says what a click costs, long before clicks can.
        use_expected = self.from_impressions | (
            per_impression & (seen.expected_clicks > 0)
        )
        clicks = (
            np.where(use_expected, seen.expected_clicks, seen.clicks * ~per_impression)
            * priced
        )
        cost_micros = np.where(
            self.from_impressions, seen.expected_micros, seen.billed_micros
        )
        prices = np.where(use_expected, impressions, clicks)
        self.paid_counted = np.minimum(self.paid_counted, _UNIT_MEMORY) + prices
        share = np.clip(cost_micros / (clicks * bid + 1e-12), 0.01, 1.0)
        self.paid_share += prices * (share - self.paid_share) / (self.paid_counted + 1)
        self.paid_micros += (prices > 0) * (self.paid_share * bid - self.paid_micros)
        if self.from_impressions.any():
            self._learn_bias(
                seen, (trusted & self.from_impressions) / (self.paid_share * bid)
            )

    def _learn_bias(self, seen: Seen, clicks_per_micro: Reals) -> None:
        """Billed spend is Poisson around bias times expected spend. A thin campaign leans on the fleet."""
        expected = seen.expected_micros * clicks_per_micro
        keep = _BIAS_MEMORY_CLICKS / (_BIAS_MEMORY_CLICKS + expected)
        self.expected_clicks = keep * self.expected_clicks + expected
        self.billed_clicks = (
            keep * self.billed_clicks + seen.billed_micros * clicks_per_micro
        )
        weight = 1 / (self.expected_clicks + _BIAS_PRIOR_CLICKS)
        votes = (
            np.minimum(self.billed_clicks * weight, 3.0).sum(),
            (self.expected_clicks * weight).sum(),
        )
        fleet = (votes[0] + _FLEET_PRIOR_CAMPAIGNS) / (
            votes[1] + _FLEET_PRIOR_CAMPAIGNS
        )
        bias = np.clip(
            (self.billed_clicks + _BIAS_PRIOR_CLICKS * fleet) * weight, 0.02, 50.0
        )
        self.bias += self.from_impressions * (bias - self.bias)


def _step(mean: Reals, total: Reals, count: Reals, counted: Reals) -> Reals:
    """How far `count` new values that add up to `total` move a running mean of `counted` values."""
    return (count > 0) * (total - count * mean) / (counted + 1e-12)
