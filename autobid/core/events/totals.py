"""The events that came since the last tick, summed for each campaign as evidence."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Codes, Ints, Reals
from autobid.core.campaigns.roster import Billing
from autobid.core.events.batch import Events, EventType

USUAL_PAID_SHARE = 0.7
"""Cost per click over bid, until a campaign has shown its own."""

# Fractions are summed as whole numbers of parts. Such sums do not depend on the order of the
# events, so neither does any bid.
_CLICK_PARTS = 2.0**24
_MICRO_PARTS = 2.0**6


@dataclass(frozen=True)
class EventTotals:
    billed_micros: Reals
    """Without refunds, which say nothing about the market."""
    clicks: Reals
    """Conversions under CPA billing."""
    impressions: Reals
    expected_clicks: Reals
    expected_micros: Reals


def sum_events(
    events: Events, rows: Ints, usable: Bools, billing: Codes, bid_micros: Reals
) -> EventTotals:
    """Sum the usable events, the i-th of which belongs to `rows[i]`."""
    size = len(billing)
    is_impression = events.type == EventType.IMPRESSION
    shown = events.count * (usable & is_impression).astype(np.float64)
    expected_clicks = np.fmax(shown * events.pctr, 0.0)
    price_micros = events.price_micros.astype(np.float64)
    unpriced = np.flatnonzero((price_micros == 0) & (expected_clicks > 0))
    price_micros[unpriced] = USUAL_PAID_SHARE * bid_micros[rows[unpriced]]
    click_parts = np.ceil(expected_clicks * _CLICK_PARTS)
    micro_parts = np.rint(expected_clicks * price_micros * _MICRO_PARTS)

    # Most events are free impressions, so the rest are picked out first.
    rest = np.flatnonzero(usable & (~is_impression | events.is_charge))
    kind = events.type[rest]
    owner = rows[rest]
    per_conversion = billing[owner] == Billing.CPA
    outcome = np.where(per_conversion, EventType.CONVERSION, EventType.CLICK)
    billed_micros = events.cost_micros[rest] * (kind != EventType.REFUND)
    return EventTotals(
        billed_micros=sum_by_row(owner, billed_micros, size),
        clicks=sum_by_row(owner, events.count[rest] * (kind == outcome), size),
        impressions=sum_by_row(rows, shown, size),
        expected_clicks=sum_by_row(rows, click_parts, size) / _CLICK_PARTS,
        expected_micros=sum_by_row(rows, micro_parts, size) / _MICRO_PARTS,
    )


def reported_bids(events: Events, rows: Ints, usable: Bools, size: int) -> Reals | None:
    """The mean bid that each campaign's events report, or 0. None if no event has one."""
    has_bid = (events.bid_micros > 0) & (events.type != EventType.REFUND)
    reporting = np.flatnonzero(has_bid & usable)
    if not reporting.size:
        return None
    count = events.count[reporting].astype(np.float64)
    owner = rows[reporting]
    total = np.bincount(owner, count * events.bid_micros[reporting], size)
    return total / np.maximum(np.bincount(owner, count, size), 1)


def sum_by_row(rows: Ints, values: Reals | Ints, size: int) -> Reals:
    return np.bincount(rows, values, size).astype(np.float32)
