"""Autobid's own strategy: feed forward from the spend curve, feedback on that curve's error."""

from dataclasses import dataclass, field

import numpy as np

from autobid.core.base.arrays import Bools, Ints, Reals
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import DAY_US
from autobid.core.base.money import UNLIMITED_MICROS
from autobid.core.base.reasons import Reason
from autobid.core.campaigns.roster import Billing
from autobid.core.events.totals import USUAL_PAID_SHARE
from autobid.core.market.curves import MAX_LOG_MICROS, Curves
from autobid.core.market.feed_health import FeedStatus
from autobid.core.pacing.evidence import Evidence, Reading
from autobid.core.pacing.pooling import Markets
from autobid.core.pacing.spend_filter import Feedback
from autobid.core.strategy import Proposal, View

_MARGIN = 0.002
_MARGIN_PER_CLICK_NOISE = 0.15
_SPARE_TICKS = 0.5
_MAX_SPARE_SHARE = 0.006
_FIRST_EVIDENCE = 3.0
_REFUTING_CHARGES = 4.0  # missing this many is a chance of 2%
_UNSEEN_IMPRESSION_SHARE = 0.1  # of the bid
_PROVEN_RATIO = (
    4.0  # a first bid this far too low gathers evidence too slowly to wait for
)
_SETTLED_EVIDENCE = 10.0
_ENDING_SHARE = 0.05
_ENDING_RATIO = 1.6
_LOWEST_SAVING_RATIO = 0.35  # times the usual bid
_LAST_CLICK_REACH = 1.5  # times what is left, on top of the usual cost of a click
_CEILING_WITHOUT_WINS = 20.0  # times the first bid
_CEILING_WITH_WINS = 5.0  # times the first bid
_CEILING_OVER_PAID = 10.0  # times the cost per click
_SUSPECT_BID_RATIO = 3.0
_SUSPECT_SPEND_RATIO = 1.5
_USUAL_PRICE_EFFECT = -0.8
_UNSEEN_HALF_LIFE_HOURS = 2.0


@dataclass
class Pace(Columns):
    first_bid_micros: Reals = column(0.0, stored="first_bid_micros")
    first_needed_micros: Reals = column(0.0, np.float32, stored="first_needed_micros")
    usual_log_bid: Reals = column(0.0, np.float32, stored="usual_log_bid")
    """The recent average, which leaves out the end of a period."""
    log_bid: Reals = column(0.0, np.float32, stored="log_bid")
    """The bid at which the correction was last measured."""
    log_curve_spend: Reals = column(0.0, np.float32, stored="log_curve_spend")
    stretch: Reals = column(1.0, np.float32, stored="stretch")
    """The real elasticity of spend over the curve's."""
    awaited_micros: Reals = column(0.0, np.float32, stored="awaited_micros")
    """Predicted spend that no reading has answered yet."""
    unseen_micros: Reals = column(0.0, np.float32, stored="unseen_micros")
    """Spend that a stall probably hides."""
    missed_charges: Reals = column(0.0, np.float32, stored="missed_charges")
    """How many the plan has called for, while nothing was ever won."""
    period_clicks: Reals = column(0.0, np.float32, stored="period_clicks")
    needed_micros: Reals = column(0.0, np.float32, stored="needed_micros")
    """The spend per 30 days that would finish the budget."""
    spike: Bools = column(False, stored="spike")


@dataclass
class Controller:
    pace: Pace = field(default_factory=Pace)
    evidence: Evidence = field(default_factory=Evidence)
    feedback: Feedback = field(default_factory=Feedback)
    blind_hours: float = 0.0

    @property
    def settled(self) -> Bools:
        return self.feedback.evidence >= _SETTLED_EVIDENCE

    @property
    def usual_bid_micros(self) -> Reals:
        return np.exp(self.pace.usual_log_bid)

    def log_gain(self) -> Reals:
        """The log of billed spend over the curve's, at the bid in force."""
        return self.feedback.correction + np.log(self.evidence.bias)

    def decide(self, view: View, learn: bool = True) -> Proposal:
        self._follow_bid(view)
        self._learn(view, learn)
        self.feedback.look_ahead(view.traffic_left)
        needed_micros, capped = self._needed_micros(view)
        self.pace.needed_micros = needed_micros
        log_needed = np.log(needed_micros)
        self._start(view, log_needed)
        pace = self.pace
        log_curve_spend = (
            pace.log_curve_spend
            + (log_needed - self.log_gain() - pace.log_curve_spend) / pace.stretch
        )
        wanted = np.exp(
            np.minimum(view.curves.log_bid_for(log_curve_spend), MAX_LOG_MICROS),
            dtype=np.float64,
        )
        return self._bound(view, wanted, {Reason.DAILY_CAP_PACED: capped})

    def _follow_bid(self, view: View) -> None:
        """Carry the correction to the bid that was really in force."""
        pace, served = self.pace, view.bid_in_force_micros > 0
        log_bid = np.log(np.maximum(view.bid_in_force_micros, 1.0))
        pace.log_bid = np.where(served, log_bid, pace.log_bid)
        log_curve_spend = view.curves.log_spend_at(pace.log_bid)
        self.feedback.integral += (pace.stretch - 1) * (
            log_curve_spend - pace.log_curve_spend
        )
        pace.log_curve_spend = log_curve_spend
        period_traffic = view.traffic_done + view.traffic_left
        ordinary = served & (view.traffic_left > _ENDING_SHARE * period_traffic)
        weight = (
            np.minimum(view.traffic_past / (_ENDING_SHARE * period_traffic), 1.0)
            * ordinary
        )
        pace.usual_log_bid += weight * (pace.log_bid - pace.usual_log_bid)
        self.feedback.advance(
            view.hours, view.traffic_past, period_traffic, _price_effect(view.curves)
        )

    def _learn(self, view: View, learn: bool) -> None:
        pace, served = (
            self.pace,
            (view.bid_in_force_micros > 0) & (self.pace.first_bid_micros > 0),
        )
        pace.period_clicks = (pace.period_clicks + view.seen.clicks) * ~view.new_period
        rate_micros = np.exp(
            np.minimum(pace.log_curve_spend + self.feedback.present, MAX_LOG_MICROS)
        )
        predicted = pace.awaited_micros + rate_micros * view.traffic_past * served
        flowing = learn and view.feed == FeedStatus.FLOWING
        reading = self.evidence.read(view, predicted, self.settled, served & flowing)
        pace.spike = reading.spike
        self._track_unseen(view, predicted)

        whole = flowing & ~view.cut_short & ~reading.postponed
        valid = (
            served
            & ~reading.spike
            & learn
            & (whole | _is_surely_more(reading, predicted))
        )
        self._search_for_wins(view, reading)
        self.feedback.learn(
            reading.spend_micros,
            predicted,
            reading.unit_micros,
            valid,
            Markets(view.market, view.hours),
        )
        self._learn_prices(view, valid)
        quiet = view.feed in (FeedStatus.QUIET, FeedStatus.LONG_QUIET)
        pace.awaited_micros = predicted * (
            (quiet | (reading.postponed & flowing)) & ~valid
        )
        # In a second-price auction the bid is the cost of one more click, so the gap between the bid
        # and the average cost tells how fast spend grows with the bid.
        elasticity = np.clip(1 / (1.001 - self.evidence.paid_share), 1.0, 2.5)
        pace.stretch = 1 + (elasticity - 1) * (
            ~view.curves.present & (self.evidence.paid_counted > 0)
        )

    def _search_for_wins(self, view: View, reading: Reading) -> None:
        """A campaign that has never won anything knows no prices, so silence must move it quickly."""
        pace, evidence, feedback = self.pace, self.evidence, self.feedback
        won = (
            evidence.impressions_counted
            + evidence.paid_counted
            + view.seen.billed_micros
            > 0
        )
        pace.missed_charges *= ~won
        rows = np.flatnonzero(~won & (pace.first_bid_micros > 0))
        if not rows.size:
            return
        # Where the others report impressions, having none says far more than having no click.
        reporting = (
            np.count_nonzero(evidence.from_impressions)
            > 0.9 * np.count_nonzero(won) + 1
        )
        by_impression = reporting | (view.terms.billing[rows] == Billing.CPM)
        share = np.where(by_impression, _UNSEEN_IMPRESSION_SHARE, USUAL_PAID_SHARE)
        reading.unit_micros[rows] = share * np.exp(pace.log_bid[rows])
        watched = (view.bid_in_force_micros[rows] > 0) & (view.feed <= FeedStatus.QUIET)
        planned_micros = pace.needed_micros[rows] * view.traffic_past[rows] * watched
        pace.missed_charges[rows] += planned_micros / reading.unit_micros[rows]
        refuted = rows[pace.missed_charges[rows] >= _REFUTING_CHARGES]
        feedback.doubt(refuted)
        feedback.evidence[refuted] = np.maximum(
            feedback.evidence[refuted], _FIRST_EVIDENCE
        )

    def _learn_prices(self, view: View, valid: Bools) -> None:
        """Compare what clicks cost with what the curve says. Impressions need no such help."""
        seen, curves = view.seen, view.curves
        useful = (
            valid
            & curves.present
            & ~self.evidence.from_impressions
            & (view.terms.billing != Billing.CPM)
        )
        rows = np.flatnonzero(useful & (seen.clicks > 0) & (seen.billed_micros > 0))
        # A row that costs far more than the bid sums several clicks, and shows no price.
        rows = rows[
            seen.billed_micros[rows]
            <= 1.5 * seen.clicks[rows] * view.bid_in_force_micros[rows]
        ]
        if rows.size:
            cpc_micros = np.exp(curves.log_cpc_at(self.pace.log_bid)[rows])
            dearer = np.minimum(
                seen.billed_micros[rows] / seen.clicks[rows] / cpc_micros - 1, 1.0
            )
            sensitivity = np.clip(1 - curves.log_cpc_at.slope[rows], 0.0, 1.0)
            self.feedback.learn_prices(rows, seen.clicks[rows], dearer, sensitivity)

    def _track_unseen(self, view: View, predicted_micros: Reals) -> None:
        pace = self.pace
        if view.feed in (FeedStatus.THINNED, FeedStatus.STALLED):
            self.blind_hours += view.hours
            unseen = pace.unseen_micros + predicted_micros * self.evidence.bias
        elif pace.unseen_micros.any():
            self.blind_hours = 0.0
            unseen = np.floor(
                pace.unseen_micros * 0.5 ** (view.hours / _UNSEEN_HALF_LIFE_HOURS)
            )
        else:
            self.blind_hours = 0.0
            return
        pace.unseen_micros = (
            np.maximum(unseen - view.backlog_micros - view.seen.billed_micros, 0.0)
            * ~view.new_period
        )

    def _needed_micros(self, view: View) -> tuple[Reals, Bools]:
        """Spend per 30 days that finishes the budget, or the day's cap if that is less; and which it is."""
        # The longer the stall, the less the guess at hidden spend is worth, and too low a guess costs money.
        unseen = self.pace.unseen_micros * min(1 + self.blind_hours / 24, 2.0)
        per_click = view.terms.billing != Billing.CPM
        share = np.where(
            per_click, self.evidence.paid_share, self.evidence.impression_share
        )
        charge_micros = (
            share * np.exp(self.pace.log_bid) * (self.pace.first_bid_micros > 0)
        )
        # Running dry loses the cheapest clicks too, so the plan ends a moment after the period does.
        spare = np.minimum(
            _SPARE_TICKS * view.traffic_past, _MAX_SPARE_SHARE * view.traffic_done
        )
        left_micros = (view.budget_micros - view.spent_micros).astype(np.float32)
        needed = _with_margin(left_micros - unseen, charge_micros) / (
            view.traffic_left + spare
        )
        capped = np.zeros(len(needed), np.bool_)
        rows = np.flatnonzero(view.terms.daily_cap_micros < UNLIMITED_MICROS)
        room = (
            view.terms.daily_cap_micros[rows]
            - view.spent_today_micros[rows]
            - unseen[rows]
        )
        today = (
            _with_margin(room, charge_micros[rows])
            / np.minimum(view.traffic_left_today, view.traffic_left)[rows]
        )
        capped[rows] = today < needed[rows]
        needed[rows] = np.minimum(today, needed[rows])
        return needed, capped

    def _start(self, view: View, log_needed: Reals) -> None:
        """Give a first bid to campaigns that serve for the first time."""
        pace = self.pace
        rows = np.flatnonzero(view.serving & (pace.first_bid_micros == 0))
        if not rows.size:
            return
        curves, terms = view.curves, view.terms
        from_curve = np.minimum(
            curves.bid_for(np.exp(log_needed)), curves.knots.full_bid_micros
        )
        first = np.where(curves.present, from_curve, view.initial_bid_micros)[rows]
        target = terms.target_cpc_micros[rows]
        first = np.where(
            target > 0,
            np.minimum(first, target / self.evidence.paid_share[rows]),
            first,
        )
        first = np.clip(
            first, np.maximum(terms.min_bid_micros[rows], 1), terms.max_bid_micros[rows]
        )
        pace.first_bid_micros[rows], pace.first_needed_micros[rows] = (
            first,
            pace.needed_micros[rows],
        )
        pace.log_bid[rows] = pace.usual_log_bid[rows] = np.log(first)
        pace.log_curve_spend = curves.log_spend_at(pace.log_bid)
        self.feedback.integral[rows] = (log_needed - pace.log_curve_spend)[
            rows
        ] * ~curves.present[rows]

    def _bound(
        self, view: View, wanted: Reals, limits: dict[Reason, Bools]
    ) -> Proposal:
        pace, evidence = self.pace, self.evidence
        unchanged = (
            np.abs(pace.needed_micros - pace.first_needed_micros)
            < 0.2 * pace.needed_micros
        )
        unproven = (self.feedback.evidence < _FIRST_EVIDENCE) & unchanged
        unproven &= (wanted < _PROVEN_RATIO * pace.first_bid_micros) | (
            self.feedback.evidence == 0
        )
        wanted[unproven] = pace.first_bid_micros[unproven]
        limits[Reason.FIRST_BID] = unproven
        self._mind_last_click(view, wanted)

        ending = (
            view.traffic_left * (1 - _ENDING_SHARE) < _ENDING_SHARE * view.traffic_done
        )
        ceiling = np.where(
            evidence.paid_micros > 0,
            np.maximum(
                _CEILING_WITH_WINS * pace.first_bid_micros,
                _CEILING_OVER_PAID * evidence.paid_micros,
            ),
            _CEILING_WITHOUT_WINS * pace.first_bid_micros,
        )
        full_bid_micros = view.curves.knots.full_bid_micros
        full = wanted > full_bid_micros * 1.001
        # Where the curve goes flat, more buys nothing, unless prices have risen since it was made.
        winning = np.flatnonzero(full & (evidence.paid_micros > 0))
        flat = np.maximum(
            2 * full_bid_micros[winning], 3 * evidence.paid_micros[winning]
        )
        ceiling[winning] = np.minimum(ceiling[winning], flat)
        for reason, applies, bound in (
            (
                Reason.CANNOT_ABSORB,
                view.terms.max_bid_micros == UNLIMITED_MICROS,
                ceiling,
            ),
            (
                Reason.PERIOD_ENDING,
                ending & ~full,
                _ENDING_RATIO * self.usual_bid_micros,
            ),
            (
                Reason.TARGET_CPC,
                view.terms.target_cpc_micros > 0,
                self._target_bids(view),
            ),
        ):
            limits[reason] = over = applies & (wanted > bound)
            wanted[over] = bound[over]
        limits[Reason.CANNOT_ABSORB] |= full
        return Proposal(np.maximum(wanted, pace.first_bid_micros / 1000), limits)

    def _mind_last_click(self, view: View, wanted: Reals) -> None:
        """Limit the bids at which one click could finish the budget.

        Until the last day, they stay under what is left, so that the campaign stays on the air. After
        that, they may not chase a click of which most could not be billed.
        """
        left_micros = view.budget_micros - view.spent_micros - 1
        rows = np.flatnonzero(wanted > left_micros)
        rows = rows[view.terms.billing[rows] != Billing.CPM]
        left, usual = (
            np.maximum(left_micros[rows], 0),
            np.exp(self.pace.usual_log_bid[rows]),
        )
        saving = np.maximum(left, _LOWEST_SAVING_RATIO * usual)
        finishing = USUAL_PAID_SHARE * usual + _LAST_CLICK_REACH * left
        last_day = view.period_end_us[rows] <= view.now_us + DAY_US
        wanted[rows] = np.minimum(wanted[rows], np.where(last_day, finishing, saving))

    def _target_bids(self, view: View) -> Reals:
        """The bid at which the rest of the period brings its average cost per click to the target."""
        pace, bids = self.pace, np.zeros(len(self.pace))
        rows = np.flatnonzero(view.terms.target_cpc_micros > 0)
        if rows.size:
            target, share = (
                view.terms.target_cpc_micros[rows],
                self.evidence.paid_share[rows],
            )
            rate_micros = np.exp(
                np.minimum(pace.log_curve_spend + self.log_gain(), MAX_LOG_MICROS)
            )[rows]
            clicks_left = (
                rate_micros
                * view.traffic_left[rows]
                / (share * np.exp(pace.log_bid[rows]))
            )
            slack_micros = (
                target * pace.period_clicks[rows] - view.spent_micros[rows]
            ) * (pace.period_clicks[rows] > 0)
            bids[rows] = (
                np.clip(
                    target + slack_micros / (clicks_left + 10),
                    target / 2,
                    1.25 * target,
                )
                / share
            )
        return bids

    def swap_curves(self, rows: Ints, curves: Curves, had_curve: Bools) -> Bools:
        """Take up the fresh curves of `rows` without a jump. Returns which of them look corrupt."""
        pace, feedback = self.pace, self.feedback
        started = pace.first_bid_micros[rows] > 0
        log_curve_spend = curves.log_spend_at(pace.log_bid)
        seamless = feedback.integral + pace.log_curve_spend - log_curve_spend
        asked = curves.log_bid_for(pace.log_curve_spend + self.log_gain())
        suspect: Bools = started & (
            np.abs(asked - pace.log_bid)[rows] > np.log(_SUSPECT_BID_RATIO)
        )
        suspect &= had_curve | self.settled[rows]
        # Far from the usual bid, and where spend hardly depends on the bid, honest curves differ too.
        usual = np.abs(pace.log_bid - pace.usual_log_bid) < np.log(_ENDING_RATIO)
        suspect &= (usual & (np.abs(seamless) > np.log(_SUSPECT_SPEND_RATIO)))[rows]
        # A fresh curve already holds most of what the correction learned, so it counts only for the rest.
        prior = curves.knots.uncertainty[rows] ** 2
        unsettled = ~self.settled[rows]
        believed = ~suspect | (unsettled & (asked < pace.log_bid)[rows])
        trust = (
            np.minimum(feedback.variance[rows] / (prior + 1e-12), 1.0) ** 2 * believed
        )
        feedback.integral[rows] = started * (1 - trust) * seamless[rows]
        feedback.adopt_curve(
            rows,
            prior,
            _price_effect(curves)[rows] * started + _USUAL_PRICE_EFFECT * ~started,
        )
        feedback.doubt(rows[suspect & unsettled])  # either curve may be the wrong one
        pace.log_curve_spend, pace.stretch[rows] = log_curve_spend, 1.0
        # Until there is evidence, a campaign simply starts again from its better curve.
        unproven = (feedback.evidence[rows] < _FIRST_EVIDENCE) | (
            ~had_curve & ~self.settled[rows]
        )
        self.restart(rows[unproven & ~suspect])
        return suspect

    def restart(self, rows: Ints | Bools) -> None:
        """Give these campaigns a first bid again."""
        self.pace.first_bid_micros[rows] = 0.0


def _price_effect(curves: Curves) -> Reals:
    """The change in log spend, at the bids last looked up, for a unit rise in log prices."""
    return np.maximum(1 - curves.log_spend_at.slope, -2.0)


def _with_margin(remaining_micros: Reals, charge_micros: Reals) -> Reals:
    """Aim a little high, and higher when few charges remain: budget left at the end is lost."""
    remaining = np.maximum(remaining_micros, 1.0)
    return remaining * (1 + _MARGIN) + _MARGIN_PER_CLICK_NOISE * np.sqrt(
        remaining * charge_micros
    )


def _is_surely_more(reading: Reading, predicted_micros: Reals) -> Bools:
    """Part of a reading is still proof when it already exceeds the whole prediction."""
    surplus = reading.spend_micros - predicted_micros
    return surplus > 3 * np.sqrt(
        reading.unit_micros * (predicted_micros + reading.unit_micros)
    )
