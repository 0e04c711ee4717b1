"""The events that came since the last tick, summed per campaign as evidence."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Codes, Ints, Reals
from autobid.core.campaigns.roster import Billing
from autobid.core.events.batch import Events, EventType

USUAL_PAID_SHARE = 0.7
"""Cost per click over bid, until a campaign has shown its own."""

# Sums of whole numbers do not depend on their order, so neither does any bid.
_CLICK_PARTS = 2.0**24
_MICRO_PARTS = 2.0**6


@dataclass(frozen=True)
class Seen:
    billed_micros: Reals
    """Without refunds, which say nothing about the market."""
    clicks: Reals
    """Conversions under CPA billing."""
    impressions: Reals
    expected_clicks: Reals
    expected_micros: Reals


def summarize(
    events: Events, rows: Ints, usable: Bools, billing: Codes, bid_micros: Reals
) -> Seen:
    """Sum the usable events, the i-th of which belongs to `rows[i]`."""
    size = len(billing)
    is_impression = events.type == EventType.IMPRESSION
    shown = events.count * (usable & is_impression).astype(np.float64)
    expected_clicks = np.fmax(shown * events.pctr, 0.0)
    price_micros = events.price_micros.astype(np.float64)
    unpriced = np.flatnonzero((price_micros == 0) & (expected_clicks > 0))
    price_micros[unpriced] = USUAL_PAID_SHARE * bid_micros[rows[unpriced]]

    few = np.flatnonzero(usable & (~is_impression | (events.cost_micros != 0)))
    kind, owner = events.type[few], rows[few]
    outcome = np.where(
        billing[owner] == Billing.CPA, EventType.CONVERSION, EventType.CLICK
    )
    return Seen(
        billed_micros=_sums(
            owner, events.cost_micros[few] * (kind != EventType.REFUND), size
        ),
        clicks=_sums(owner, events.count[few] * (kind == outcome), size),
        impressions=_sums(rows, shown, size),
        expected_clicks=_sums(rows, np.ceil(expected_clicks * _CLICK_PARTS), size)
        / _CLICK_PARTS,
        expected_micros=_sums(
            rows, np.rint(expected_clicks * price_micros * _MICRO_PARTS), size
        )
        / _MICRO_PARTS,
    )


def reported_bids(events: Events, rows: Ints, usable: Bools, size: int) -> Reals | None:
    """The mean bid in force that each campaign's events report, 0 if none does; None if no event does."""
    reporting = np.flatnonzero(
        (events.bid_micros > 0) & usable & (events.type != EventType.REFUND)
    )
    if not reporting.size:
        return None
    count, owner = events.count[reporting].astype(np.float64), rows[reporting]
    total = np.bincount(owner, count * events.bid_micros[reporting], size)
    return total / np.maximum(np.bincount(owner, count, size), 1)


def _sums(rows: Ints, values: Reals | Ints, size: int) -> Reals:
    return np.bincount(rows, values, size).astype(np.float32)
