"""The second half of a tick: from the strategy's proposal, through guards and switches, to the bids."""

from dataclasses import dataclass, replace

import numpy as np

from autobid.core.base.alerts import Alert, AlertKind, alert, alerts_for
from autobid.core.base.arrays import Bools, Codes, Ints
from autobid.core.base.instants import HOUR_US, NEVER_US
from autobid.core.base.reasons import Reason
from autobid.core.campaigns.holds import Hold
from autobid.core.guards import limits as guards
from autobid.core.guards.breaker import CALM_US
from autobid.core.guards.limits import Limited
from autobid.core.market.feed_health import FeedStatus
from autobid.core.state import State
from autobid.core.strategy import Strategy, View
from autobid.errors import InputError


@dataclass(frozen=True)
class Decisions:
    """One row for every campaign."""

    bid_micros: Ints
    changed: Bools
    reason: Codes
    spent_micros: Ints
    live: Bools
    """False in shadow, where the bid must not be published."""
    was_live: Bools
    """At the tick before."""
    alerts: list[Alert]

    @property
    def running(self) -> Bools:
        """Started, and not ended, paused or deleted."""
        return self.reason < Reason.NOT_STARTED


def decide(
    state: State, view: View, stops: Codes, strategy: Strategy | None
) -> Decisions:
    bids = state.bids
    was_live = bids.live
    opening_missing = state.opening_missing()
    live = state.orders.holds.selected & ~opening_missing
    handover = live & ~bids.live & (bids.others_micros > 0)
    bids.disturbed_us[view.new_period | (live != bids.live)] = view.now_us
    limited = (
        _own_bids(state, view, handover)
        if strategy is None
        else _bids_of(strategy, view)
    )
    bids.wanted_micros = limited.wanted_micros
    limited.mark(opening_missing, Reason.OPENING_SPEND_MISSING)
    guards.limit_to_terms(limited, view.terms)
    bid_micros = guards.rounded_micros(limited, view.terms, state.policy) * (
        limited.wanted_micros > 0
    )
    bid_micros, reason = overrule(state, slice(None), bid_micros, limited.reason, stops)

    changed = (bid_micros != bids.bid_micros) | (live != bids.live) | ~bids.decided
    bids.live, bids.guards, bids.ticked_micros = (
        live,
        limited.guards * view.serving,
        bid_micros.copy(),
    )
    bids.decided.fill(True)
    bids.others_micros[live] = 0
    # The history needs someone else's new bid too: a revert may go back to it.
    changed |= bids.others_micros != bids.ticked_others_micros
    bids.ticked_others_micros = bids.others_micros.copy()
    serves = bid_micros > 0
    bids.last_micros = np.where(serves, bid_micros, bids.last_micros)
    bids.spent_out = (
        bids.spent_out
        | (stops == Reason.BUDGET_SPENT)
        | (stops == Reason.DAILY_CAP_REACHED)
    ) & ~serves
    bids.stopped_us[~serves & (bids.stopped_us == NEVER_US)] = view.now_us
    bids.stopped_us[serves | ~live] = NEVER_US
    bids.bid_micros, bids.reason = bid_micros.copy(), reason.copy()
    alerts = _alerts(state, view, opening_missing & view.serving)
    return Decisions(
        bid_micros, changed, reason, view.spent_micros, live, was_live, alerts
    )


def overrule(
    state: State, rows: Ints | slice, bid_micros: Ints, reason: Codes, stops: Codes
) -> tuple[Ints, Codes]:
    """Apply the switches, and then the stops, which outrank them."""
    holds = state.orders.holds
    hold = holds.hold[rows]
    if hold.any():
        held_micros = np.minimum(
            holds.bid_micros[rows], state.accounts.roster.terms.max_bid_micros[rows]
        )
        bid_micros = np.where(hold == Hold.NONE, bid_micros, held_micros)
        reason = np.where(hold == Hold.NONE, reason, _HOLD_REASONS[hold])
    serving = stops == 0
    return bid_micros * serving, reason * serving + stops


_HOLD_REASONS = np.array(
    [Reason.TRACKING, Reason.FROZEN, Reason.STOPPED, Reason.REVERTED], np.uint8
)


def _own_bids(state: State, view: View, handover: Bools) -> Limited:
    bids, breaker, controller = state.bids, state.breaker, state.controller
    settled = (
        controller.settled & view.serving & (bids.disturbed_us <= view.now_us - CALM_US)
    )
    inputs_broken = breaker.check_click_rates(view.now_us, view.seen, settled)
    proposal = controller.decide(
        _starting_from_others(state, view), learn=not inputs_broken
    )
    limited = guards.begin(proposal.bid_micros, proposal.limits)
    guards.limit_to_terms(limited, view.terms)

    last_micros = bids.last_micros.astype(np.float64)
    resuming = np.flatnonzero(bids.spent_out & view.serving & (last_micros > 0))
    last_micros[resuming] = np.rint(np.exp(controller.pace.usual_log_bid[resuming]))
    last_micros[handover] = bids.others_micros[handover]
    # Near the end of a period, and after a stop, bids move together for reasons of their own.
    ordinary = (bids.ticked_micros > 0) & (view.traffic_left * 9 > view.traffic_done)
    breaker.check_bids(view.now_us, limited.bid_micros, last_micros, settled & ordinary)

    guards.limit_step(limited, last_micros, state.policy)
    guards.hold_small_changes(limited, last_micros, state.policy)
    if view.feed >= FeedStatus.LONG_QUIET:
        silent = view.feed == FeedStatus.NEVER_SPOKE
        guards.hold_raises(
            limited, last_micros, Reason.FEED_SILENT if silent else Reason.FEED_STALLED
        )
    had_bid = last_micros > 0
    limited.replace(controller.pace.spike & had_bid, last_micros, Reason.CLICK_SPIKE)
    if breaker.is_open:
        limited.replace(
            had_bid & (bids.disturbed_us <= view.now_us - CALM_US),
            last_micros,
            Reason.BREAKER,
        )
    limited.replace(handover, last_micros, Reason.HANDOVER)
    return limited


def _starting_from_others(state: State, view: View) -> View:
    """With no curve, the bid that someone else has in force is a better start than `initial_bid`."""
    bids = state.bids
    if not bids.others_micros.any():
        return view
    known = bids.others_micros > 0
    state.controller.restart(
        known & ~bids.others_known & ~view.curves.present & ~state.controller.settled
    )
    bids.others_known |= known
    return replace(
        view,
        initial_bid_micros=np.where(known, bids.others_micros, view.initial_bid_micros),
    )


def _bids_of(strategy: Strategy, view: View) -> Limited:
    proposal = strategy.decide(view)
    wanted = np.asarray(proposal.bid_micros, np.float64)
    if wanted.shape != view.serving.shape or not (wanted[view.serving] >= 0).all():
        raise InputError(
            f"The strategy {type(strategy).__name__} must propose one bid of 0 or more, never NaN, "
            f"for each of the {len(view.serving)} campaigns."
        )
    return guards.begin(
        np.minimum(np.where(view.serving, wanted, 0.0), 2.0**60), proposal.limits
    )


def _alerts(state: State, view: View, opening_missing: Bools) -> list[Alert]:
    bids, waiting = state.bids, state.inbox.waiting
    alerts = alerts_for(
        {
            AlertKind.CLICK_SPIKE: state.controller.pace.spike,
            AlertKind.SUSPECT_CURVE: bids.suspect_curve & view.serving,
            AlertKind.SPEND_AFTER_STOP: bids.overrun_us > view.now_us - HOUR_US,
            AlertKind.OPENING_SPEND_MISSING: opening_missing,
        },
        state.accounts.roster.labels["campaign_id"],
    )
    serving = int(np.count_nonzero(view.serving))
    for kind, active in (
        (
            AlertKind.FEED_STALLED,
            FeedStatus.LONG_QUIET <= view.feed <= FeedStatus.STALLED,
        ),
        (
            AlertKind.FEED_SILENT,
            view.feed == FeedStatus.NEVER_SPOKE and view.bid_in_force_micros.any(),
        ),
        (AlertKind.FLEET_BREAKER, state.breaker.is_open),
    ):
        if active and serving:
            alerts.append(alert(kind, serving))
    if (overdue := waiting.campaign[waiting.time_us < view.now_us - HOUR_US]).size:
        alerts.append(alert(AlertKind.UNKNOWN_CAMPAIGN, np.unique(overdue).size))
    return alerts
