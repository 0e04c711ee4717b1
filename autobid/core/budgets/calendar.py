"""Which billing period an instant falls in: pure arithmetic on local calendars."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Codes, Ints
from autobid.core.base.instants import DAY_US, LONG_AGO_US, NEVER_US
from autobid.core.base.zones import to_local, to_utc
from autobid.core.campaigns.roster import Coded, PeriodKind

_ROLLING_US = 30 * DAY_US


@dataclass(frozen=True)
class Span:
    """From `start_us` up to but not including `end_us`."""

    start_us: Ints
    end_us: Ints


def whole_period(at_us: Ints, anchor_us: Ints, kind: Codes, zone: Coded) -> Span:
    """The period around each instant, before the campaign's own start and end cut it short."""
    local = to_local(at_us, zone.code, zone.names)
    anchor = to_local(anchor_us, zone.code, zone.names)
    monthly, rolling = kind == PeriodKind.CALENDAR_MONTH, kind == PeriodKind.ROLLING_30D

    def edge_us(number: Ints) -> Ints:
        month = (
            np.where(monthly, number, 0)
            .astype("datetime64[M]")
            .astype("datetime64[us]")
            .view(np.int64)
        )
        wall = np.select(
            [monthly, rolling], [month, anchor + number * _ROLLING_US], number * DAY_US
        )
        return to_utc(wall, zone.code, zone.names)

    month = local.view("datetime64[us]").astype("datetime64[M]").view(np.int64)
    number = np.select(
        [monthly, rolling], [month, (local - anchor) // _ROLLING_US], local // DAY_US
    )
    start_us, end_us = edge_us(number), edge_us(number + 1)
    # In a repeated or skipped hour the wall clock can name the neighbouring period.
    slip = (at_us >= end_us).astype(np.int64) - (at_us < start_us)
    if slip.any():
        start_us, end_us = edge_us(number + slip), edge_us(number + slip + 1)
    flight = kind == PeriodKind.FLIGHT
    return Span(
        np.where(flight, LONG_AGO_US, start_us), np.where(flight, NEVER_US, end_us)
    )


def local_day(at_us: Ints, zone: Coded) -> Span:
    return whole_period(
        at_us, at_us, np.full(len(at_us), PeriodKind.DAY, np.uint8), zone
    )


def prorated_micros(
    budget_micros: Ints, cut: Span, whole: Span, kind: Codes, zone: Coded
) -> Ints:
    """The share of the whole period's budget that the local days of `cut` earn, part days included."""

    def day(at_us: Ints) -> Ints:
        return to_local(at_us, zone.code, zone.names) // DAY_US

    short = (kind != PeriodKind.DAY) & (
        (cut.start_us > whole.start_us) | (cut.end_us < whole.end_us)
    )
    if not short.any():
        return budget_micros
    whole_days = np.where(
        short, (whole.end_us - whole.start_us + DAY_US // 2) // DAY_US, 1
    ).clip(1)
    days = np.clip(day(cut.end_us - 1) - day(cut.start_us) + 1, 1, whole_days)
    each, rest = np.divmod(budget_micros, whole_days)
    share_micros: Ints = each * days + rest * days // whole_days
    return share_micros
