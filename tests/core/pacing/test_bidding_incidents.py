"""Faults of control that pacing systems have had, each with its right outcome."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from autobid import Pacer
from autobid.core.policy import Policy
from tests.core.helpers import (
    JUNE,
    TICK,
    Market,
    alert_kinds,
    campaign,
    curve,
    event,
    fleet,
    heartbeat,
    only,
    utc,
)


def flight(days, budget, **more):
    return campaign(
        budget=budget,
        period="flight",
        end=(JUNE + timedelta(days=days)).isoformat(),
        **more,
    )


@pytest.mark.parametrize("impressions", [True, False])
@pytest.mark.parametrize(
    "curves", [curve(spend_at_one=15_000), curve(spend_at_one=60_000), None]
)
def test_the_budget_is_spent_evenly_whatever_the_curve_says(curves, impressions):
    market = Market(
        [flight(3, 3000, initial_bid=0.4)],
        curves,
        30_000,
        seed=1,
        impressions=impressions,
    )

    bids = market.run(hours=72)

    assert 0.985 <= market.bids["spent"][0] / 3000 <= 1.01
    assert np.median(bids) == pytest.approx(1, abs=0.06)


def test_off_hours_build_up_no_error():
    market = Market(
        [campaign(budget=30_000, schedule="12:00-24:00")],
        curve(spend_at_one=30_000),
        60_000,
    )

    bids = market.run(hours=96, vouch=True)

    assert bids[bids > 0] == pytest.approx(1, abs=0.05)


def test_a_flight_that_ends_in_thin_traffic_is_delivered_without_a_spike():
    shares = [0.98 / 22] * 22 + [0.01] * 2
    traffic = [
        {"weekday": d, "hour": h, "share": s}
        for d in range(1, 8)
        for h, s in enumerate(shares)
    ]
    market = Market(
        [flight(1, 1000)], curve(spend_at_one=33_000), 30_000, traffic=traffic
    )
    market.traffic = lambda now: 24 * shares[now.hour]

    bids = market.run(hours=24)

    assert market.bids["spent"][0] >= 990
    assert bids.max() <= 1.15


def test_a_bot_is_charged_but_not_learned_from_and_its_refund_resumes_serving():
    market = Market([campaign(budget=1500)], curve(spend_at_one=1500), 1500)
    market.run(hours=24)
    before, time = market.bid, market.now + TICK / 2

    market.step(
        [
            event(time, type="impression", count=240, pctr=0.02, price=0.8),
            event(time, 1600, count=2000),
        ]
    )
    assert market.bid == 0
    assert "click_spike" in alert_kinds(market.pacer)

    market.step([event(market.now, 1600, type="refund", charged_at=time.isoformat())])
    assert market.run(hours=6) == pytest.approx(before, rel=0.05)


@pytest.mark.parametrize("impressions", [True, False])
def test_one_huge_charge_is_spend_but_little_evidence(impressions):
    market = Market([campaign()], curve(), impressions=impressions)
    market.run(hours=24)

    market.step([event(market.now + TICK / 2, 290)])

    assert market.run(hours=4) == pytest.approx(0.96, rel=0.05)


def test_an_exhausted_campaign_resumes_near_its_learned_bid():
    market = Market([campaign(budget=1000, period="day")], None, 7500)
    market.run(hours=23)
    market.step([event(market.now, 100)])
    assert market.bid == 0

    assert market.run(hours=1, events=[])[-1] == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("curves", [curve(spend_at_one=300), None])
@pytest.mark.parametrize("billing", ["cpc", "cpm"])
def test_four_cents_just_after_midnight_change_no_bid(curves, billing):
    pacer = Pacer([campaign(budget=300, billing=billing, initial_bid=1)], curves)
    pacer.tick(JUNE)
    pacer.observe(
        [
            event(
                utc("2026-06-01 00:01"),
                0.04,
                type="click" if billing == "cpc" else "impression",
            )
        ]
    )

    assert not only(pacer.tick(utc("2026-06-01 00:01")))["changed"]
    assert not only(pacer.tick(JUNE + TICK))["changed"]


@pytest.mark.parametrize(
    "stalled", ["all", "half of the campaigns", "half of the events"]
)
def test_no_bid_rises_in_a_stall_and_none_crashes_after_it(stalled):
    market = fleet(20, seed=2)
    market.run(hours=12)
    before, backlog = market.history[-1], []
    for _ in range(24):
        events, last = market.events(), market.history[-1]
        if stalled == "half of the events":
            late = events.with_columns(
                pl.col("count") // 2, pl.col("cost") / 2, pl.col("event_id") + "b"
            )
            events = events.with_columns(
                pl.col("count") - pl.col("count") // 2, pl.col("cost") / 2
            )
            late = late.with_columns(pl.col("count").clip(1))
        else:
            is_late = pl.col("campaign_id").str.len_chars() > (
                0 if stalled == "all" else 2
            )
            late, events = events.filter(is_late), events.filter(~is_late)
        backlog.append(late)
        market.step(events)
        assert (market.history[-1] <= last).all()
        assert "feed_stalled" in alert_kinds(market.pacer)
    spent, backlog = market.bids["spent"].sum(), pl.concat(backlog)

    events = market.events()
    market.step(pl.concat([backlog, backlog, events]))

    assert market.bids["spent"].sum() == pytest.approx(
        spent + backlog["cost"].sum() + events["cost"].sum()
    )
    assert market.run(hours=6) / before == pytest.approx(1, abs=0.08)
    assert "feed_stalled" not in alert_kinds(market.pacer)


def test_half_a_fleet_cut_off_is_not_explained_away_by_time_or_a_relearned_shape():
    market = fleet(20, seed=9)
    market.run(hours=24)
    before = market.history[-1]

    for _ in range(48):
        market.step(market.events().filter(pl.col("campaign_id").str.len_chars() > 2))

        assert (market.history[-1] <= before).all()


def test_a_lone_small_campaign_learns_from_days_of_quiet_when_a_click_ends_them():
    pacer = Pacer([campaign(budget=275, initial_bid=1)])
    pacer.observe([event(JUNE, 0.5)])
    bids = [
        only(pacer.tick(JUNE + timedelta(hours=hour)))["bid"] for hour in range(100)
    ]
    assert max(bids) == bids[73] < 1.2
    assert "feed_stalled" in alert_kinds(pacer)

    pacer.observe([event(JUNE + timedelta(hours=100), 0.5)])

    assert [
        only(pacer.tick(JUNE + timedelta(hours=hour)))["bid"]
        for hour in range(100, 110)
    ][-1] > 2


@pytest.mark.parametrize("curves", [curve(spend_at_one=275 / 4), None])
def test_a_small_campaign_at_a_fifth_of_its_bid_gets_there_in_two_days(curves):
    market = Market([campaign(budget=275, initial_bid=2)], curves)

    assert market.run(hours=48, events=[], vouch=True).max() >= 10


def test_a_small_campaign_does_not_follow_a_suspect_curve_up():
    market = Market(
        [campaign(budget=275)], curve(spend_at_one=11), 11, seed=3, impressions=False
    )
    market.run(hours=24, vouch=True)
    before = market.bid

    market.pacer.update(curves=curve(spend_at_one=0.11))

    assert market.run(hours=12, vouch=True).max() < 2 * before


def test_a_long_stall_lowers_bids():
    market = Market([flight(4, 4000)], curve(spend_at_one=30_000), 30_000)
    market.run(hours=12)
    before = market.bid

    assert market.run(hours=48, events=[])[-1] < 0.8 * before


def test_a_lagging_consumer_raises_nothing():
    pacer = Pacer([campaign()], curve())
    first = only(pacer.tick(JUNE, complete_through=JUNE))["bid"]

    bids = [
        only(pacer.tick(JUNE + n * TICK, complete_through=JUNE)) for n in range(1, 25)
    ]

    assert max(row["bid"] for row in bids) <= first
    assert "stalled" in bids[-1]["reason"]


def test_a_small_campaign_that_is_merely_quiet_is_not_a_stall():
    market = Market(
        [campaign(budget=275)], curve(spend_at_one=11), 11, seed=3, impressions=False
    )
    reasons = [market.step()["reason"][0] for _ in range(960)]

    assert sum("stalled" in reason for reason in reasons) < 20


def test_a_feed_that_delivers_once_an_hour_is_learned_from():
    market = Market([flight(3, 3000)], curve(spend_at_one=60_000), 30_000)
    for _ in range(48):
        batch = []
        for quarter in range(4):
            batch.append(market.events())
            market.step(pl.concat(batch) if quarter == 3 else [])

    assert market.bid == pytest.approx(1.05, abs=0.07)


def test_tripled_click_rates_trip_the_breaker_until_they_return():
    market = fleet(60, seed=4)
    market.run(hours=6)
    before = market.history[-1]

    market.reported_pctr_ratio = 3
    assert (market.run(hours=3) == before).all()
    assert "fleet_breaker" in alert_kinds(market.pacer)

    market.reported_pctr_ratio = 1
    assert market.run(hours=2) / before == pytest.approx(1, abs=0.06)
    assert "fleet_breaker" not in alert_kinds(market.pacer)


@pytest.mark.parametrize(("size", "trips"), [(60, True), (40, False)])
def test_bids_that_all_want_to_jump_trip_the_breaker_in_a_large_fleet(size, trips):
    market = fleet(size, seed=5)
    market.run(hours=6)
    before = market.history[-1]

    market.spend_at_one *= 6
    held = (market.run(hours=1) == before).all()

    assert held == trips == ("fleet_breaker" in alert_kinds(market.pacer))


def test_the_breaker_ignores_cold_starts_edits_and_rollovers():
    def campaigns(budget):
        return [
            campaign(f"c{n}", budget, period="day", initial_bid=0.2) for n in range(60)
        ]

    market, kinds = Market(campaigns(1000), None, 30_000, seed=6), set()
    for tick in range(120):
        if tick == 48:
            market.pacer.update(campaigns=campaigns(4000))
        market.step()
        kinds |= alert_kinds(market.pacer)

    assert "fleet_breaker" not in kinds


@pytest.mark.parametrize("hours", [0.25, 24])
def test_a_corrupt_curve_moves_a_bid_by_a_step_at_most_and_alerts(hours):
    market = Market([campaign()], curve())
    market.run(hours)
    before = market.bid

    market.pacer.update(curves=curve(spend_at_one=30))
    market.step()

    assert market.bid <= 1.25 * before
    assert "suspect_curve" in alert_kinds(market.pacer)


def test_a_fresh_curve_that_holds_what_was_learned_makes_no_jump():
    market = Market([campaign(budget=30_000)], curve(spend_at_one=15_000), 30_000)
    market.run(hours=24)
    before = market.bid

    market.pacer.update(curves=curve(spend_at_one=30_000))

    assert market.run(hours=1) == pytest.approx(before, rel=0.04)


def test_a_week_of_pause_winds_nothing_up():
    market = Market([campaign(budget=30_000)], curve(spend_at_one=30_000), 30_000)
    market.run(hours=24)
    market.pacer.update(campaigns=[campaign(budget=30_000, status="paused")])
    assert only(market.pacer.pending())["reason"] == "paused"
    for _ in range(7):
        market.now += timedelta(days=1) - TICK
        market.step([], vouch=True)

    market.pacer.update(campaigns=[campaign(budget=30_000, status="active")])

    assert market.run(hours=6, vouch=True) == pytest.approx((29 / 22) ** 0.5, rel=0.04)


@pytest.mark.parametrize("wins", [False, True])
def test_a_market_that_cannot_absorb_the_budget_gets_a_bounded_bid(wins):
    market = Market([flight(2, 5000, initial_bid=1)], None, 3000)
    market.lowest_price, market.highest_price = (0, 0.5) if wins else (np.inf, np.inf)

    bids = market.run(hours=40, vouch=True)

    assert 1 < bids.max() <= 20
    assert "cannot absorb" in market.bids["reason"][0]


@pytest.mark.parametrize(
    "sign_of_life", ["heartbeat", "other events", "complete_through"]
)
@pytest.mark.parametrize("curves", [curve(spend_at_one=75_000), None])
def test_a_bid_that_wins_nothing_rises_while_the_feed_is_alive(sign_of_life, curves):
    market = Market([campaign(initial_bid=0.2)], curves)
    # Heartbeats alone could go with a nightly batch of charges, so that is waited for first.
    for _ in range(3 * 96 if sign_of_life == "heartbeat" else 96):
        alive = {
            "heartbeat": [heartbeat(market.now)],
            "other events": [event(market.now, 1, "other")],
        }
        market.step(
            alive.get(sign_of_life, []), vouch=sign_of_life == "complete_through"
        )

    assert market.bid >= 1


def test_a_feed_that_never_spoke_raises_no_bid_and_alerts():
    market = Market([campaign(initial_bid=0.2)])

    assert (market.run(hours=48, events=[]) == 0.2).all()
    assert "feed_silent" in alert_kinds(market.pacer)


def test_bids_keep_their_limits_their_step_and_their_increment():
    campaigns = [
        campaign("low", 0.2, min_bid=0.105, initial_bid=1),
        campaign("high", 1e6, max_bid=2.999),
    ]
    market = Market(campaigns, None, 30, policy=Policy(bid_increment_micros=10_000))

    bids = market.run(hours=12, vouch=True)

    high = bids[:, 1]
    assert high[-1] == 2.99
    assert (high[1:] <= 1.25 * high[:-1] + 1e-9).all()
    assert bids[:, 0][bids[:, 0] > 0].min() >= 0.11
    assert bids * 100 == pytest.approx(np.rint(bids * 100))


def test_a_daily_cap_is_paced_to_rather_than_run_into():
    market = Market(
        [campaign(budget=30_000, daily_cap=250)], curve(spend_at_one=30_000), 30_000
    )

    bids = market.run(hours=22)

    assert bids == pytest.approx(0.5, abs=0.06)
    assert "daily cap" in market.bids["reason"][0]


def test_a_target_cost_per_click_binds():
    market = Market(
        [flight(3, 3000, target_cpc=0.4)], curve(spend_at_one=30_000), 30_000, seed=7
    )

    market.run(hours=48)

    assert market.bid == pytest.approx(0.6, rel=0.03)


def test_the_weekly_shape_is_learned_without_a_traffic_table():
    market = fleet(10, seed=8)
    market.traffic = lambda now: 1 + 0.8 * np.sin(2 * np.pi * (now.hour - 9) / 24)
    market.run(hours=4 * 24)

    market.run(hours=6)
    planned = market.pacer.explain()["planned_micros"].sum() / 10**6

    assert planned == pytest.approx(
        10_000 * (4 + sum(market.traffic(JUNE + n * TICK) for n in range(24)) / 96),
        rel=0.01,
    )


def test_a_season_moves_the_plan():
    seasons = [{"date": "2026-06-02", "factor": 31}]
    pacer = Pacer([campaign()], curve(), seasons=seasons)

    assert only(pacer.tick(JUNE))["bid"] == pytest.approx(0.5**0.5, rel=0.03)
    pacer.tick(utc("2026-06-03"))
    assert only(pacer.explain())["planned_micros"] == 1600 * 10**6


def test_curves_may_hold_zeros_and_flat_stretches():
    spends = {0: 0, 0.5: 0, 1: 100, 2: 100, 3: 900, 4: 900, 9: 900}
    points = [
        {"bid": bid, "spend": spend, "clicks": spend} for bid, spend in spends.items()
    ]
    budgets = {"small": 50, "middle": 500, "large": 5000}
    curves = [{"campaign_id": name, **point} for name in budgets for point in points]
    curves.append({"campaign_id": "empty", "bid": 1, "spend": 0, "clicks": 0})
    pacer = Pacer(
        [campaign(*row) for row in budgets.items()]
        + [campaign("empty", initial_bid=7)],
        curves,
    )

    small, middle, large, empty = pacer.tick(JUNE)["bid"]

    assert (
        0.5 < small < 1 and 2 < middle < 3 and large == pytest.approx(3) and empty == 7
    )
