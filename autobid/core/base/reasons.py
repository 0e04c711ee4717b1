"""Why a bid is what it is."""

from enum import IntEnum

import numpy as np
import polars as pl

from autobid.core.base.arrays import Codes, Masks


class Reason(IntEnum):
    """Checkpoints store these numbers: add new ones at the end."""

    TRACKING = 0
    FIRST_BID = 1
    TARGET_CPC = 2
    DAILY_CAP_PACED = 3
    PERIOD_ENDING = 4
    CANNOT_ABSORB = 5
    AT_MAX_BID = 6
    AT_MIN_BID = 7
    STEP_LIMITED = 8
    FEED_STALLED = 9
    FEED_SILENT = 10
    BREAKER = 11
    CLICK_SPIKE = 12
    DEADBAND = 13
    HANDOVER = 14
    OPENING_SPEND_MISSING = 15
    FROZEN = 16
    REVERTED = 17
    STOPPED = 18
    OFF_SCHEDULE = 19
    DAILY_CAP_REACHED = 20
    BUDGET_SPENT = 21
    NOT_STARTED = 22
    ENDED = 23
    PAUSED = 24
    DELETED = 25

    @property
    def text(self) -> str:
        return _TEXTS[self]


_TEXTS = {
    Reason.TRACKING: "pacing to spend the rest of the budget evenly",
    Reason.FIRST_BID: "first bid, kept until there is evidence",
    Reason.TARGET_CPC: "limited by the target cost per click",
    Reason.DAILY_CAP_PACED: "pacing to the daily cap",
    Reason.PERIOD_ENDING: "no late burst: the period is nearly over",
    Reason.CANNOT_ABSORB: "bounded: the market cannot absorb the budget",
    Reason.AT_MAX_BID: "at the maximum bid: the market cannot absorb the budget below it",
    Reason.AT_MIN_BID: "at the minimum bid",
    Reason.STEP_LIMITED: "moving by the largest step allowed",
    Reason.FEED_STALLED: "no raise while the event feed is stalled",
    Reason.FEED_SILENT: "no raise: the event feed has never sent anything",
    Reason.BREAKER: "held by the fleet breaker",
    Reason.CLICK_SPIKE: "held during a spike of clicks",
    Reason.DEADBAND: "pacing: the change would be too small to write",
    Reason.HANDOVER: "taking over at the bid that was live",
    Reason.OPENING_SPEND_MISSING: "not live until its opening spend is imported",
    Reason.FROZEN: "frozen by an operator",
    Reason.REVERTED: "reverted by an operator",
    Reason.STOPPED: "stopped by an operator",
    Reason.OFF_SCHEDULE: "outside its schedule",
    Reason.DAILY_CAP_REACHED: "daily cap reached",
    Reason.BUDGET_SPENT: "budget exhausted",
    Reason.NOT_STARTED: "not started yet",
    Reason.ENDED: "ended",
    Reason.PAUSED: "paused",
    Reason.DELETED: "deleted",
}
_TEXT_COLUMN = pl.Series("reason", [reason.text for reason in Reason])


def reason_texts(codes: Codes) -> pl.Series:
    return _TEXT_COLUMN[codes.astype(np.uint32)]


def guard_texts(masks: Masks) -> pl.Series:
    """Name the guards in each mask, which has one bit for each `Reason`."""
    distinct, inverse = np.unique(masks, return_inverse=True)
    texts = [
        "; ".join(r.text for r in Reason if mask >> r & 1) for mask in distinct.tolist()
    ]
    return pl.Series("guards", texts, pl.String).gather(inverse)
