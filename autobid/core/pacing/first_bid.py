"""A campaign's first bid, and the search for a bid that wins anything at all."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Ints, Reals
from autobid.core.base.columns import Columns, column, estimate
from autobid.core.events.totals import USUAL_PAID_SHARE
from autobid.core.pacing.evidence import Reading
from autobid.core.pacing.spend_model import SpendModel
from autobid.core.strategy import View

FIRST_EVIDENCE = 3.0
"""In charges. With less, moving the bid would only follow chance."""

_REFUTING_CHARGES = 4.0  # missing this many is a chance of 2%
_UNSEEN_IMPRESSION_SHARE = 0.1  # of the bid: on the dear side, to be slow to refute
_REPORTING_SHARE = 0.9  # of the campaigns that win, for "the fleet reports impressions"
_PROVEN_RATIO = 4.0  # a first bid this far too low gathers evidence too slowly
_SAME_NEED_SHARE = 0.2  # a larger change in the needed rate is reason enough to move


@dataclass
class FirstBids(Columns):
    bid_micros: Reals = column(0.0, stored="bid_micros")
    """0 until the campaign first serves."""
    needed_micros: Reals = estimate(0.0, stored="needed_micros")
    """The spend per 30 days that it was meant for."""
    missed_charges: Reals = estimate(0.0, stored="missed_charges")
    """How many the plan has called for, while nothing was ever won."""

    @property
    def given(self) -> Bools:
        return self.bid_micros > 0

    def restart(self, rows: Ints | Bools) -> None:
        """These campaigns get a first bid again."""
        self.bid_micros[rows] = 0.0

    def give(self, view: View, model: SpendModel, needed_micros: Reals) -> None:
        """Start the campaigns that serve for the first time."""
        rows = np.flatnonzero(view.serving & ~self.given)
        if not rows.size:
            return
        log_needed = np.log(needed_micros)
        bid_micros = _first_bids(view, model, rows, log_needed)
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

    def search_for_wins(
        self, view: View, model: SpendModel, reading: Reading, needed_micros: Reals
    ) -> None:
        """A campaign that has never won knows no prices, so silence must move it quickly."""
        evidence = model.evidence
        signs = evidence.impressions_counted + evidence.paid_counted
        won = signs + view.seen.billed_micros > 0
        self.missed_charges *= ~won
        rows = np.flatnonzero(~won & self.given)
        if not rows.size:
            return
        # Where the others report impressions, having none says far more than having no click.
        reporting = np.count_nonzero(evidence.from_impressions)
        fleet_reports = reporting > _REPORTING_SHARE * np.count_nonzero(won) + 1
        by_impression = fleet_reports | view.per_impression[rows]
        share = np.where(by_impression, _UNSEEN_IMPRESSION_SHARE, USUAL_PAID_SHARE)
        reading.unit_micros[rows] = share * np.exp(model.point.log_bid[rows])

        watched = (view.bid_in_force_micros[rows] > 0) & view.feed.allows_raises
        planned_micros = needed_micros[rows] * view.traffic_past[rows] * watched
        self.missed_charges[rows] += planned_micros / reading.unit_micros[rows]
        refuted = rows[self.missed_charges[rows] >= _REFUTING_CHARGES]
        model.filter.doubt(refuted)
        counted = model.filter.evidence[refuted]
        model.filter.evidence[refuted] = np.maximum(counted, FIRST_EVIDENCE)


def _first_bids(view: View, model: SpendModel, rows: Ints, log_needed: Reals) -> Reals:
    curves = view.curves
    terms = view.terms.take(rows)
    from_curve = curves.bid_for(np.exp(log_needed))
    from_curve = np.minimum(from_curve, curves.knots.full_bid_micros)
    bid_micros = np.where(curves.present, from_curve, view.initial_bid_micros)[rows]
    at_target = terms.target_cpc_micros / model.evidence.paid_share[rows]
    has_target = terms.target_cpc_micros > 0
    bid_micros = np.where(has_target, np.minimum(bid_micros, at_target), bid_micros)
    lowest_micros = np.maximum(terms.min_bid_micros, 1)
    return np.clip(bid_micros, lowest_micros, terms.max_bid_micros)
