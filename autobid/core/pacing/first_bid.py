"""A campaign's first bid."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Ints, Reals
from autobid.core.base.columns import Columns, column, estimate
from autobid.core.campaigns.roster import Terms
from autobid.core.market.curves import Curves
from autobid.core.pacing.spend_model import SpendModel
from autobid.core.strategy import View

FIRST_EVIDENCE = 3.0
"""In charges. With less, moving the bid would only follow chance."""

_PROVEN_RATIO = 4.0  # a first bid this far too low gathers evidence too slowly
_SAME_NEED_SHARE = 0.2  # a larger change in the needed rate is reason enough to move


@dataclass
class FirstBids(Columns):
    bid_micros: Reals = column(0.0, stored="bid_micros")
    """0 until the campaign first serves."""
    needed_micros: Reals = estimate(0.0, stored="needed_micros")
    """The spend per 30 days that it was meant for."""
    initial_micros: Ints = column(0, stored="initial_micros")
    """The campaign's `initial_bid`, to notice an edit."""

    @property
    def given(self) -> Bools:
        return self.bid_micros > 0

    def restart(self, rows: Ints | Bools) -> None:
        """These campaigns get a first bid again."""
        self.bid_micros[rows] = 0.0

    def note_initial_bids(self, initial_micros: Ints) -> Bools:
        """Returns the started campaigns whose `initial_bid` has been edited."""
        edited: Bools = (initial_micros != self.initial_micros) & self.given
        self.initial_micros = initial_micros.copy()
        return edited

    def give(self, view: View, model: SpendModel, needed_micros: Reals) -> None:
        """Start the campaigns that serve for the first time."""
        rows = np.flatnonzero(view.serving & ~self.given)
        if not rows.size:
            return
        log_needed = np.log(needed_micros)
        terms = view.terms.take(rows)
        initial_micros = view.initial_bid_micros[rows]
        bid_micros = from_curves(view.curves, rows, np.exp(log_needed), initial_micros)
        bid_micros = within_terms(bid_micros, terms, model.evidence.paid_share[rows])
        self.bid_micros[rows] = bid_micros
        self.needed_micros[rows] = needed_micros[rows]
        point = model.point
        point.log_bid[rows] = point.usual_log_bid[rows] = np.log(bid_micros)
        point.log_curve_spend = view.curves.log_spend_at(point.log_bid)
        # Without a curve, the first bid is taken to be right until evidence says otherwise.
        correction = (log_needed - point.log_curve_spend)[rows]
        model.filter.integral[rows] = correction * ~view.curves.present[rows]

    def unproven(
        self, model: SpendModel, wanted_micros: Reals, needed_micros: Reals
    ) -> Bools:
        """The campaigns that have no reason yet to leave their first bid."""
        evidence = model.filter.evidence
        need_change = np.abs(needed_micros - self.needed_micros)
        same_need = need_change < _SAME_NEED_SHARE * needed_micros
        plausible = (wanted_micros < _PROVEN_RATIO * self.bid_micros) | (evidence == 0)
        unproven: Bools = (evidence < FIRST_EVIDENCE) & same_need & plausible
        return unproven


def from_curves(
    curves: Curves, rows: Ints, needed_micros: Reals, initial_micros: Ints
) -> Reals:
    """The first bids of `rows`, given every campaign's need. With no curve, it is the initial."""
    from_curve = curves.bid_for(needed_micros, rows)
    knots = curves.knots.take(rows)
    from_curve = np.minimum(from_curve, 2 * knots.top_bid_micros)
    from_curve = np.minimum(from_curve, knots.full_bid_micros)
    return np.where(curves.present[rows], from_curve, initial_micros)


def within_terms(bid_micros: Reals, terms: Terms, paid_share: Reals) -> Reals:
    at_target = terms.target_cpc_micros / paid_share
    has_target = terms.target_cpc_micros > 0
    bid_micros = np.where(has_target, np.minimum(bid_micros, at_target), bid_micros)
    lowest_micros = np.maximum(terms.min_bid_micros, 1)
    return np.clip(bid_micros, lowest_micros, terms.max_bid_micros)
