"""The tables that the bidder is given."""

import numpy as np
import polars as pl

from autobid import tables
from autobid.core.base.instants import from_us
from autobid_sim.rough.case import DAY_HOURS, START_US
from autobid_sim.rough.truth import TrueMarket

_CURVE_BIDS = np.geomspace(0.05, 10, 30)  # from winning nothing to winning everything
_JUST_UNDER = 0.995  # of the reserve, where a curve has its last zero
_WEEKDAYS = range(1, 8)


def campaigns_table(truth: TrueMarket) -> pl.DataFrame:
    case = truth.case
    terms = {
        "budget": float(case.budget),
        "period": "calendar_month" if case.period == "month" else case.period,
        "start": from_us(START_US),
        "end": from_us(case.end_us) if case.period == "flight" else None,
        "billing": case.billing,
        "initial_bid": truth.times_best(case.initial_bid),
        "min_bid": truth.times_best(case.min_bid),
        "max_bid": truth.times_best(case.max_bid),
    }
    given = {name: pl.lit(term) for name, term in terms.items() if term is not None}
    return tables.read_campaigns(_ids(truth).with_columns(**given))


def curves_table(truth: TrueMarket) -> pl.DataFrame | None:
    case = truth.case
    if case.curve is None:
        return None
    bids = _CURVE_BIDS
    if case.reserve:
        bids = np.union1d(bids, [_JUST_UNDER * case.reserve, case.reserve])
    claimed = case.curve * case.offered
    spend = claimed * truth.paid(bids)
    clicks = claimed * truth.win_rate(bids)
    points = pl.DataFrame({"bid": bids, "spend": spend, "clicks": clicks})
    return tables.read_curves(_ids(truth).join(points, how="cross"))


def traffic_table(truth: TrueMarket) -> pl.DataFrame | None:
    case = truth.case
    if not case.traffic_table:
        return None
    rows = [
        {"weekday": weekday, "hour": hour, "share": float(hour >= case.dead_hours)}
        for weekday in _WEEKDAYS
        for hour in range(DAY_HOURS)
    ]
    return tables.read_traffic(rows)


def _ids(truth: TrueMarket) -> pl.DataFrame:
    ids = [f"c{row}" for row in range(truth.case.campaigns)]
    return pl.DataFrame({"campaign_id": ids})
