from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from autobid.core.base.instants import DAY_US, QUARTER_HOUR_US
from autobid.core.base.money import MICROS
from autobid_sim.conditions import hourly_conditions
from autobid_sim.market import Marketplace
from autobid_sim.scenarios import END_US, SCENARIOS, START_US, WORLDS, Scenario, Setup
from autobid_sim.scoring import steady_clicks


def right_bids(market):
    return np.rint(
        np.exp(market.venue.supply.log_bid_for(market.fleet.budget)) * MICROS
    ).astype(np.int64)


def events_until(market, until_us):
    return market.event_frame(market.step(until_us, right_bids(market)).events)


def test_a_month_depends_on_the_seed_and_not_on_the_length_of_steps():
    setup = Setup(30, seed=4)
    by_day = Marketplace(setup)
    by_tick = Marketplace(setup)
    other = Marketplace(replace(setup, seed=5))

    day = events_until(by_day, START_US + DAY_US)

    assert day.equals(
        pl.concat(
            events_until(by_tick, by_tick.now_us + QUARTER_HOUR_US) for _ in range(96)
        )
    )
    assert not day.equals(events_until(other, START_US + DAY_US))


@pytest.mark.parametrize(
    ("billing", "billed"),
    [("cpc", "click"), ("cpm", "impression"), ("cpa", "conversion")],
)
def test_each_billing_charges_its_own_event_at_the_planned_rate(billing, billed):
    market = Marketplace(
        Setup(90, scenario=SCENARIOS["steady"], sizes=(100,), billing=billing)
    )

    charges = events_until(market, START_US + DAY_US).filter(pl.col("cost_micros") > 0)

    assert charges["type"].unique().to_list() == [billed]
    assert charges["cost_micros"].sum() == market.books.spend_micros.sum()
    assert charges["cost_micros"].sum() / MICROS == pytest.approx(
        market.budget.sum() / 30, rel=0.15
    )


def test_a_faulty_feed_is_late_repeats_and_stalls_but_loses_nothing():
    faults = Scenario(
        late_share=0.1,
        repeated_share=0.03,
        stall_hours=6,
        impressions=False,
        nightly_curves=False,
    )
    market = Marketplace(Setup(30, scenario=faults, sizes=(100,)))
    bids = right_bids(market)
    steps = []
    while market.now_us < END_US:
        steps.append(
            market.step(
                market.now_us + QUARTER_HOUR_US,
                bids * (market.now_us < END_US - DAY_US),
            ).events
        )
    arrival = np.repeat(np.arange(len(steps)), [len(events) for events in steps])
    events = market.event_frame(type(steps[0]).concat(steps)).with_columns(
        arrival=arrival
    )
    first = events.unique("event_id", keep="first", maintain_order=True)

    assert first["cost_micros"].sum() == market.books.spend_micros.sum()
    assert len(events) / len(first) == pytest.approx(1.03, abs=0.005)
    assert (
        first["arrival"] > (first["time_us"] - START_US) // QUARTER_HOUR_US
    ).mean() == pytest.approx(0.11, abs=0.02)
    assert np.diff(np.unique(arrival[arrival < 29 * 96])).max() == 25


def test_nightly_curves_move_from_a_wrong_first_curve_to_the_logged_market():
    market = Marketplace(Setup(200, scenario=SCENARIOS["wrong-priors"], sizes=(1,)))
    truth = market.venue.supply.totals(market.venue.supply.curve_bids(market.fleet))[
        2, 10
    ]

    def error(curves):
        return np.log(curves["spend"].to_numpy().reshape(200, -1)[:, 10] / truth).std()

    first_night = market.step(START_US + DAY_US, right_bids(market)).curves
    later = market.step(START_US + 12 * DAY_US, right_bids(market)).curves

    assert error(market.first_curves) > error(first_night) > 0.2
    assert 0.03 < error(later) < 0.1


def test_the_best_constant_bid_spends_the_budget_and_steady_clicks_cut_only_noise():
    setup = Setup(
        300, scenario=replace(SCENARIOS["all-clicks-only"], edited_share=0), sizes=(1,)
    )
    first = Marketplace(setup)
    second = Marketplace(setup)
    first.step(END_US, right_bids(first))
    bid, clicks = first.venue.best_constant(first.budget)

    second.step(END_US, np.rint(bid * MICROS).astype(np.int64))

    books = second.books
    assert books.expected_spend == pytest.approx(second.budget, rel=0.03)
    assert books.expected_clicks == pytest.approx(clicks, rel=0.03)
    steady = steady_clicks(
        books.expected_clicks,
        books.expected_spend,
        books.spend_micros / MICROS,
        np.inf,
        bid,
    )
    assert (steady / clicks).mean() == pytest.approx(
        (books.clicks / clicks).mean(), abs=0.01
    )
    assert (steady / clicks).std() < (books.clicks / clicks).std()


@pytest.mark.parametrize(
    ("shift", "spread"), [("traffic_shift", 0.5), ("price_shift", 0.3)]
)
def test_in_the_volatile_world_each_campaign_jumps_alone_once_a_month(shift, spread):
    setup = Setup(1000, scenario=SCENARIOS["steady"], world=WORLDS["volatile"])
    hours = hourly_conditions(setup, Marketplace(setup).fleet, np.random.default_rng(1))

    steps = np.diff([getattr(hour, shift) for hour in hours], axis=0)

    assert np.count_nonzero(steps) == pytest.approx(1000, rel=0.1)
    assert steps[steps != 0].std() == pytest.approx(spread, rel=0.1)
    assert np.count_nonzero(steps, axis=1).max() < 10


def test_the_volatile_worlds_prices_have_two_humps():
    market = Marketplace(Setup(3, world=WORLDS["volatile"]))

    density = np.diff(market.venue.supply.landscapes.clicks)
    rises = np.diff(density) > 1e-9

    humps = rises[:, :-1] & ~rises[:, 1:]
    assert humps.sum(axis=1).tolist() == [2] * len(density)
