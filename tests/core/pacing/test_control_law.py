"""What is learned from other sources than a campaign's own spend, and how a budget ends."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from autobid import Pacer
from tests.core.helpers import JUNE, TICK, Market, campaign, curve, event


def run(pacer, hours, events_at, now=JUNE):
    pacer.tick(now)
    for tick in range(4 * hours):
        if events := events_at(now + TICK / 2, tick):
            assert pacer.observe(events).is_empty()
        now += TICK
        bids = pacer.tick(now, complete_through=now)
    return dict(bids.select("campaign_id", "bid").iter_rows())


def test_a_small_campaign_follows_its_own_market_and_no_other():
    busy = [f"busy{number}" for number in range(10)]
    budgets = dict.fromkeys(busy, 1920) | {"neighbour": 480, "stranger": 480}
    pacer = Pacer(
        [
            campaign(name, budget, market="b" if name == "stranger" else "a")
            for name, budget in budgets.items()
        ],
        [point for name, budget in budgets.items() for point in curve(name, budget)],
    )

    def clicks(time, tick):
        """The busy campaigns get twice the clicks of their curves; the others just as many."""
        return [
            event(time, 2 / 3, name)
            for name in busy * 2 + ["neighbour", "stranger"] * (tick % 4 == 1)
        ]

    bids = run(pacer, 12, clicks)

    assert bids["stranger"] == pytest.approx(1, abs=0.03)
    assert bids["neighbour"] < 0.96 * bids["stranger"]


def test_dear_clicks_raise_a_bid_before_spend_has_fallen():
    pacer = Pacer(
        [campaign(name, 240, market=name) for name in ("usual", "dear")],
        [
            point | {"clicks": 2 * point["spend"] / point["bid"] ** 0.5}
            for name in ("usual", "dear")
            for point in curve(name, 240)
        ],
    )

    def clicks(time, tick):
        """Both spend $8 a day, as their curves say."""
        return [
            event(time, cost, name)
            for name, cost, every in (("usual", 0.5, 6), ("dear", 2 / 3, 8))
            if tick % every == 0
        ]

    bids = run(pacer, 24, clicks)

    assert bids["dear"] > 1.02 * bids["usual"]


@pytest.mark.parametrize(("days_left", "saved"), [(1.5, True), (0.9, False)])
def test_no_one_click_can_finish_a_budget_before_its_last_day(days_left, saved):
    now = JUNE + timedelta(days=30 - days_left)
    pacer = Pacer([campaign(budget=20)], curve(spend_at_one=20))
    pacer.observe([event(JUNE, 19.3)])

    bid = run(pacer, 6, lambda time, tick: [], now)["c"]

    assert (bid < 0.7) == saved


def test_batches_of_impressions_that_come_late_do_not_shake_a_bid():
    market = Market(
        [campaign(budget=100_000)], curve(spend_at_one=100_000), 100_000, seed=1
    )
    random, late = np.random.default_rng(2), []
    for _ in range(3 * 96):
        events = market.events()
        held = (pl.col("type") == "impression") & pl.lit(bool(random.random() < 0.15))
        late.append(events.filter(held))
        market.step(pl.concat([events.filter(~held), *late[-4:-3]]), vouch=True)

    bids = np.array(market.history[96:])[:, 0]

    assert np.count_nonzero(np.diff(bids)) < 0.05 * len(bids)
    assert bids == pytest.approx(1, abs=0.06)
