"""The start of a tick: roll the periods over, and book the events that are due."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.instants import LONG_AGO_US
from autobid.core.budgets.charges import Charges, charges_of
from autobid.core.budgets.entries import Entries
from autobid.core.events.batch import Events, EventType
from autobid.core.events.inbox import EVIDENCE_AGE_US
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
    """The events that count at this tick, of known campaigns only."""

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


def book_due(state: State, moment: Moment) -> Due:
    now_us = moment.now_us
    rolled = _roll_over(state, now_us)
    arrived = state.inbox.take_due(now_us, state.roster.index, state.policy)
    state.opening.note_tick(now_us, arrived.time_us)
    events, rows = _of_known_campaigns(state, arrived)

    at = np.flatnonzero(events.is_charge)
    charge_rows = rows[at]
    charges = charges_of(events, at, state.roster.terms.budget[charge_rows])
    entries = state.budgets.book(charges, state.budget_rows[charge_rows], now_us)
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
    )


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
    state.inbox.hold(events.take(~known & events.is_charge))
    return events.take(known), rows[known]
