"""Conditions that a person should look at. A tick reports every one that holds at that time."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools

_MAX_EXAMPLES = 5


class AlertKind(StrEnum):
    FEED_STALLED = "feed_stalled"
    FEED_SILENT = "feed_silent"
    FLEET_BREAKER = "fleet_breaker"
    CLICK_SPIKE = "click_spike"
    SUSPECT_CURVE = "suspect_curve"
    SPEND_AFTER_STOP = "spend_after_stop"
    OPENING_SPEND_MISSING = "opening_spend_missing"
    UNKNOWN_CAMPAIGN = "unknown_campaign"


@dataclass(frozen=True)
class Alert:
    kind: AlertKind
    message: str
    campaigns: int
    examples: tuple[str, ...] = ()


_MESSAGES = {
    AlertKind.FEED_STALLED: "Events have stopped or are behind. No bid rises until they return.",
    AlertKind.FEED_SILENT: "No event has ever come. No bid rises; check the topic, or send heartbeats.",
    AlertKind.FLEET_BREAKER: "Most click rates or bids jumped together. Bids are held; check the inputs.",
    AlertKind.CLICK_SPIKE: "More clicks than the traffic explains. They are charged but not learned from.",
    AlertKind.SUSPECT_CURVE: "A fresh spend curve asks for a very different bid. Check the job that made it.",
    AlertKind.SPEND_AFTER_STOP: "Spend goes on after a stop. Check that the ad server honours stops.",
    AlertKind.OPENING_SPEND_MISSING: "The period began before the first event. Import its opening spend.",
    AlertKind.UNKNOWN_CAMPAIGN: "Charges have waited over an hour for their campaigns. Add those campaigns.",
}


def alert(kind: AlertKind, campaigns: int, examples: tuple[str, ...] = ()) -> Alert:
    return Alert(kind, _MESSAGES[kind], campaigns, examples)


def alerts_for(
    affected: dict[AlertKind, Bools], campaign_ids: pl.Series
) -> list[Alert]:
    found = ((kind, np.flatnonzero(mask)) for kind, mask in affected.items())
    return [
        alert(kind, rows.size, tuple(campaign_ids.gather(rows[:_MAX_EXAMPLES])))
        for kind, rows in found
        if rows.size
    ]
