"""Autobid's own strategy: feed forward from the spend curve, feedback on that curve's error."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.alerts import AlertKind
from autobid.core.base.arrays import Bools, Ints, Reals
from autobid.core.base.columns import Columns, column, estimate
from autobid.core.base.money import UNLIMITED_MICROS
from autobid.core.base.reasons import Reason
from autobid.core.base.resharding import per_campaign
from autobid.core.base.stored import stored
from autobid.core.goals.cost_per_click import CostPerClickGoal
from autobid.core.market.curves import Curves, micros_of
from autobid.core.pacing import bounds, period_end
from autobid.core.pacing.curve_swaps import swap_curves
from autobid.core.pacing.first_bid import FirstBids
from autobid.core.pacing.hidden_spend import HiddenSpend
from autobid.core.pacing.learning import learn
from autobid.core.pacing.needed_rate import needed_rate
from autobid.core.pacing.spend_model import SpendModel
from autobid.core.strategy import Beliefs, GuardAdvice, Proposal, View


@dataclass
class Latest(Columns):
    needed_micros: Reals = estimate(0.0, stored="needed_micros")
    """The spend per 30 days that would finish the budget."""
    suspect_curve: Bools = column(False, stored="suspect_curve")


@dataclass
class PidStrategy:
    model: SpendModel = stored("model", factory=SpendModel)
    first: FirstBids = stored("first", factory=FirstBids, reshard=per_campaign)
    hidden: HiddenSpend = stored("hidden", factory=HiddenSpend)
    cost_per_click: CostPerClickGoal = stored(
        "cost_per_click", factory=CostPerClickGoal, reshard=per_campaign
    )
    latest: Latest = stored("latest", factory=Latest, reshard=per_campaign)

    def decide(self, view: View) -> Proposal:
        model = self.model
        self.first.restart(view.new_initial_bid & ~view.curves.present & ~model.settled)
        model.follow_bid(view)
        learn(view, model, self.first, self.hidden, self.latest.needed_micros)
        model.filter.look_ahead(view.traffic_left)
        self.cost_per_click.count(view)

        hidden_micros = self.hidden.cautious_micros()
        needed_micros, capped = needed_rate(
            view, model, self.first.given, hidden_micros
        )
        self.latest.needed_micros = needed_micros
        self.first.give(view, model, needed_micros)
        wanted_micros = model.bid_for(view.curves, np.log(needed_micros))

        usual_micros = np.exp(model.point.usual_log_bid)
        limits = {Reason.DAILY_CAP_PACED: capped}
        limits |= self._limit(view, wanted_micros, usual_micros)
        lowest_micros = self.first.bid_micros / bounds.LOWEST_DIVISOR
        spike = model.evidence.spike
        return Proposal(
            np.maximum(wanted_micros, lowest_micros),
            limits,
            GuardAdvice(model.settled, usual_micros, {Reason.CLICK_SPIKE: spike}),
            alerts={
                AlertKind.CLICK_SPIKE: spike,
                AlertKind.SUSPECT_CURVE: self.latest.suspect_curve & view.serving,
            },
        )

    def take_curves(self, rows: Ints, curves: Curves, had_curve: Bools) -> None:
        suspect = swap_curves(self.model, self.first, rows, curves, had_curve)
        self.latest.suspect_curve[rows] = suspect

    def beliefs(self) -> Beliefs:
        return Beliefs(
            needed_micros=self.latest.needed_micros,
            proportional=self.model.filter.proportional,
            integral=self.model.filter.integral,
            bias=self.model.evidence.bias,
        )

    def _limit(
        self, view: View, wanted_micros: Reals, usual_micros: Reals
    ) -> dict[Reason, Bools]:
        """Bring the budget's bids within bounds and goals, in place. Returns what acted."""
        first_micros = self.first.bid_micros
        needed_micros = self.latest.needed_micros
        unproven = self.first.unproven(self.model, wanted_micros, needed_micros)
        wanted_micros[unproven] = first_micros[unproven]
        period_end.mind_last_click(view, wanted_micros, usual_micros)

        past_full = bounds.is_past_full(view.curves, wanted_micros)
        paid_micros = self.model.evidence.paid_micros
        ceiling = bounds.ceiling_micros(
            view.curves, first_micros, paid_micros, past_full
        )
        unlimited = view.terms.max_bid_micros == UNLIMITED_MICROS
        at_ceiling = _lower(wanted_micros, ceiling, unlimited)

        ending = period_end.is_ending(view) & ~past_full
        ending = _lower(wanted_micros, period_end.ENDING_RATIO * usual_micros, ending)
        return {
            Reason.FIRST_BID: unproven,
            Reason.CANNOT_ABSORB: at_ceiling | past_full,
            Reason.PERIOD_ENDING: ending,
            Reason.TARGET_CPC: self._lower_to_target(view, wanted_micros),
        }

    def _lower_to_target(self, view: View, wanted_micros: Reals) -> Bools:
        has_target = view.terms.target_cpc_micros > 0
        if not has_target.any():
            return has_target
        model = self.model
        rate_micros = micros_of(model.point.log_curve_spend + model.log_gain)
        paid_share = model.evidence.paid_share
        cpc_micros = paid_share * np.exp(model.point.log_bid)
        clicks_left = rate_micros * view.traffic_left / cpc_micros
        allowed_micros = self.cost_per_click.allowed_micros(view, clicks_left)
        return _lower(wanted_micros, allowed_micros / paid_share, has_target)


def _lower(bid_micros: Reals, most_micros: Reals, applies: Bools) -> Bools:
    """Lower bids in place where a limit applies. Returns those that were above it."""
    above = applies & (bid_micros > most_micros)
    bid_micros[above] = most_micros[above]
    return above
