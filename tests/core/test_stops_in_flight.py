"""Stops between ticks count the spend in flight, and each charge once."""

from datetime import timedelta

import pytest

from autobid import Pacer
from autobid.core.base.reasons import Reason
from autobid.core.campaigns.switches import Switch
from tests.core.helpers import (
    JUNE,
    TICK,
    Market,
    alert_kinds,
    campaign,
    curve,
    event,
    only,
)

MOMENT = timedelta(seconds=1)


@pytest.fixture(params=["budget", "daily_cap"])
def stalled(request):
    """Four hours of spend are in flight. Also gives what the ledger leaves of the limit."""
    terms = {"daily_cap": 1500} if request.param == "daily_cap" else {}
    market = Market([campaign(budget=30_000, **terms)], curve("c", 30_000), 30_000)
    market.run(8)
    market.run(4, events=[])
    row = only(market.pacer.explain())
    assert row["in_flight_micros"] > 100_000_000
    left = terms.get("daily_cap", 30_000) - row["spent_micros"] / 1e6
    return market, left, row["in_flight_micros"] / 1e6


def charge(market, time, cost):
    """Returns the campaign's terms after any urgent change."""
    market.pacer.observe([event(time, round(cost, 6))])
    market.pacer.pending()
    return only(market.pacer.explain())


def test_a_new_charge_stops_a_campaign_whose_rest_is_in_flight(stalled):
    market, left, in_flight = stalled

    assert charge(market, market.now + MOMENT, left - in_flight - 1)["bid_micros"] > 0
    row = charge(market, market.now + MOMENT, 2)

    assert row["bid_micros"] == 0
    assert row["reason"] == Reason.SPENT_IN_FLIGHT.text


def test_a_late_charge_replaces_its_estimate(stalled):
    market, left, in_flight = stalled

    row = charge(market, market.now - TICK, in_flight / 2)
    assert row["in_flight_micros"] / 1e6 == pytest.approx(in_flight / 2)
    assert charge(market, market.now + MOMENT, left - in_flight - 1)["bid_micros"] > 0
    assert charge(market, market.now + MOMENT, 2)["bid_micros"] == 0


def test_a_stop_on_an_estimate_ends_when_the_charges_turn_out_lower(stalled):
    market, left, in_flight = stalled
    assert charge(market, market.now + MOMENT, left - in_flight + 1)["bid_micros"] == 0

    charge(market, market.now - TICK, in_flight / 10)
    market.step([], vouch=True)

    assert market.bid > 0


def test_nothing_between_ticks_wakes_a_resting_campaign():
    market = Market([campaign(min_bid=2)], curve())
    while market.bid > 0:
        market.step()
    engine = market.pacer._engine

    for switch in (Switch("revert", bids={"c": 3_000_000}), Switch("resume")):
        engine.switch(switch)
        row = charge(market, market.now + MOMENT, 0.01)
        assert (row["bid_micros"], row["reason"]) == (0, Reason.RESTING.text)


def test_clicks_while_a_campaign_rests_are_no_spend_after_a_stop():
    market = Market([campaign(min_bid=4)], curve())
    while market.run(1).any():
        pass

    market.step([event(market.now + MOMENT, 0.01)])

    assert not market.history[-2].any()
    assert "spend_after_stop" not in alert_kinds(market.pacer)


@pytest.mark.parametrize(
    ("clicked_hours", "alerts"), [(None, False), (-1, False), (1, True)]
)
def test_a_conversion_is_spend_after_a_stop_only_if_its_click_is(clicked_hours, alerts):
    stopped = JUNE + timedelta(hours=2)
    pacer = Pacer([campaign(billing="cpa", end=stopped.isoformat())], curve())
    pacer.tick(JUNE)
    pacer.tick(stopped)
    converted = stopped + timedelta(hours=2)
    clicked = clicked_hours and (stopped + timedelta(hours=clicked_hours)).isoformat()

    pacer.observe([event(converted, 1, type="conversion", clicked_at=clicked)])
    pacer.tick(converted)

    assert ("spend_after_stop" in alert_kinds(pacer)) == alerts
