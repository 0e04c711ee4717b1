"""Faults of time and money that pacing systems have had, each with its right outcome."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from autobid import InputError, Pacer
from autobid.core.policy import Policy
from tests.core.helpers import (
    JUNE,
    TICK,
    alert_kinds,
    campaign,
    curve,
    event,
    only,
    utc,
)


def test_a_click_belongs_to_its_local_day_and_period():
    pacer = Pacer([campaign(timezone="America/Sao_Paulo")])
    pacer.tick(utc("2026-07-01 00:45"))
    pacer.observe([event(utc("2026-07-01 01:00"), 5)])

    assert only(pacer.tick(utc("2026-07-01 01:00")))["spent"] == 5
    assert only(pacer.tick(utc("2026-07-01 02:45")))["spent"] == 5
    assert only(pacer.tick(utc("2026-07-01 03:00")))["spent"] == 0


@pytest.mark.parametrize(
    ("midnight", "ticks"), [("2026-03-08 05:00", 92), ("2026-11-01 04:00", 100)]
)
def test_days_of_a_clock_change_are_short_or_long(midnight, ticks):
    pacer = Pacer(
        [campaign(period="day", start="2026-03-01", timezone="America/New_York")]
    )
    pacer.observe([event(utc(midnight), 5)])

    spent = [only(pacer.tick(utc(midnight) + n * TICK))["spent"] for n in range(104)]

    assert spent == [5] * ticks + [0] * (104 - ticks)


def test_a_rolling_period_keeps_its_local_start_time_across_a_clock_change():
    pacer = Pacer(
        [
            campaign(
                period="rolling_30d",
                start="2026-02-20 10:00",
                timezone="America/New_York",
            )
        ]
    )
    pacer.observe([event(utc("2026-03-20 00:00"), 5)])

    assert only(pacer.tick(utc("2026-03-22 13:45")))["spent"] == 5
    assert only(pacer.tick(utc("2026-03-22 14:00")))["spent"] == 0


@pytest.mark.parametrize("day", ["2026-01-14", "2026-07-14"])
def test_a_schedule_keeps_its_local_hours_all_year(day):
    pacer = Pacer(
        [campaign(start="2026-01-01", timezone="Europe/Vienna", schedule="12:00-24:00")]
    )
    midnight = utc(day).replace(tzinfo=ZoneInfo("Europe/Vienna"))

    serving = [only(pacer.tick(midnight + n * TICK))["bid"] > 0 for n in range(97)]

    assert serving == [False] * 48 + [True] * 48 + [False]


def test_a_crossed_budget_is_stopped_between_ticks_and_only_once():
    pacer = Pacer([campaign(budget=100), campaign("other")])
    pacer.tick(utc("2026-06-10 12:00"))
    pacer.observe([event(utc("2026-06-10 12:00:30"), 99)])
    assert pacer.pending().is_empty()

    pacer.observe([event(utc("2026-06-10 12:01"), 4)])

    assert only(pacer.pending()) == {
        "campaign_id": "c", "bid": 0, "changed": True, "reason": "budget exhausted", "spent": 103,
    }  # fmt: skip
    assert pacer.pending().is_empty()
    assert pacer.tick(utc("2026-06-10 12:15")).row(0)[1:3] == (0, False)


def test_a_charge_that_comes_just_before_a_tick_but_is_dated_after_it_is_urgent():
    pacer = Pacer([campaign(budget=100)])
    pacer.observe([event(JUNE + timedelta(seconds=1), 100)])
    assert only(pacer.tick(JUNE))["bid"] > 0

    assert only(pacer.pending())["spent"] == 100


def test_a_daily_cap_stops_at_once_and_lifts_at_local_midnight():
    pacer = Pacer([campaign(daily_cap=10, timezone="Asia/Tokyo")])
    pacer.tick(utc("2026-06-10 12:00"))
    pacer.observe([event(utc("2026-06-10 12:01"), 10)])

    assert only(pacer.pending())["reason"] == "daily cap reached"
    assert only(pacer.tick(utc("2026-06-10 14:45")))["bid"] == 0
    assert only(pacer.tick(utc("2026-06-10 15:00")))["bid"] > 0


def test_a_repeated_charge_counts_once_and_a_refund_may_reuse_its_id():
    pacer = Pacer([campaign()])
    click = event(JUNE, 5, event_id="x")
    pacer.observe([click, click])
    pacer.tick(JUNE)
    pacer.observe([{**click, "time": "2026-06-20"}])
    assert only(pacer.tick(utc("2026-06-21")))["spent"] == 5

    pacer.observe([event(utc("2026-06-21"), 2, type="refund", event_id="x")] * 2)
    assert only(pacer.tick(utc("2026-06-22")))["spent"] == 3


def test_a_refund_counts_in_the_period_of_its_charge():
    pacer = Pacer([campaign()])
    pacer.observe([event(utc("2026-06-30"), 5), event(utc("2026-07-01"), 7)])
    pacer.observe([event(utc("2026-07-02"), 5, type="refund", charged_at="2026-06-30")])

    assert only(pacer.tick(utc("2026-07-03")))["spent"] == 7


def test_a_raised_budget_resumes_and_a_cut_one_stops():
    pacer = Pacer([campaign(budget=100)], curve(spend_at_one=100))
    pacer.tick(JUNE)
    pacer.observe([event(utc("2026-06-10"), 100)])
    assert only(pacer.tick(utc("2026-06-10")))["bid"] == 0

    pacer.update(campaigns=[campaign(budget=200)])
    assert only(pacer.tick(utc("2026-06-10 00:15")))["bid"] > 0

    pacer.update(campaigns=[campaign(budget=90)])
    assert only(pacer.pending())["reason"] == "budget exhausted"


def test_yen_stay_exact_and_a_mistyped_currency_is_named():
    pacer = Pacer([campaign(budget=5000, currency="JPY")])
    pacer.observe([event(JUNE, 4999)])
    assert only(pacer.tick(JUNE))["bid"] > 0
    pacer.observe([event(JUNE, 1)])
    assert only(pacer.pending())["spent"] == 5000

    with pytest.raises(InputError, match="JPN"):
        Pacer([campaign(currency="JPN")])


def test_a_change_of_currency_is_refused_and_changes_nothing():
    pacer = Pacer([campaign()])

    with pytest.raises(InputError, match=r"row 2.*currency is 'EUR'"):
        pacer.update(campaigns=[campaign("new"), campaign(currency="EUR")])

    assert pacer.tick(JUNE)["campaign_id"].to_list() == ["c"]


def test_events_wait_for_their_campaign():
    pacer = Pacer([campaign("other")])
    assert pacer.observe([event(JUNE, 5)]).is_empty()
    pacer.tick(JUNE + 8 * TICK)
    assert "unknown_campaign" in alert_kinds(pacer)

    pacer.update(campaigns=[campaign()])

    assert pacer.tick(JUNE + 9 * TICK)["spent"].to_list() == [0, 5]
    assert "unknown_campaign" not in alert_kinds(pacer)


def test_only_so_many_charges_may_wait():
    pacer = Pacer([campaign()], policy=Policy(max_waiting_charges=2))

    set_aside = pacer.observe(
        [event(JUNE, 1, "unknown") for _ in range(3)] + [event(JUNE, 1)]
    )

    assert "campaign is unknown" in only(set_aside)["problem"]
    assert only(pacer.tick(JUNE))["spent"] == 1


def test_bad_events_are_set_aside_and_the_rest_count():
    pacer = Pacer([campaign()])
    now = utc("2026-08-10")
    pacer.tick(now)
    bad = [
        event(now, float("nan")),
        event(now + timedelta(days=900), 1),
        event(now, float("inf")),
        event(now - timedelta(days=36), 1),
        event(now, -1),
    ]

    set_aside = pacer.observe([*bad, event(now, 2.5)])

    assert set_aside["event_id"].to_list() == [row["event_id"] for row in bad]
    for problem, cause in zip(
        set_aside["problem"], ("cost", "ahead", "cost", "too old", "cost"), strict=True
    ):
        assert cause in problem
    assert only(pacer.tick(now + TICK))["spent"] == 2.5


def test_an_event_waits_for_its_time():
    pacer = Pacer([campaign()])
    pacer.observe(
        [event(JUNE + TICK, 1), event(JUNE + TICK + timedelta(microseconds=1), 2)]
    )

    assert [only(pacer.tick(JUNE + n * TICK))["spent"] for n in range(3)] == [0, 1, 3]


@pytest.mark.parametrize(("prorate", "budget"), [(True, 300), (False, 3000)])
def test_a_short_first_month_gets_its_share(prorate, budget):
    pacer = Pacer([campaign(start="2026-06-28 15:00")], policy=Policy(prorate=prorate))
    pacer.observe(
        [event(utc("2026-06-29"), budget - 0.01), event(utc("2026-06-30"), 0.01)]
    )

    assert only(pacer.tick(utc("2026-06-29")))["bid"] > 0
    assert only(pacer.tick(utc("2026-06-30")))["bid"] == 0
    assert only(pacer.tick(utc("2026-07-01")))["bid"] > 0


def test_a_late_click_counts_in_its_own_period():
    pacer = Pacer([campaign(budget=10)])
    pacer.tick(utc("2026-07-01 00:15"))
    pacer.observe([event(utc("2026-06-30 23:59"), 50)])

    assert pacer.pending().is_empty()
    assert only(pacer.tick(utc("2026-07-01 00:30")))["spent"] == 0


def test_a_new_kind_of_period_and_its_budget_start_with_the_next_period():
    pacer = Pacer([campaign(budget=100, period="day")])
    pacer.tick(utc("2026-06-10 10:00"))
    pacer.update(campaigns=[campaign(budget=3000, period="calendar_month")])
    pacer.observe([event(utc("2026-06-10 10:01"), 100)])

    assert only(pacer.tick(utc("2026-06-10 10:15")))["bid"] == 0
    assert only(pacer.tick(utc("2026-06-11")))["spent"] == 0
    assert only(pacer.explain())["budget_micros"] == 2000 * 10**6


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_a_change_of_zone_gives_no_extra_period(zone):
    pacer = Pacer([campaign()])
    pacer.tick(utc("2026-06-10"))
    pacer.update(campaigns=[campaign(timezone=zone)])
    pacer.observe(
        [event(utc("2026-06-30 23:00"), 1), event(utc("2026-07-01 01:00"), 2)]
    )

    assert only(pacer.tick(utc("2026-06-30 23:45")))["spent"] == 1
    assert only(pacer.tick(utc("2026-07-01 01:00")))["spent"] == 2
    assert only(pacer.tick(utc("2026-07-20")))["spent"] == 2
    assert only(pacer.explain())["budget_micros"] == 3000 * 10**6


def test_explicit_periods_override_and_carry_over():
    budgets = [
        {
            "campaign_id": "c",
            "from": "2026-07-01",
            "to": "2026-07-16",
            "budget": 500,
            "carry_over": True,
        }
    ]
    pacer = Pacer([campaign()], budgets=budgets)
    pacer.observe([event(JUNE, 2900)])
    pacer.tick(JUNE)

    def budget_at(time):
        pacer.tick(utc(time))
        return only(pacer.explain())["budget_micros"] / 10**6

    assert budget_at("2026-07-01") == 600
    pacer.observe([event(utc("2026-06-30"), 30)])
    assert budget_at("2026-07-02") == 570
    assert budget_at("2026-07-16") == pytest.approx(3000 * 16 / 31)


def test_a_balance_stands_for_the_events_up_to_its_time():
    pacer = Pacer([campaign()], policy=Policy(require_opening_spend=True))
    pacer.observe(
        [event(utc("2026-06-10 09:00"), 5), event(utc("2026-06-10 11:00"), 7)]
    )
    pacer.tick(utc("2026-06-10 12:00"))
    assert not only(pacer.explain())["live"]
    assert "opening_spend_missing" in alert_kinds(pacer)

    for _ in range(2):
        pacer.update(
            balances=[{"campaign_id": "c", "as_of": "2026-06-10 10:00", "spent": 1000}]
        )
    pacer.observe([event(utc("2026-06-10 09:30"), 3)])

    assert only(pacer.tick(utc("2026-06-10 12:15")))["spent"] == 1007
    assert only(pacer.explain())["live"]


def test_unknown_spend_is_never_carried_over():
    budgets = [
        {
            "campaign_id": "c",
            "from": "2026-07-01",
            "to": "2026-08-01",
            "budget": 500,
            "carry_over": True,
        }
    ]
    pacer = Pacer(
        [campaign()], budgets=budgets, policy=Policy(require_opening_spend=True)
    )
    pacer.tick(utc("2026-06-30"))

    pacer.tick(utc("2026-07-01"))

    assert pacer.explain().select("live", "budget_micros").row(0) == (True, 500 * 10**6)


def test_a_campaign_whose_charges_were_turned_away_needs_its_opening_spend():
    pacer = Pacer(
        [campaign("other")],
        policy=Policy(require_opening_spend=True, max_waiting_charges=0),
    )
    pacer.tick(JUNE)
    assert pacer.observe([event(JUNE + TICK, 5)]).height == 1

    pacer.update(campaigns=[campaign()])
    pacer.tick(JUNE + 2 * TICK)

    assert pacer.explain()["live"].to_list() == [True, False]


def test_the_pieces_of_a_flight_share_its_budget():
    budgets = [
        {"campaign_id": "c", "from": "2026-06-03", "to": "2026-06-09", "budget": 7}
    ]
    pacer = Pacer(
        [campaign(budget=1000, period="flight", end="2026-06-11")], budgets=budgets
    )

    def budget_on(day):
        pacer.tick(JUNE + timedelta(days=day))
        return only(pacer.explain())["budget_micros"] / 10**6

    assert [budget_on(day) for day in (0, 4, 9)] == [496.5, 7, 1000]


def test_a_long_flight_keeps_spend_that_is_older_than_the_memory_of_charges():
    flight = campaign(period="flight", end="2026-12-01")
    pacer = Pacer([flight])
    pacer.observe([event(JUNE, 5)])
    pacer.tick(JUNE)
    pacer.tick(utc("2026-09-01"))

    pacer.update(campaigns=[{**flight, "start": "2026-05-20"}])

    assert only(pacer.tick(utc("2026-09-02")))["spent"] == 5
    assert only(pacer.tick(utc("2027-01-01"))) | {"changed": 0} == {
        "campaign_id": "c", "bid": 0, "changed": 0, "reason": "ended", "spent": 5,
    }  # fmt: skip


def test_spend_that_goes_on_after_a_stop_alerts():
    pacer = Pacer([campaign(status="paused")])
    pacer.tick(JUNE)
    pacer.observe([event(JUNE + TICK / 2, 1)])
    pacer.tick(JUNE + TICK)
    assert "spend_after_stop" not in alert_kinds(pacer)

    pacer.observe([event(JUNE + 2 * TICK, 1)])
    pacer.tick(JUNE + 2 * TICK)
    assert "spend_after_stop" in alert_kinds(pacer)


def test_ticks_need_aware_times_in_order():
    pacer = Pacer([campaign()])
    pacer.tick(JUNE)

    with pytest.raises(InputError, match="time zone"):
        pacer.tick(JUNE.replace(tzinfo=None))
    with pytest.raises(InputError, match="time order"):
        pacer.tick(JUNE - TICK)
