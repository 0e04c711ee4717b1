"""The start of a tick: roll the periods over, and book the events that are due."""

from dataclasses import dataclass, replace

import numpy as np

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.instants import LONG_AGO_US, NEVER_US
from autobid.core.budgets.charges import Charges, charges_of
from autobid.core.budgets.entries import Entries
from autobid.core.events.batch import Events, EventType, Pricing
from autobid.core.events.inbox import EVIDENCE_AGE_US
from autobid.core.events.pricing import (
    in_foreign_currency,
    with_estimates,
    without_moot_estimates,
)
from autobid.core.state import State


@dataclass(frozen=True)
class Moment:
    """When a tick is, and what its caller knows of the feed."""

    now_us: int
    last_us: int
    complete_through_us: int | None
    blind: bool


@dataclass(frozen=True)
class Due:
    """The events that count at this tick, of known campaigns only.

    They are evidence. An estimated cost is among them once, and its priced copy is not.
    """

    events: Events
    rows: Ints
    """Each event's campaign."""
    recent: Bools
    """The events that are young enough to learn from."""
    charges: Charges
    charge_rows: Ints
    newest_us: int | None
    """Among all recent events, whichever their campaign."""
    heartbeat: bool
    rolled: Ints
    """The budgets that have a new period."""
    new_period: Bools
    """Their campaigns."""
    entries: Entries
    foreign: Events
    """Turned away, now that their campaigns' currencies are known."""


def book_due(state: State, moment: Moment) -> Due:
    now_us = moment.now_us
    rolled = _roll_over(state, now_us)
    arrived = state.inbox.take_due(now_us, state.roster.index, state.policy)
    state.opening.note_tick(now_us, arrived.time_us)
    foreign = arrived.take(in_foreign_currency(arrived, state.roster))
    state.inbox.turn_away(foreign)
    events, rows = _of_known_campaigns(state, ready_to_count(state, arrived))

    at = np.flatnonzero(events.is_for_ledger)
    entries = state.budgets.book(events.take(at), state.budget_rows[rows[at]], now_us)
    is_evidence = events.pricing != np.uint8(Pricing.REPLACING)
    if not is_evidence.all():
        events = events.take(is_evidence)
        rows = rows[is_evidence]

    at = np.flatnonzero(events.is_charge)
    charge_rows = rows[at]
    charges = charges_of(events, at, state.roster.terms.budget[charge_rows])
    state.overruns.note_charges(charges, charge_rows, now_us)

    recent_from_us = moment.last_us - EVIDENCE_AGE_US
    newest_us = int(arrived.time_us.max(initial=LONG_AGO_US))
    heartbeats_us = arrived.time_us[arrived.type == EventType.HEARTBEAT]
    return Due(
        events=events,
        rows=rows,
        recent=events.time_us > recent_from_us,
        charges=charges,
        charge_rows=charge_rows,
        newest_us=newest_us if newest_us > recent_from_us else None,
        heartbeat=bool((heartbeats_us > recent_from_us).any()),
        rolled=rolled,
        new_period=state.campaigns_of(rolled),
        entries=entries,
        foreign=foreign,
    )


def ready_to_count(state: State, events: Events) -> Events:
    """Those in the right currency, with missing costs estimated and refunds dated."""
    foreign = in_foreign_currency(events, state.roster)
    if foreign.size:
        events = events.take(np.delete(np.arange(len(events)), foreign))
    events = _with_charge_times(state, without_moot_estimates(events))
    at = np.flatnonzero(events.is_estimated)
    if not at.size:
        return events
    rows = state.roster.index.rows(events.campaign[at])
    at = at[rows >= 0]
    bid_micros = _usual_bids(state, rows[rows >= 0])
    return with_estimates(events, at, bid_micros, state.roster)


def _with_charge_times(state: State, events: Events) -> Events:
    is_refund = events.type == np.uint8(EventType.REFUND)
    if not is_refund.any():
        return events
    at = np.flatnonzero(is_refund & (events.charged_at_us == NEVER_US))
    memory = state.inbox.charges_seen
    charged_at_us = events.charged_at_us.copy()
    charged_at_us[at] = memory.charged_at_us(events.key[at], events.campaign[at])
    return replace(events, charged_at_us=charged_at_us)


def _usual_bids(state: State, rows: Ints) -> Ints:
    """Each campaign's latest bid above zero, which in shadow is the other system's."""
    others_micros = state.liveness.others_micros[rows] * ~state.liveness.live[rows]
    bid_micros = np.where(
        others_micros > 0, others_micros, state.bids.last_micros[rows]
    )
    initial_micros = state.roster.terms.initial_bid_micros[rows]
    return np.where(bid_micros > 0, bid_micros, initial_micros)


def _roll_over(state: State, now_us: int) -> Ints:
    unknown = state.budget_rows[state.opening_missing()]
    rolled = state.budgets.advance(state.tick_us, now_us, state.policy)
    state.budgets.ledger.forfeit_carry_over(np.intersect1d(rolled, unknown))
    return rolled


def _of_known_campaigns(state: State, events: Events) -> tuple[Events, Ints]:
    """Those events and their rows. The others' charges wait for their campaigns."""
    rows = state.roster.index.rows(events.campaign)
    known = rows >= 0
    if known.all():
        return events, rows
    state.inbox.hold(events.take(~known & events.is_for_ledger))
    return events.take(known), rows[known]
