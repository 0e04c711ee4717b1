"""The first half of a tick: book the events that are due, and see where every campaign stands."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Codes, Ints, Reals
from autobid.core.base.instants import HOUR_US, LONG_AGO_US, MINUTE_US
from autobid.core.base.reasons import Reason
from autobid.core.budgets.ledger import Charges, charges_in
from autobid.core.events.batch import Events, EventType
from autobid.core.events.inbox import EVIDENCE_AGE_US
from autobid.core.events.totals import reported_bids, summarize
from autobid.core.market.feed_health import Arrivals, FeedStatus
from autobid.core.market.plan import Plan, Progress
from autobid.core.state import State
from autobid.core.strategy import View

_STOP_GRACE_US = (
    15 * MINUTE_US
)  # people click on a page for a while after it was served


@dataclass(frozen=True)
class Due:
    """The events that count at this tick, of known campaigns only."""

    events: Events
    rows: Ints
    charges: Charges
    charge_rows: Ints
    newest_us: int | None
    """Among all recent events, whichever their campaign."""
    heartbeat: bool


def book_due(state: State, now_us: int, last_us: int) -> Due:
    accounts, index = state.accounts, state.accounts.roster.index
    events = state.inbox.take_due(now_us, index, state.policy)
    newest_us = int(events.time_us.max()) if len(events) else LONG_AGO_US
    beats = events.type == EventType.HEARTBEAT
    heartbeat = bool((events.time_us[beats] > last_us - EVIDENCE_AGE_US).any())
    if len(events) and not state.has_events:
        state.has_events, state.known_from_us = (
            True,
            min(state.known_from_us, _feed_start_us(events)),
        )
    state.known_from_us = min(state.known_from_us, now_us)
    rows = index.rows(events.campaign)
    if (unknown := rows < 0).any():
        state.inbox.hold(events.take(unknown & (events.cost_micros != 0)))
        events, rows = events.take(~unknown), rows[~unknown]
    charges, charge_rows = charges_in(events), rows[events.cost_micros != 0]
    accounts.ledger.book(charges, charge_rows, accounts.periods.current, now_us)
    overrun = (charges.amount_micros > 0) & (
        charges.time_us > state.bids.stopped_us[charge_rows] + _STOP_GRACE_US
    )
    state.bids.overrun_us[charge_rows[overrun]] = now_us
    return Due(
        events,
        rows,
        charges,
        charge_rows,
        newest_us if newest_us > last_us - EVIDENCE_AGE_US else None,
        heartbeat,
    )


@dataclass(frozen=True)
class Clock:
    now_us: int
    last_us: int
    complete_through_us: int | None
    blind: bool


def look(
    state: State, plan: Plan, due: Due, rolled: Ints, clock: Clock
) -> tuple[View, Codes]:
    """What the strategy sees, and why each campaign must not serve (`Reason.TRACKING` if it may)."""
    accounts, bids = state.accounts, state.bids
    terms, current, totals = (
        accounts.roster.terms,
        accounts.periods.current,
        accounts.ledger.totals,
    )
    progress = plan.progress(clock.last_us, clock.now_us)
    bids.planned_share = progress.share_done
    stops = accounts.stops(slice(None), clock.now_us)
    new_period = np.zeros(len(stops), np.bool_)
    new_period[rolled] = True
    cut_short = stops != 0
    cut_short[rolled] |= (
        totals.previous_spent_micros[rolled] >= totals.previous_budget_micros[rolled]
    )
    stops[~progress.on_schedule & (stops == 0)] = Reason.OFF_SCHEDULE

    recent = due.events.time_us > clock.last_us - EVIDENCE_AGE_US
    usable = recent & (due.events.time_us >= bids.evidence_from_us.take(due.rows))
    in_force = _bids_in_force(state, due, recent)
    seen = summarize(due.events, due.rows, usable, terms.billing, in_force)
    _judge_feed(state, plan, due, recent, in_force * ~cut_short, progress, clock)
    # What a stall hid arrives later as a flood. It counts in the ledger, but must not pass for a rate.
    blind = state.feed.verdict >= FeedStatus.THINNED
    bids.evidence_from_us[(in_force == 0) | blind] = clock.now_us
    billed = np.bincount(
        due.charge_rows, np.maximum(due.charges.amount_micros, 0), len(stops)
    )
    view = View(
        now_us=clock.now_us,
        hours=(clock.now_us - clock.last_us) / HOUR_US,
        feed=state.feed.verdict,
        curves=state.curves,
        terms=terms,
        market=accounts.roster.market.code,
        serving=stops == 0,
        new_period=new_period,
        cut_short=cut_short,
        budget_micros=accounts.budget_micros(),
        spent_micros=accounts.spent_micros(),
        spent_today_micros=totals.today_micros,
        period_start_us=current.start_us,
        period_end_us=current.end_us,
        bid_in_force_micros=in_force,
        initial_bid_micros=terms.initial_bid_micros,
        traffic_past=progress.past,
        traffic_done=progress.done,
        traffic_left=progress.left,
        traffic_left_today=progress.left_today,
        seen=seen,
        backlog_micros=billed.astype(np.float32) - seen.billed_micros,
    )
    return view, stops


def _feed_start_us(first: Events) -> int:
    """The earliest event, but for stragglers: a few late ones say nothing of the spend since their time."""
    bulk_from_us = int(np.quantile(first.time_us, 0.01, method="lower"))
    return max(int(first.time_us.min()), bulk_from_us - 6 * HOUR_US)


def _bids_in_force(state: State, due: Due, recent: Bools) -> Reals:
    """What the events report, else our own last bid, or in shadow the last one known of someone else."""
    bids = state.bids
    reported = reported_bids(due.events, due.rows, recent, len(bids))
    if reported is not None:
        shadowed = (reported > 0) & ~bids.live
        bids.others_micros[shadowed] = np.rint(reported[shadowed])
    in_force = np.where(
        bids.live, bids.ticked_micros, bids.others_micros * bids.decided
    ).astype(np.float32)
    return (
        in_force
        if reported is None
        else np.where(
            (reported > 0) & (in_force > 0), reported.astype(np.float32), in_force
        )
    )


def _judge_feed(
    state: State,
    plan: Plan,
    due: Due,
    recent: Bools,
    in_force: Reals,
    progress: Progress,
    clock: Clock,
) -> None:
    counted = recent & (due.events.type <= EventType.CLICK)
    arrivals = Arrivals(
        events=np.bincount(due.rows, due.events.count * counted, len(in_force)).astype(
            np.float32
        ),
        bid_micros=in_force,
        traffic=progress.past,
        newest_us=due.newest_us,
        heartbeat=due.heartbeat,
    )
    flow = state.feed.judge(
        clock.now_us, arrivals, clock.complete_through_us, clock.blind
    )
    if flow is not None:
        # A campaign's first events have no usual rate to be compared with.
        plan.learn(
            clock.last_us,
            clock.now_us,
            flow.observed * (flow.expected > 0),
            flow.expected,
        )
        # A shape renewed in the middle of a stall would explain the stall away.
        if state.feed.verdict == FeedStatus.FLOWING:
            plan.relearn(clock.now_us)
