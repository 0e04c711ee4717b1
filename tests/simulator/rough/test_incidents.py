"""Late charges, floors and cold starts in a closed loop, on default settings."""

from dataclasses import replace

import numpy as np
import pytest

from autobid.core.base.money import MICROS
from autobid.core.base.reasons import NOT_RUNNING, OUT_OF_MONEY, Reason
from autobid.core.campaigns.switches import Switch
from autobid.core.policy import Policy
from autobid_sim.rough.case import Case
from autobid_sim.rough.judge import judge, lasted, value
from autobid_sim.rough.loop import run_case
from autobid_sim.rough.truth import TrueMarket

NIGHTLY = Case(delay="nightly", delay_hours=6)
CONVERSIONS = Case(billing="cpa", delay="random", delay_hours=48)
HALF_AN_HOUR_LATE = Case(delay="steady", delay_hours=0.5)
RESERVE = Case(reserve=2, offered=60_000)
HIGH_FLOOR = Case(hours=168, budget=700, min_bid=2.5)
QUIET_NIGHTS = Case(period="day", hours=72, budget=100, initial_bid=1, dead_hours=8)

every_curve = pytest.mark.parametrize("curve", [1, 0.7, 1.3])


def assert_right(recording):
    """The four limits as they stand: these budgets are too large to need an allowance."""
    assert recording.delivered.min() >= 0.95
    assert recording.delivered.max() <= 1.05
    assert lasted(recording).min() >= 0.85
    if not recording.truth.floor_binds:
        assert value(recording).min() >= 0.9
        assert recording.bid.max() <= 2.5 * recording.truth.best_bid


def assert_even(recording):
    """Spend never strays from its plan by more than a tenth of the budget."""
    spent = recording.spend.cumsum(axis=0) / recording.case.budget
    planned = recording.truth.traffic.cumsum()[:, None]
    assert np.abs(spent - planned).max() <= 0.1


def short_flight(hours, initial_bid):
    sizes = {"hours": hours, "budget": 1000 * hours, "offered": 3_600_000}
    return Case(curve=None, initial_bid=initial_bid, **sizes)


@every_curve
@pytest.mark.parametrize(
    "feed", [{}, {"impressions": "prompt"}, {"heartbeats": False}], ids=str
)
def test_charges_in_one_batch_the_next_morning(feed, curve):
    assert_right(run_case(replace(NIGHTLY, curve=curve, **feed)))


@every_curve
@pytest.mark.parametrize(
    "feed",
    [
        {},
        {"dated": "conversion+clicked_at"},
        {"dated": "conversion", "impressions": "prompt"},
    ],
    ids=str,
)
def test_conversions_that_take_two_days(feed, curve):
    """A fifth of the budget is still in flight at the end, so one campaign may fall short."""
    recording = run_case(replace(CONVERSIONS, curve=curve, **feed))
    verdict = judge(recording)

    assert not verdict.excuses
    assert verdict.holds, str(verdict)
    assert recording.delivered.mean() >= 0.95
    assert recording.delivered.max() <= 1.05


@every_curve
def test_a_daily_budget_with_clicks_half_an_hour_late(curve):
    sizes = {"period": "day", "hours": 144, "budget": 2000, "offered": 300_000}
    recording = run_case(replace(HALF_AN_HOUR_LATE, curve=curve, **sizes))

    assert_right(recording)
    assert recording.delivered[1:].min() >= 0.97
    assert recording.delivered[1:].max() <= 1.03


@every_curve
def test_a_large_short_flight_stops_on_spend_in_flight(curve):
    sizes = {"hours": 6, "budget": 2_000_000, "offered": 1.2e9}
    assert_right(run_case(replace(HALF_AN_HOUR_LATE, curve=curve, **sizes)))


@pytest.mark.parametrize("curve", [None, 1, 0.7, 1.3])
@pytest.mark.parametrize("impressions", ["none", "prompt"])
def test_silence_under_a_reserve_is_no_stall(impressions, curve):
    case = replace(RESERVE, curve=curve, initial_bid=1.1, impressions=impressions)
    recording = run_case(case)

    assert recording.truth.pace(2) == pytest.approx(35, rel=0.01)
    assert_right(recording)
    assert "feed_stalled" not in recording.alert_kinds


@every_curve
@pytest.mark.parametrize("max_bid", [None, 2.5], ids=["floor", "manual"])
def test_a_floor_that_is_too_high_serves_part_of_the_time(max_bid, curve):
    recording = run_case(replace(HIGH_FLOOR, max_bid=max_bid, curve=curve))

    assert_right(recording)
    assert_even(recording)
    bids = recording.bid[:500]
    assert bids[bids > 0].min() >= recording.truth.floor
    reasons = set(recording.reason[:500][bids == 0].tolist())
    assert len(reasons) == 1
    assert reasons.isdisjoint({Reason.TRACKING, *OUT_OF_MONEY, *NOT_RUNNING})


@every_curve
@pytest.mark.parametrize("action", ["freeze", "revert"])
def test_a_switch_holds_the_share_of_time_at_a_floor(action, curve):
    floor_micros = round(TrueMarket(HIGH_FLOOR).floor * MICROS)

    def throw_after_two_days(engine, tick):
        if tick == 192:
            listed = engine.campaign_ids if action == "revert" else []
            engine.switch(Switch(action, bids=dict.fromkeys(listed, floor_micros)))

    case = replace(HIGH_FLOOR, curve=curve)
    recording = run_case(case, before_tick=throw_after_two_days)

    right_share = 1 / recording.truth.pace(recording.truth.floor)
    served_share = (recording.bid[192:576] > 0).mean(axis=0)
    assert served_share == pytest.approx(right_share, rel=0.25)
    assert recording.delivered.max() <= 1.05


@every_curve
def test_coming_back_on_at_a_floor_is_no_raise_while_the_feed_stands_still(curve):
    stalls = {"delay": "batch", "delay_hours": 6, "complete_through": True}
    recording = run_case(replace(HIGH_FLOOR, curve=curve, heartbeats=False, **stalls))

    assert_right(recording)
    assert_even(recording)


@pytest.mark.parametrize("curve", [None, 1, 0.7, 1.3])
def test_a_quiet_first_night_does_not_run_the_bid_up(curve):
    """A day has only 180 clicks, so the judge's allowance for chance applies."""
    recording = run_case(replace(QUIET_NIGHTS, curve=curve))
    verdict = judge(recording)

    assert not verdict.excuses
    assert verdict.holds, str(verdict)
    assert lasted(recording)[0].mean() >= 0.8
    assert value(recording)[0].mean() >= 0.85
    assert recording.delivered.mean(axis=1).min() >= 0.95


@pytest.mark.parametrize("initial_bid", [0.25, 4])
def test_six_hours_are_enough_to_correct_a_first_bid(initial_bid):
    recording = run_case(short_flight(6, initial_bid))

    assert recording.delivered.min() >= 0.9
    assert recording.delivered.max() <= 1.05
    assert lasted(recording).min() >= 0.7


@pytest.mark.parametrize(("hours", "initial_bid"), [(1, 0.25), (3, 4)])
def test_steps_scale_to_a_short_period(hours, initial_bid):
    recording = run_case(short_flight(hours, initial_bid))
    first = recording.bid[0]
    third = recording.bid[2]

    assert third.all()
    assert (
        np.maximum(third / first, first / third).min() > 1.01 * Policy().step_ratio ** 2
    )
    assert recording.delivered.max() <= 1.05
