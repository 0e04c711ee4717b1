"""Spend in flight: what has probably been spent, but has not been reported yet.

Each tick's predicted spend is kept. What arrives is compared with the part of those predictions
that should have arrived by now, so a late charge teaches as much as a prompt one. The rest is in
flight, and counts against the budget.
"""

from dataclasses import dataclass, fields

import numpy as np

from autobid.core.base.arrays import Bools, Ints, Reals
from autobid.core.base.columns import Columns, estimate
from autobid.core.base.instants import QUARTER_HOUR_US
from autobid.core.base.resharding import per_campaign
from autobid.core.base.stored import stored
from autobid.core.campaigns.roster import Billing
from autobid.core.events.totals import EventTotals
from autobid.core.feed.delivery import Delivery, Kind
from autobid.core.feed.lateness import Level
from autobid.core.pacing.pipeline import Cohort, Pipeline, deal_pipelines
from autobid.core.strategy import View

_CHARGE_TOTALS = ("billed_micros", "clicks")
# How far a whole fleet's spend may be off, in logs, by what foretold it.
_IMPRESSIONS_VARIANCE = 0.02
_CURVES_VARIANCE = 0.06
_GUESSES_VARIANCE = 1.5


@dataclass
class Unread(Columns):
    """Events that came from beyond the watermark. They are read when it has passed them."""

    billed_micros: Reals = estimate(0.0, stored="billed_micros")
    clicks: Reals = estimate(0.0, stored="clicks")
    impressions: Reals = estimate(0.0, stored="impressions")
    expected_clicks: Reals = estimate(0.0, stored="expected_clicks")
    expected_micros: Reals = estimate(0.0, stored="expected_micros")


@dataclass
class Scales(Columns):
    log_scale: Reals = estimate(0.0, stored="log_scale")
    """All that has been learned of each campaign's level, which holds for its past too."""


@dataclass(frozen=True)
class Reported:
    """What the feed has reported at this tick, and what that should have been."""

    seen: EventTotals
    predicted_micros: Reals
    """For the source that the campaign learns from, without its present swing."""
    bid_micros: Reals
    """The mean bid at which that was bought."""
    shown_micros: Reals
    """What impressions had foretold of the charges that were due."""


@dataclass
class InFlight:
    scales: Scales = stored("scales", factory=Scales, reshard=per_campaign)
    unread: Unread = stored("unread", factory=Unread, reshard=per_campaign)
    cpc: Pipeline = stored("cpc", factory=Pipeline, reshard=deal_pipelines)
    cpm: Pipeline = stored("cpm", factory=Pipeline, reshard=deal_pipelines)
    cpa: Pipeline = stored("cpa", factory=Pipeline, reshard=deal_pipelines)

    def report(
        self, view: View, spent_micros: Reals, by_impressions: Bools
    ) -> Reported:
        """Add what was probably spent since the last tick, and take out what is now due."""
        arrived = self._read(view)
        seen = _without_gaps(arrived, view)
        scale = np.exp(self.scales.log_scale)
        fresh: Reals = spent_micros / scale
        per_bid: Reals = fresh / np.maximum(view.bid_in_force_micros, 1.0)
        due = np.zeros((3, len(fresh)), np.float32)
        for billing, pipeline, rows in self._pipelines(view):
            pipeline.set_members(view.terms.key[rows])
            if view.now_us > view.last_us and fresh[rows].any():
                cohort = Cohort(view.last_us, view.now_us, fresh[rows], per_bid[rows])
                pipeline.cohorts.append(cohort)
            charges = view.feed.deliveries[billing]
            leads = view.feed.impressions_lead[billing] and billing != Billing.CPM
            impressions = view.feed.deliveries[Kind.IMPRESSIONS] if leads else None
            shown = arrived.expected_micros[rows] * leads
            source = by_impressions[rows]
            expected = np.where(source, shown, fresh[rows])
            pipeline.expected.spread(view.last_us, view.now_us, float(expected.sum()))
            billed = arrived.billed_micros[rows]
            pipeline.billed.spread(view.last_us, view.now_us, float(billed.sum()))
            if charges.lateness is not None:
                charges = _with_level(charges, pipeline, view, rows, source)
            charged, by_shown = pipeline.answer(charges, impressions, shown)
            pipeline.tidy(view.now_us, charges.watermark_us)
            due[0, rows] = np.where(source, by_shown.predicted, charged.predicted)
            due[1, rows] = np.where(source, by_shown.per_bid, charged.per_bid)
            due[2, rows] = charged.shown
        is_due = (due[0] > 0) & (due[1] > 0)
        bid_micros = due[0] / np.where(is_due, due[1], np.inf)
        return Reported(seen, due[0] * scale, bid_micros, due[2])

    def rescale(self, log_change: Reals) -> None:
        self.scales.log_scale += log_change

    def unreported_micros(
        self,
        view: View,
        since_us: Ints,
        by_impressions: Bools,
        gain: Reals,
        bias: Reals,
    ) -> Reals:
        """What will still be billed for the time since each campaign's `since_us`.

        `gain` is the present swing, as far as it holds for that time.
        """
        total = np.zeros(len(since_us), np.float32)
        scale = np.exp(self.scales.log_scale) * gain
        for billing, pipeline, rows in self._pipelines(view):
            if not pipeline.cohorts:
                continue
            predicted, shown, unshown = pipeline.unreported(since_us[rows])
            measured = shown + unshown * scale[rows]
            amounts = np.where(by_impressions[rows], measured, predicted * scale[rows])
            # What lands in the next period is made up for by what the last one left to this.
            if view.feed.deliveries[billing].dated_on_arrival:
                amounts *= view.is_last_period[rows]
            total[rows] = amounts
        return np.maximum(total * bias - self.unread.billed_micros, 0)

    def _pipelines(self, view: View) -> list[tuple[Billing, Pipeline, Ints | slice]]:
        """Those in use, with their members' rows."""
        in_use: list[tuple[Billing, Pipeline, Ints | slice]] = []
        for billing, pipeline in zip(
            Billing, (self.cpc, self.cpm, self.cpa), strict=True
        ):
            members = view.terms.billing == billing
            if not members.any():
                pipeline.cohorts = []
            elif members.all():
                in_use.append((billing, pipeline, slice(None)))
            else:
                in_use.append((billing, pipeline, np.flatnonzero(members)))
        return in_use

    def _read(self, view: View) -> EventTotals:
        """The events that the watermarks have passed."""
        ahead = np.array([delivery.ahead for delivery in view.feed.deliveries])
        has_unread = self.unread.billed_micros.any() or self.unread.impressions.any()
        if not (ahead.any() or has_unread):
            return view.seen
        read = {}
        for name, waits in _by_total(ahead, view).items():
            total = getattr(self.unread, name) + getattr(view.seen, name)
            setattr(self.unread, name, total * waits)
            read[name] = total * ~waits
        return EventTotals(**read)


def _by_total(by_kind: Bools, view: View) -> dict[str, Bools]:
    """For each total and campaign, what holds for the kind of event that it is summed from."""
    of_charges = by_kind.take(view.terms.billing)
    of_shown = np.where(
        view.per_impression, by_kind[Kind.CPM], by_kind[Kind.IMPRESSIONS]
    )
    return {
        spec.name: of_charges if spec.name in _CHARGE_TOTALS else of_shown
        for spec in fields(Unread)
    }


def _without_gaps(seen: EventTotals, view: View) -> EventTotals:
    gap = np.array([delivery.gap_us is not None for delivery in view.feed.deliveries])
    if not gap.any():
        return seen
    dropped = _by_total(gap, view)
    return EventTotals(
        **{name: getattr(seen, name) * ~dropped[name] for name in dropped}
    )


def _with_level(
    charges: Delivery, pipeline: Pipeline, view: View, rows: Ints | slice, source: Bools
) -> Delivery:
    """Little billed of much expected says that more will come, not only that less was spent."""
    since_us = charges.first_us - QUARTER_HOUR_US
    at_us = charges.watermark_us - QUARTER_HOUR_US // 2
    expected_by_age = pipeline.expected.by_age(at_us, since_us)
    billed_micros = float(pipeline.billed.amounts.sum())
    if min(billed_micros, expected_by_age.sum()) <= 0:
        return charges
    variance = _level_variance(view.curves.present[rows], source)
    variance += float(view.bid_in_force_micros[rows].mean()) / billed_micros
    may_pause = bool(view.terms.billing[rows][0] == Billing.CPA)
    return charges.given(Level(expected_by_age, billed_micros, variance, may_pause))


def _level_variance(has_curve: Bools, by_impressions: Bools) -> float:
    variance = np.where(has_curve, _CURVES_VARIANCE, _GUESSES_VARIANCE)
    return float(np.where(by_impressions, _IMPRESSIONS_VARIANCE, variance).mean())
