"""The middle of a tick: where every campaign stands, as the `View` that a strategy gets."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import ALL, Bools, Codes, Ints, Reals
from autobid.core.base.instants import HOUR_US
from autobid.core.base.reasons import Reason
from autobid.core.booking import Due, Moment
from autobid.core.events.batch import EventType
from autobid.core.events.totals import (
    EventTotals,
    reported_bids,
    sum_by_row,
    sum_events,
)
from autobid.core.market.feed_health import Arrivals, FeedStatus
from autobid.core.market.plan import TrafficPlan, TrafficProgress
from autobid.core.state import State
from autobid.core.strategy import View


@dataclass(frozen=True)
class Observation:
    stops: Codes
    """Why each campaign must not serve, or `Reason.TRACKING` if it may."""
    cut_short: Bools
    in_force_micros: Reals
    progress: TrafficProgress
    seen: EventTotals
    backlog_micros: Reals


def take_stock(
    state: State, plan: TrafficPlan, due: Due, moment: Moment
) -> Observation:
    """Sum the tick's evidence, and judge the feed that brought it."""
    progress = plan.progress(moment.last_us, moment.now_us)
    state.observed.planned_share = progress.share_done
    budget_stops = state.budgets.stops(ALL, moment.now_us).take(state.budget_rows)
    stops = state.roster.with_own_stops(ALL, budget_stops)
    cut_short = (stops != 0) | _ran_out_before_rollover(state, due.rolled)
    stops[~progress.on_schedule & (stops == 0)] = Reason.OFF_SCHEDULE

    evidence_from_us = state.observed.evidence_from_us
    usable = due.recent & (due.events.time_us >= evidence_from_us.take(due.rows))
    in_force_micros = _bids_in_force(state, due)
    billing = state.roster.terms.billing
    seen = sum_events(due.events, due.rows, usable, billing, in_force_micros)
    _judge_feed(state, plan, due, in_force_micros * ~cut_short, progress, moment)
    # What a stall hid arrives as a flood. It counts in the ledger, but must not pass for a rate.
    unwatched = (in_force_micros == 0) | state.feed.status.is_blind
    evidence_from_us[unwatched] = moment.now_us

    charged_micros = np.maximum(due.charges.amount_micros, 0)
    billed_micros = sum_by_row(due.charge_rows, charged_micros, len(stops))
    backlog_micros = billed_micros - seen.billed_micros
    return Observation(
        stops, cut_short, in_force_micros, progress, seen, backlog_micros
    )


def view_of(state: State, observation: Observation, due: Due, moment: Moment) -> View:
    budgets = state.budgets
    rows = state.budget_rows
    progress = observation.progress
    serving = observation.stops == 0
    suspect = state.breaker.check_click_rates(moment.now_us, observation.seen, serving)
    own_micros = state.roster.terms.initial_bid_micros
    initial_bid_micros, new_initial_bid = state.liveness.initial_bids(own_micros)
    return View(
        now_us=moment.now_us,
        hours=(moment.now_us - moment.last_us) / HOUR_US,
        feed=state.feed.status,
        inputs_suspect=suspect,
        curves=state.curves,
        terms=state.roster.terms,
        market=state.roster.markets.code,
        serving=serving,
        new_period=due.new_period,
        cut_short=observation.cut_short,
        budget_micros=budgets.budget_micros().take(rows),
        spent_micros=budgets.spent_micros().take(rows),
        left_today_micros=budgets.left_today_micros().take(rows),
        period_start_us=budgets.current.start_us.take(rows),
        period_end_us=budgets.current.end_us.take(rows),
        bid_in_force_micros=observation.in_force_micros,
        initial_bid_micros=initial_bid_micros,
        new_initial_bid=new_initial_bid,
        traffic_past=progress.past,
        traffic_done=progress.done,
        traffic_left=progress.left,
        traffic_left_today=progress.left_today,
        seen=observation.seen,
        backlog_micros=observation.backlog_micros,
    )


def _ran_out_before_rollover(state: State, rolled: Ints) -> Bools:
    previous = state.budgets.ledger.previous
    ran_out = previous.spent_micros[rolled] >= previous.budget_micros[rolled]
    return state.campaigns_of(rolled[ran_out])


def _bids_in_force(state: State, due: Due) -> Reals:
    """What events report, else our own last bid, or in shadow the other system's."""
    liveness = state.liveness
    reported = reported_bids(due.events, due.rows, due.recent, len(liveness))
    if reported is not None:
        rows = np.flatnonzero(reported)
        liveness.note_others(rows, np.rint(reported[rows]))
    others_micros = liveness.others_micros * state.bids.decided
    known = np.where(liveness.live, state.bids.ticked_micros, others_micros)
    in_force = known.astype(np.float32)
    if reported is None:
        return in_force
    is_reported = (reported > 0) & (in_force > 0)
    return np.where(is_reported, reported.astype(np.float32), in_force)


def _judge_feed(
    state: State,
    plan: TrafficPlan,
    due: Due,
    bid_micros: Reals,
    progress: TrafficProgress,
    moment: Moment,
) -> None:
    kind = due.events.type
    is_traffic = (kind == EventType.IMPRESSION) | (kind == EventType.CLICK)
    counts = due.events.count * (due.recent & is_traffic)
    arrivals = Arrivals(
        events=sum_by_row(due.rows, counts, len(bid_micros)),
        bid_micros=bid_micros,
        traffic=progress.past,
        newest_us=due.newest_us,
        heartbeat=due.heartbeat,
    )
    flow = state.feed.judge(
        moment.now_us, arrivals, moment.complete_through_us, moment.blind
    )
    if flow is None:
        return
    # A campaign's first events have no usual rate to be compared with.
    observed = flow.observed * (flow.expected > 0)
    plan.learn(moment.last_us, moment.now_us, observed, flow.expected)
    # A shape renewed in the middle of a stall would explain the stall away.
    if state.feed.status == FeedStatus.FLOWING:
        plan.relearn(moment.now_us)
