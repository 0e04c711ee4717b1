"""Alerts about events that could not be taken at their word."""

from dataclasses import replace

import numpy as np

from autobid.core.base.alerts import Alert, AlertKind, alerts_for
from autobid.core.base.instants import HOUR_US
from autobid.core.state import State


def event_alerts(state: State, now_us: int) -> list[Alert]:
    budgets = state.budgets
    faults = state.inbox.faults
    refunds = budgets.ledger.refunds
    affected = {}
    open_charges = {
        AlertKind.COST_MISSING: budgets.estimates.charges,
        AlertKind.REFUND_UNMATCHED: refunds.take(refunds.is_unmatched),
    }
    for kind, charges in open_charges.items():
        if len(charges):
            rows = charges.lately(budgets.listed.index, budgets.current, now_us)
            affected[kind] = state.campaigns_of(rows)
    suspects = {
        AlertKind.CLOCK_AHEAD: faults.ahead,
        AlertKind.EVENT_CONFLICT: faults.contradicted,
    }
    for kind, noted in suspects.items():
        if len(noted):
            affected[kind] = np.isin(state.roster.terms.key, noted.campaign)
    hours = faults.skew_us / HOUR_US
    return [
        replace(alert, message=alert.message.format(hours=hours))
        for alert in alerts_for(affected, state.roster.ids)
    ]
