"""Edits and odd input that could hand out a budget twice, or lose or double a charge."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

from autobid import Pacer, tables
from autobid.core.base.instants import to_us
from autobid.core.engine import Engine
from autobid.core.events.batch import Events
from autobid.core.guards.breaker import Trip
from autobid.core.policy import Policy
from autobid.core.reshard import reshard
from tests.core.helpers import JUNE, TICK, campaign, event, only, utc

WEST = {"timezone": "America/New_York"}


def spent_out(row):
    pacer = Pacer([row])
    pacer.observe([event(JUNE + TICK, row["budget"])])
    assert only(pacer.tick(JUNE + TICK))["bid"] == 0
    return pacer


@pytest.mark.parametrize(
    ("period", "end"),
    [("flight", "2026-06-10"), ("day", "2026-06-02"), ("calendar_month", "2026-07-01")],
)
def test_the_hours_that_a_new_zone_adds_at_the_end_get_no_budget(period, end):
    row = campaign(period=period, end=end)
    pacer = spent_out(row)
    pacer.update(campaigns=[row | WEST])

    added = only(pacer.tick(utc(end) + TICK))
    assert (added["bid"], added["reason"], added["spent"]) == (
        0,
        "budget exhausted",
        3000,
    )
    assert only(pacer.tick(utc(f"{end} 04:00")))["reason"] == "ended"


@pytest.mark.parametrize("edited", ["2026-06-05", "2026-06-11"])
def test_a_flight_that_is_extended_in_a_new_zone_keeps_its_spend(edited):
    row = campaign(period="flight", end="2026-06-10")
    pacer = spent_out(row)
    pacer.tick(utc(edited))
    pacer.update(campaigns=[row | WEST | {"end": "2026-06-20", "budget": 3500}])

    bids = only(pacer.tick(utc("2026-06-12")))
    assert bids["spent"] == 3000
    assert bids["bid"] > 0


def test_a_month_that_is_extended_in_a_new_zone_stays_one_period():
    row = campaign(end="2026-06-11")
    pacer = spent_out(row)
    pacer.update(campaigns=[row | WEST | {"end": "2026-09-01"}])

    assert only(pacer.tick(utc("2026-06-12")))["reason"] == "budget exhausted"
    assert only(pacer.tick(utc("2026-07-01")))["spent"] == 0


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        ({"daily_cap": 100}, "daily cap reached"),
        ({"period": "day", "budget": 100}, "budget exhausted"),
    ],
)
def test_a_day_that_begins_between_ticks_is_watched_too(terms, reason):
    pacer = Pacer([campaign(timezone="Asia/Kolkata", **terms)])
    pacer.tick(utc("2026-06-01 18:00"))
    pacer.observe(
        [event(utc("2026-06-01 18:20"), 60), event(utc("2026-06-01 18:40"), 60)]
    )
    assert pacer.pending().is_empty()

    pacer.observe([event(utc("2026-06-01 18:45"), 40)])

    assert only(pacer.pending())["reason"] == reason
    assert only(pacer.tick(utc("2026-06-01 19:00")))["reason"] == reason


def test_spend_beyond_64_bits_never_turns_negative():
    pacer = Pacer([campaign()])
    pacer.tick(JUNE)
    pacer.observe([event(JUNE, 1e10) for _ in range(1000)])

    assert only(pacer.pending())["spent"] > 1e12
    bids = only(pacer.tick(JUNE + TICK))
    assert bids["bid"] == 0
    assert bids["spent"] > 1e12


def test_a_longer_memory_neither_doubles_nor_loses_a_forgotten_charge():
    row = campaign(period="flight", end="2026-12-01")
    charge = Events.from_frame(tables.check_events([event(JUNE, 5)]).good)
    engine = Engine()
    engine.update(tables.read_campaigns([row]))
    engine.observe(charge)
    engine.tick(to_us(JUNE))
    engine.tick(to_us(utc("2026-08-01")))

    engine.policy = Policy(remember_days=90)
    (engine,) = reshard([engine], 1)
    assert "too old" in engine.observe(charge).problems[0]
    engine.update(tables.read_campaigns([row | {"budget": 4000}]))
    engine.update(tables.read_campaigns([row | {"start": "2026-05-30"}]))
    assert engine.tick(to_us(utc("2026-08-02"))).spent_micros.tolist() == [5_000_000]


def test_resharding_does_not_close_the_breaker():
    calm, tripped = Engine(), Engine()
    tripped.state.breaker.click_rates = Trip(since_us=to_us(JUNE))

    assert all(engine.state.breaker.is_open for engine in reshard([calm, tripped], 3))


@pytest.mark.parametrize(
    ("billing", "billed"),
    [("cpc", "click"), ("cpm", "impression"), ("cpa", "conversion")],
)
def test_a_nan_cost_in_pandas_is_set_aside_where_a_charge_is_due(billing, billed):
    pacer = Pacer([campaign(billing=billing)])
    rows = [
        event(JUNE, np.nan, type=kind)
        for kind in ("impression", "click", "conversion", "refund")
    ]
    rows += [
        event(JUNE, 5, type=billed),
        event(JUNE, 0, type=billed),
        event(JUNE, None, None, "heartbeat"),
    ]

    aside = pacer.observe(pd.DataFrame(rows))

    assert aside["type"].to_list() == [billed, "refund"]
    assert "cost is NaN" in aside["problem"][0]
    assert only(pacer.tick(JUNE))["spent"] == 5


def test_a_charge_counts_though_its_pctr_and_price_are_nan():
    pacer = Pacer([campaign()])

    assert pacer.observe(
        pl.DataFrame([event(JUNE, 5, pctr=math.nan, price=math.nan)])
    ).is_empty()
    assert only(pacer.tick(JUNE))["spent"] == 5


def test_a_curve_may_dip_by_rounding():
    points = [(1, 1000.0), (2, 3000.01), (3, 3000.0), (4, 12_345.7), (5, 12_345.6)]
    curves = [
        {"campaign_id": "c", "bid": bid, "spend": spend, "clicks": 900}
        for bid, spend in points
    ]

    assert 1.9 < only(Pacer([campaign()], curves).tick(JUNE))["bid"] < 3.1
