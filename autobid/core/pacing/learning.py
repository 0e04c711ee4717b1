"""Feedback: deciding which of a tick's readings can be believed, and learning from those."""

import numpy as np

from autobid.core.base.arrays import Bools, Reals
from autobid.core.market.feed_health import FeedStatus
from autobid.core.pacing.evidence import Reading
from autobid.core.pacing.first_bid import FirstBids
from autobid.core.pacing.hidden_spend import HiddenSpend
from autobid.core.pacing.pooling import MarketPool
from autobid.core.pacing.spend_model import SpendModel
from autobid.core.strategy import View

_SURE_SIGMAS = 3
# A row that costs this much more than the bid sums several clicks, and shows no price.
_DEAREST_CLICK_OVER_BID = 1.5
_MOST_DEARER = 1.0  # a click at over twice the curve's price says no more than that


def learn(
    view: View,
    model: SpendModel,
    first: FirstBids,
    hidden: HiddenSpend,
    needed_micros: Reals,
) -> None:
    """Correct the model by the spend since the last tick, which aimed at `needed_micros`."""
    served = (view.bid_in_force_micros > 0) & first.given
    fresh_micros = model.present_rate_micros() * view.traffic_past * served
    predicted_micros = hidden.amounts.awaited_micros + fresh_micros
    flowing = view.feed == FeedStatus.FLOWING and not view.inputs_suspect
    evidence = model.evidence
    reading = evidence.read(view, predicted_micros, model.settled, served & flowing)
    hidden.track(view, predicted_micros, evidence.bias)

    whole = flowing & ~view.cut_short & ~reading.postponed
    telling = whole | _is_surely_more(reading, predicted_micros)
    valid = served & telling & ~evidence.spike & (not view.inputs_suspect)
    first.search_for_wins(view, model, reading, needed_micros)
    pool = MarketPool(view.market, view.hours)
    model.filter.learn(
        reading.spend_micros, predicted_micros, reading.unit_micros, valid, pool
    )
    _learn_prices(view, model, valid)
    model.learn_elasticity(view.curves)

    waits = view.feed.is_quiet | (reading.postponed & flowing)
    hidden.amounts.awaited_micros = predicted_micros * (waits & ~valid)


def _is_surely_more(reading: Reading, predicted_micros: Reals) -> Bools:
    """Part of a reading is still proof when it already exceeds the whole prediction."""
    surplus_micros = reading.spend_micros - predicted_micros
    variance = reading.unit_micros * (predicted_micros + reading.unit_micros)
    return surplus_micros > _SURE_SIGMAS * np.sqrt(variance)


def _learn_prices(view: View, model: SpendModel, valid: Bools) -> None:
    """Compare what clicks cost with what the curve says. Impressions need no such help."""
    seen = view.seen
    by_clicks = ~model.evidence.from_impressions & ~view.per_impression
    has_prices = (seen.clicks > 0) & (seen.billed_micros > 0)
    rows = np.flatnonzero(valid & view.curves.present & by_clicks & has_prices)
    most_clicks = _DEAREST_CLICK_OVER_BID * seen.clicks[rows]
    most_micros = most_clicks * view.bid_in_force_micros[rows]
    rows = rows[seen.billed_micros[rows] <= most_micros]
    if not rows.size:
        return
    lookup = view.curves.log_cpc_at
    curve_cpc_micros = np.exp(lookup(model.point.log_bid)[rows])
    cpc_micros = seen.billed_micros[rows] / seen.clicks[rows]
    dearer = np.minimum(cpc_micros / curve_cpc_micros - 1, _MOST_DEARER)
    sensitivity = np.clip(1 - lookup.slope[rows], 0.0, 1.0)
    model.filter.learn_prices(rows, seen.clicks[rows], dearer, sensitivity)
