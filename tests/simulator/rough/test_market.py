from dataclasses import replace

import numpy as np
import pytest

from autobid.core.base.instants import DAY_US, HOUR_US, NEVER_US, QUARTER_HOUR_US
from autobid.core.base.money import MICROS
from autobid.core.events.batch import Events, EventType
from autobid.core.strategy import Proposal
from autobid.errors import InputError
from autobid_sim.rough import delays
from autobid_sim.rough.case import START_US, Case
from autobid_sim.rough.loop import run_case
from autobid_sim.rough.market import RoughMarket
from autobid_sim.rough.truth import TrueMarket

DAY = Case(hours=24, budget=100)


class Steady:
    def __init__(self, bid):
        self.bid = bid
        self.view = None

    def decide(self, view):
        self.view = view
        return Proposal(np.full(len(view.serving), self.bid * MICROS))


def feed_of(case, selling_ticks=4):
    """Sell at a bid of 1. Returns the spend, the events, and the tick by which each came."""
    keys = np.arange(case.campaigns, dtype=np.uint64)
    market = RoughMarket(TrueMarket(case), keys)
    spend = 0
    batches = []
    came_us = []
    for tick in range(case.ticks):
        begin_us = START_US + tick * QUARTER_HOUR_US
        end_us = begin_us + QUARTER_HOUR_US
        if tick < selling_ticks:
            spend += market.sell(begin_us, end_us, np.ones(case.campaigns)).spend.sum()
        batches.append(market.deliver(end_us))
        came_us += [end_us] * len(batches[-1])
    return spend, Events.concat(batches), np.array(came_us)


@pytest.mark.parametrize("first_price", [False, True])
@pytest.mark.parametrize(("reserve", "bid"), [(0, 0.7), (0.8, 1.5), (2, 2), (2, 1.99)])
def test_closed_forms_match_single_auctions(first_price, reserve, bid):
    truth = TrueMarket(Case(first_price=first_price, reserve=reserve))
    price = np.maximum(np.random.default_rng(0).lognormal(0, 0.6, 10**6), reserve)
    won = price <= bid
    paid = won * (bid if first_price else price)

    assert truth.win_rate(bid) == pytest.approx(won.mean(), rel=0.01)
    assert truth.paid(bid) == pytest.approx(paid.mean(), rel=0.01)
    assert truth.paid_squared(bid) == pytest.approx((paid**2).mean(), rel=0.01)


@pytest.mark.parametrize("billing", ["cpc", "cpm", "cpa"])
@pytest.mark.parametrize("scale", [1, 10_000])
@pytest.mark.parametrize("terms", [{}, {"first_price": True}, {"reserve": 0.6}])
def test_the_best_bid_spends_the_budget(billing, scale, terms):
    sizes = {"budget": 100 * scale, "offered": 15_000 * scale, "campaigns": 200}
    case = replace(DAY, billing=billing, **sizes, **terms)
    truth = TrueMarket(case)
    market = RoughMarket(truth, np.arange(200, dtype=np.uint64))
    bids = np.full(200, truth.best_bid)
    starts_us = range(START_US, case.end_us, QUARTER_HOUR_US)
    sales = [market.sell(at, at + QUARTER_HOUR_US, bids) for at in starts_us]
    spend = sum(sale.spend for sale in sales)
    clicks = sum(sale.clicks for sale in sales)

    assert spend.mean() == pytest.approx(case.budget, rel=0.02)
    per_unit = clicks.sum() / spend.sum()
    assert per_unit == pytest.approx(truth.best_clicks_per_unit, rel=0.02)
    # Summed rows keep the chance that single ones have.
    variance = case.offered_a_period * truth.paid_squared(truth.best_bid)
    variance *= 0.02 if billing == "cpm" else 1
    assert spend.std() == pytest.approx(variance**0.5, rel=0.2)


@pytest.mark.parametrize("offered", [15_000, 10**8])
@pytest.mark.parametrize(
    ("delay", "delay_hours", "shares_by_hour"),
    [
        ("prompt", 0, {1: 1}),
        ("steady", 3, {3: 0, 3.5: 0.5, 4: 1}),
        ("batch", 6, {5.75: 0, 6: 1}),
        ("nightly", 6, {29.75: 0, 30: 1}),
        ("random", 48, {48.5: 0.632, 96.5: 0.865}),
        ("heavy", 24, {1.5: 0.4, 24.5: 0.5, 168.5: 0.75}),
    ],
)
def test_charges_come_as_late_as_declared(offered, delay, delay_hours, shares_by_hour):
    case = Case(campaigns=500, offered=offered, delay=delay, delay_hours=delay_hours)
    spend, events, came_us = feed_of(case)
    sold_us = np.arange(START_US, START_US + HOUR_US, 10**6)

    assert (events.time_us < START_US + HOUR_US).all()
    assert len(np.unique(events.key)) == len(events)
    for hour, share in shares_by_hour.items():
        now_us = START_US + int(hour * HOUR_US)
        arrived = events.cost_micros[came_us <= now_us].sum() / MICROS
        assert arrived / spend == pytest.approx(share, abs=0.025)
        declared = delays.reported_share(case, sold_us, now_us).mean()
        assert declared == pytest.approx(share, abs=0.015)


@pytest.mark.parametrize(("impressions", "last_hour"), [("prompt", 1), ("late", 4)])
def test_impressions_foretell_the_charges(impressions, last_hour):
    late = replace(DAY, offered=10**7, delay="steady", delay_hours=3)
    spend, events, came_us = feed_of(replace(late, impressions=impressions))
    shown = events.type == EventType.IMPRESSION
    foretold = (events.count * events.pctr * events.price_micros)[shown].sum()

    assert came_us[shown].max() == START_US + last_hour * HOUR_US
    assert not events.cost_micros[shown].any()
    assert foretold / MICROS == pytest.approx(spend, rel=0.02)


@pytest.mark.parametrize(
    ("dated", "time_hour", "has_click_time"),
    [("click", 0, False), ("conversion", 3, False), ("conversion+clicked_at", 3, True)],
)
def test_conversions_carry_the_declared_times(dated, time_hour, has_click_time):
    case = replace(DAY, billing="cpa", delay="steady", delay_hours=3, dated=dated)
    _, events, _ = feed_of(case)

    assert set(events.type) == {EventType.CONVERSION}
    assert set((events.time_us - START_US) // HOUR_US) == {time_hour}
    click_us = events.time_us - 3 * HOUR_US if has_click_time else NEVER_US
    assert (events.clicked_at_us == click_us).all()


@pytest.mark.parametrize("delay", ["steady", "batch", "nightly"])
def test_complete_through_is_honest(delay):
    case = Case(hours=72, delay=delay, delay_hours=5, complete_through=True)
    _, events, came_us = feed_of(case, selling_ticks=case.ticks)

    for now_us in range(START_US, case.end_us, HOUR_US):
        through_us = delays.complete_through_us(case, now_us)
        assert (came_us[events.time_us <= through_us] <= now_us).all()
        assert through_us >= now_us - DAY_US - 5 * HOUR_US


def test_only_the_bid_stops_the_ad_server():
    rich = replace(DAY, budget=10**5, offered=1.5e7)
    prompt = run_case(rich, Steady(3))
    nightly = run_case(replace(rich, delay="nightly", delay_hours=6), Steady(3))

    # A quarter hour costs 5.5% of the budget, so this takes a stop between ticks.
    assert prompt.delivered.min() >= 1
    assert prompt.delivered.max() < 1.01
    assert nightly.delivered == pytest.approx(nightly.truth.pace(3), rel=0.02)
    assert not nightly.booked.any()


def test_daily_budgets_and_dead_hours():
    case = replace(DAY, period="day", hours=48, dead_hours=8, traffic_table=True)
    strategy = Steady(0.7)
    recording = run_case(case, strategy)
    spend = recording.by_period(recording.spend)

    assert not spend[:, :32].any()
    assert recording.delivered.mean() == pytest.approx(
        recording.truth.pace(0.7), rel=0.05
    )
    assert recording.booked[-1] == pytest.approx(spend[1, :-1].sum(axis=0))
    assert recording.trace(3)["spent"][-1] == pytest.approx(
        spend[1, :-1, 3].sum() / 100
    )


@pytest.mark.parametrize("curve", [0.7, 1, 1.3])
def test_curves_are_off_by_what_is_declared(curve):
    strategy = Steady(1)
    truth = run_case(Case(hours=1, budget=4, curve=curve), strategy).truth
    claimed = strategy.view.curves.spend_at(np.full(10, MICROS)) / MICROS

    assert claimed == pytest.approx(curve * 15_000 * truth.paid(1), rel=0.03)


def test_a_seed_repeats_its_run():
    case = replace(DAY, delay="random", delay_hours=1)
    spend = run_case(case).spend

    assert (run_case(case).spend == spend).all()
    assert (run_case(replace(case, seed=1)).spend != spend).any()


@pytest.mark.parametrize("terms", [{"delay": "steady"}, {"hours": 30, "period": "day"}])
def test_a_case_that_makes_no_sense_is_refused(terms):
    with pytest.raises(InputError, match="hours is"):
        Case(**terms)
