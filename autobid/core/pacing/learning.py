"""Feedback: deciding which of a tick's readings can be believed, and learning from those."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import TINY, Bools, Reals
from autobid.core.base.columns import Columns, estimate
from autobid.core.base.instants import HOUR_US
from autobid.core.base.resharding import per_campaign
from autobid.core.base.stored import stored
from autobid.core.feed.delivery import Kind
from autobid.core.feed.pipe import FeedStatus
from autobid.core.pacing.evidence import Reading
from autobid.core.pacing.in_flight import InFlight, Reported
from autobid.core.pacing.pooling import MarketPool
from autobid.core.pacing.search import Search, Silence
from autobid.core.pacing.spend_model import SpendModel
from autobid.core.strategy import View

_SURE_SIGMAS = 3
# A row that costs this much more than the bid sums several clicks, and shows no price.
_DEAREST_CLICK_OVER_BID = 1.5
_MOST_DEARER = 1.0  # a click at over twice the curve's price says no more than that
# A search's first win is weighed against the silence of this many charges of the plan at most.
# A longer one may have been a quiet night, or was at lower bids.
_REMEMBERED_SILENCE = 4.0
_RUSH_WINS = 3
# Where charges straggle, a slight change in their delays makes many ticks' worth fall due at once.
_STEADYING_DELAYS = 0.1


@dataclass
class Awaited(Columns):
    predicted_micros: Reals = estimate(0.0, stored="predicted_micros")
    """What was due, but no reading has answered yet. Negative if too much was taken for due."""
    bid_micros: Reals = estimate(0.0, stored="bid_micros")
    """The mean bid behind the latest reading."""
    unsteady_micros: Reals = estimate(0.0, stored="unsteady_micros")
    """What has fallen due by delays that are still being revised. It is let through slowly."""

    def steady(self, due_micros: Reals, share: Reals) -> Reals:
        self.unsteady_micros += due_micros
        passed_micros = self.unsteady_micros * share
        self.unsteady_micros -= passed_micros
        return passed_micros


@dataclass(frozen=True)
class Sources:
    """What each campaign learns from."""

    by_impressions: Bools
    delay_hours: Reals
    is_known: Bools
    is_ahead: Bools
    steady_share: Reals
    """How much of what has fallen due counts at this tick."""


@dataclass
class Learner:
    in_flight: InFlight = stored("in_flight", factory=InFlight)
    search: Search = stored("search", factory=Search, reshard=per_campaign)
    awaited: Awaited = stored("awaited", factory=Awaited, reshard=per_campaign)

    def learn(
        self, view: View, model: SpendModel, started: Bools, needed_micros: Reals
    ) -> Sources:
        """Correct the model by what has been reported. The bids aimed at `needed_micros`."""
        by_impressions = model.evidence.choose_source(view, self.search.has_won)
        sources = _sources(view, by_impressions)
        served = (view.bid_in_force_micros > 0) & started
        spent_micros = model.lasting_rate_micros() * view.traffic_past * served
        report = self.in_flight.report(view, spent_micros, by_impressions)
        earlier_micros = self._still_awaited(view)
        due_micros = self.awaited.steady(report.predicted_micros, sources.steady_share)
        due_micros *= np.exp(model.filter.swing)
        awaited_micros = earlier_micros + due_micros
        predicted_micros = np.maximum(awaited_micros, 0)
        bid_micros = self._answered_bids(view, report)

        trusted = started & (not view.inputs_suspect)
        reading = model.evidence.read(
            view, report, bid_micros, predicted_micros, model.settled, trusted
        )
        void = (view.cut_short & served) | model.evidence.spike | ~trusted
        new_micros = predicted_micros - np.maximum(earlier_micros, 0)
        missed = new_micros * ~(void | sources.is_ahead) / reading.unit_micros
        refuted, under_reserve = self._judge_silence(view, model, sources, missed)
        void |= under_reserve
        waits = refuted | reading.postponed | sources.is_ahead
        waits |= view.feed.status != FeedStatus.FLOWING

        has_news = (reading.spend_micros > 0) | (predicted_micros > 0)
        surely_more = _is_surely_more(reading, predicted_micros)
        surely_more &= trusted & ~model.evidence.spike
        valid = has_news & (surely_more | ~(waits | void))
        self._correct(view, model, report, reading, predicted_micros, valid)

        is_kept = (waits & ~valid & ~void) | (awaited_micros < 0)
        self.awaited.predicted_micros = awaited_micros * is_kept
        self._forget_long_silence(model, reading, needed_micros)
        return sources

    def _still_awaited(self, view: View) -> Reals:
        """A silence that ends in a rush was a quiet night or a reserve, not a thin market."""
        wins = view.seen.clicks + view.seen.impressions
        is_rush = self.search.is_on & (wins >= _RUSH_WINS)
        return self.awaited.predicted_micros * ~is_rush

    def _judge_silence(
        self, view: View, model: SpendModel, sources: Sources, missed: Reals
    ) -> tuple[Bools, Bools]:
        """Returns whose bids are refuted, and whose lay under a reserve."""
        won = (view.seen.billed_micros + view.seen.impressions) > 0
        has_found = self.search.is_on & (self.search.missed > 0) & won
        model.filter.doubt(np.flatnonzero(has_found))
        silence = Silence(
            won=won,
            missed=missed,
            bid_micros=np.maximum(self.awaited.bid_micros, 1.0),
            delay_hours=sources.delay_hours,
            is_blind=~sources.is_known,
        )
        return self.search.update(view, silence)

    def _forget_long_silence(
        self, model: SpendModel, reading: Reading, needed_micros: Reals
    ) -> None:
        rows = np.flatnonzero(self.search.is_on)
        rate_micros = model.lasting_rate_micros()[rows]
        over_plan = np.maximum(rate_micros / np.maximum(needed_micros[rows], 1), 1)
        most_micros = _REMEMBERED_SILENCE * reading.unit_micros[rows] * over_plan
        awaited_micros = self.awaited.predicted_micros
        awaited_micros[rows] = np.minimum(awaited_micros[rows], most_micros)

    def _answered_bids(self, view: View, report: Reported) -> Reals:
        known = np.where(
            report.bid_micros > 0, report.bid_micros, self.awaited.bid_micros
        )
        self.awaited.bid_micros = np.where(known > 0, known, view.bid_in_force_micros)
        return np.maximum(self.awaited.bid_micros, 1.0)

    def _correct(
        self,
        view: View,
        model: SpendModel,
        report: Reported,
        reading: Reading,
        predicted_micros: Reals,
        valid: Bools,
    ) -> None:
        before = model.filter.integral.copy()
        pool = MarketPool(view.market, view.hours)
        model.filter.learn(
            reading.spend_micros, predicted_micros, reading.unit_micros, valid, pool
        )
        _learn_prices(view, model, report, self.awaited.bid_micros, valid)
        self.in_flight.rescale(model.filter.integral - before)
        model.learn_elasticity(view.curves)


def _sources(view: View, by_impressions: Bools) -> Sources:
    deliveries = view.feed.deliveries
    kind = np.where(by_impressions, np.uint8(Kind.IMPRESSIONS), view.terms.billing)
    delay_hours = np.array([one.delay_us / HOUR_US for one in deliveries], np.float32)
    straggles = np.array([one.straggles for one in deliveries])
    steadying_hours = _STEADYING_DELAYS * delay_hours * straggles
    steady_share = np.minimum(view.hours / (steadying_hours + TINY), 1)
    return Sources(
        steady_share=np.where(straggles, steady_share, np.float32(1)).take(kind),
        by_impressions=by_impressions,
        delay_hours=delay_hours.take(kind),
        is_known=np.array([one.known for one in deliveries]).take(kind),
        is_ahead=np.array([one.ahead for one in deliveries]).take(kind),
    )


def _is_surely_more(reading: Reading, predicted_micros: Reals) -> Bools:
    """Part of a reading is still proof when it already exceeds the whole prediction."""
    surplus_micros = reading.spend_micros - predicted_micros
    variance = reading.unit_micros * (predicted_micros + reading.unit_micros)
    return surplus_micros > _SURE_SIGMAS * np.sqrt(variance)


def _learn_prices(
    view: View, model: SpendModel, report: Reported, bid_micros: Reals, valid: Bools
) -> None:
    """Compare what clicks cost with what the curve says. Impressions need no such help."""
    seen = report.seen
    by_clicks = ~model.evidence.from_impressions & ~view.per_impression
    has_prices = (seen.clicks > 0) & (seen.billed_micros > 0)
    rows = np.flatnonzero(valid & view.curves.present & by_clicks & has_prices)
    most_micros = _DEAREST_CLICK_OVER_BID * seen.clicks[rows] * bid_micros[rows]
    rows = rows[seen.billed_micros[rows] <= most_micros]
    if not rows.size:
        return
    lookup = view.curves.log_cpc_at
    curve_cpc_micros = np.exp(lookup(np.log(np.maximum(bid_micros, 1.0)))[rows])
    cpc_micros = seen.billed_micros[rows] / seen.clicks[rows]
    dearer = np.minimum(cpc_micros / curve_cpc_micros - 1, _MOST_DEARER)
    sensitivity = np.clip(1 - lookup.slope[rows], 0.0, 1.0)
    model.filter.learn_prices(rows, seen.clicks[rows], dearer, sensitivity)
