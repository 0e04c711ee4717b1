"""Events with no cost, another currency, a wrong time or a reused id."""

from datetime import timedelta

import pytest

from autobid import Pacer
from tests.core.helpers import JUNE, TICK, alert_kinds, campaign, event, only, utc
from tests.service.helpers import daemon

HOUR = timedelta(hours=1)


def started(**terms):
    pacer = Pacer([campaign(initial_bid=2, **terms)])
    pacer.tick(JUNE)
    return pacer


@pytest.mark.parametrize("cost", [None, "n/a"])
@pytest.mark.parametrize(
    ("billing", "kind", "more"),
    [
        ("cpc", "click", {"count": 20}),
        ("cpa", "conversion", {"count": 20}),
        ("cpm", "impression", {"count": 2000, "pctr": 0.01}),
    ],
)
def test_billed_events_without_a_cost_stop_the_campaign(cost, billing, kind, more):
    pacer = started(budget=30, billing=billing)

    pacer.observe([event(JUNE + TICK, cost, type=kind, **more)])

    assert only(pacer.pending())["reason"] == "budget exhausted"
    assert only(pacer.tick(JUNE + TICK))["bid"] == 0
    assert "cost_missing" in alert_kinds(pacer)
    assert pacer._engine.postings()["delivered_micros"].sum() == 0


def test_an_explicit_zero_and_an_unbilled_type_are_free():
    pacer = started()
    pacer.observe([event(JUNE, 0), event(JUNE, None, type="impression", count=99)])

    assert only(pacer.tick(JUNE + TICK))["spent"] == 0
    assert "cost_missing" not in alert_kinds(pacer)


@pytest.mark.parametrize("price", [0, 0.7])
@pytest.mark.parametrize("ticks_between", [False, True])
@pytest.mark.parametrize("order", [1, -1], ids=["priced last", "priced first"])
def test_a_priced_copy_replaces_the_estimate(price, ticks_between, order):
    pacer = started()
    copies = [event(JUNE, cost, event_id="x") for cost in (None, price)][::order]
    for number, copy in enumerate(copies * 2):
        assert pacer.observe([copy]).is_empty()
        if ticks_between:
            pacer.tick(JUNE + number * TICK)

    assert only(pacer.tick(JUNE + HOUR))["spent"] == price
    assert "cost_missing" not in alert_kinds(pacer)


def test_another_currency_is_set_aside_and_its_correction_counts():
    pacer = started()
    yen = event(JUNE, 500, currency="JPY")

    assert "currency" in only(pacer.observe([yen]))["problem"]
    assert pacer.observe([yen | {"cost": 3, "currency": "usd"}]).is_empty()
    assert only(pacer.tick(JUNE + TICK))["spent"] == 3


async def test_another_currency_is_found_when_the_campaign_comes_later(tmp_path):
    yen = event(JUNE, 500, "late", currency="JPY")
    async with daemon(tmp_path) as rig:
        await rig.load(campaigns=[campaign()])
        await rig.send([yen])
        await rig.tick()
        await rig.load(campaigns=[campaign("late")])
        await rig.tick()
        assert "event_conflict" in rig.alerts
        await rig.send([yen | {"cost": 3, "currency": "USD"}])
        await rig.tick()

        assert rig.booked == {"late": 3_000_000}
        assert ["currency" in it.problem for it in await rig.dead_letters()] == [True]


async def test_a_charge_dated_ahead_counts_on_arrival_and_only_there(tmp_path):
    evening = utc("2026-06-01 20:00")
    ahead = event(evening + 9 * HOUR, 100)
    async with daemon(tmp_path, evening) as rig:
        await rig.load(campaigns=[campaign(budget=100, period="day")])
        await rig.tick()
        await rig.send([ahead])
        assert await rig.tick() == {"c": 0}
        assert "hours ahead" in rig.alerts["clock_ahead"].message

        await rig.send([ahead])
        await rig.tick(evening + 10 * HOUR)
        assert rig.column("spent_micros") == {"c": 0}
        assert rig.booked == {"c": 100_000_000}


def test_a_refund_with_a_clicks_id_goes_to_that_clicks_period():
    pacer = started(budget=100, period="day")
    pacer.observe([event(JUNE + HOUR, 50, event_id="x")])
    pacer.tick(utc("2026-06-02"))
    noon = utc("2026-06-02 12:00")
    pacer.observe([event(noon, 100), event(noon, 50, type="refund", event_id="x")])

    assert only(pacer.pending())["reason"] == "budget exhausted"
    assert only(pacer.tick(noon))["spent"] == 100


def test_a_click_can_be_refunded_in_parts():
    pacer = started()
    refunds = [event(JUNE, cost, type="refund", event_id="x") for cost in (3, 4)]
    pacer.observe([event(JUNE, 10, event_id="x"), *refunds])
    pacer.tick(JUNE)
    pacer.observe(refunds)

    assert only(pacer.tick(JUNE + TICK))["spent"] == 3


@pytest.mark.parametrize("second", [6, 0])
def test_a_repeat_with_another_cost_is_set_aside(second):
    pacer = started()
    clicks = [event(JUNE, cost, event_id="x") for cost in (5, second)]

    assert "another cost" in only(pacer.observe(clicks))["problem"]
    assert only(pacer.tick(JUNE + TICK))["spent"] == 5
    assert "event_conflict" in alert_kinds(pacer)
