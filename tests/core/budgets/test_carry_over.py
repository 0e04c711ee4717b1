"""What is carried follows from the charges, whenever they and the ticks came."""

import pytest

from autobid import Pacer
from tests.core.helpers import JUNE, campaign, event, only
from tests.service.history_writer.reports import DOLLAR, day


def carrying_pacer():
    row = {"campaign_id": "c", "budget": 100, "carry_over": True}
    rows = [row | {"from": day(on), "to": day(on + 1)} for on in range(1, 8)]
    pacer = Pacer([campaign(budget=100, period="day")], budgets=rows)
    pacer.tick(JUNE)
    return pacer


@pytest.mark.parametrize("tick_days", [[], [3], [2, 3, 4]])
def test_carry_over_passes_through_periods_without_a_tick(tick_days):
    pacer = carrying_pacer()
    pacer.observe([event(day(1, 5), 30), event(day(3, 5), 150)])
    for on in [*tick_days, 5]:
        pacer.tick(day(on))

    assert only(pacer.explain())["budget_micros"] == (500 - 180) * DOLLAR


@pytest.mark.parametrize(
    ("on", "late", "stops"), [(2, 60, True), (1, 60, True), (2, 40, False)]
)
def test_a_late_charge_that_shrinks_a_carry_over_stops_between_ticks(on, late, stops):
    pacer = carrying_pacer()
    pacer.observe([event(day(3, 1), 250)])
    assert only(pacer.tick(day(3, 2)))["bid"] > 0

    pacer.observe([event(day(on, 5), late)])

    assert pacer.pending()["reason"].to_list() == ["budget exhausted"] * stops


def test_a_refund_between_ticks_keeps_a_campaign_from_stopping():
    pacer = Pacer([campaign(budget=100)])
    pacer.tick(JUNE)
    pacer.observe([event(day(1, 0.1), 120), event(day(1, 0.2), 80, type="refund")])

    assert pacer.pending().is_empty()
