"""The terms behind each bid, as tables."""

import numpy as np
import polars as pl

from autobid.core.base.arrays import Ints, Reals
from autobid.core.base.money import MICROS
from autobid.core.base.reasons import guard_texts, reason_texts
from autobid.core.campaigns.roster import Billing
from autobid.core.state import State

_BILLING = pl.Series([billing.name.lower() for billing in Billing])


def describe(
    state: State, rows: Ints | slice, unbooked_micros: Ints | int
) -> pl.DataFrame:
    accounts, bids, feedback = state.accounts, state.bids, state.controller.feedback
    current, budget_micros = accounts.periods.current, accounts.budget_micros(rows)
    curve_bid_micros = state.curves.bid_for(state.controller.pace.needed_micros, rows)
    terms = pl.DataFrame(
        {
            "billing": _BILLING.gather(
                accounts.roster.terms.billing[rows].astype(np.uint32)
            ),
            "bid_micros": bids.bid_micros[rows].copy(),
            "reason": reason_texts(bids.reason[rows]),
            "live": bids.live[rows].copy(),
            "bid_in_force_micros": np.where(
                bids.live[rows], bids.bid_micros[rows], bids.others_micros[rows]
            ),
            "spent_micros": accounts.spent_micros(rows) + unbooked_micros,
            "budget_micros": budget_micros.copy(),
            "planned_micros": _whole(budget_micros * bids.planned_share[rows]),
            "period_start_us": current.start_us[rows].copy(),
            "period_end_us": current.end_us[rows].copy(),
            "curve_bid_micros": pl.Series(_whole(curve_bid_micros)).set(
                pl.Series(~state.curves.present[rows]), None
            ),
            "wanted_bid_micros": _whole(bids.wanted_micros[rows]),
            "p": feedback.proportional[rows].copy(),
            "i": feedback.integral[rows].copy(),
            "d": np.zeros(len(budget_micros)),
            "guards": guard_texts(bids.guards[rows]),
        }
    )
    return accounts.roster.labels.select("campaign_id", "market", "currency")[
        rows
    ].hstack(terms)


def curve_points(state: State, rows: Ints) -> pl.DataFrame:
    """Each campaign's curve as given and as corrected, in its currency per 30 days."""
    knots = state.curves.knots
    place = np.arange(knots.log_bid.shape[1])
    at, knot = np.nonzero((place > 0) & (place < knots.size[rows, None] - 1))
    rows = rows[at]
    log_spend = knots.log_spend[rows, knot].astype(np.float64)
    return pl.DataFrame(
        {
            "campaign_id": state.accounts.roster.labels["campaign_id"].gather(rows),
            "bid": np.exp(knots.log_bid[rows, knot].astype(np.float64)) / MICROS,
            "spend": np.exp(log_spend) / MICROS,
            "corrected_spend": np.exp(log_spend + state.controller.log_gain()[rows])
            / MICROS,
        }
    )


def _whole(micros: Reals) -> Ints:
    return np.rint(micros).astype(np.int64)
