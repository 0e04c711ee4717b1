"""An edit or switch starts a campaign as promptly as one stops it."""

from datetime import timedelta

import pytest

from autobid import Pacer
from autobid.core.base.reasons import Reason
from autobid.core.policy import Policy
from tests.core.helpers import JUNE, TICK, campaign, curve, event
from tests.service.helpers import daemon, eventually, traffic_at

MINUTE = timedelta(minutes=1)
UNPAUSE = {"status": "active"}


def edit(pacer, now=None, **cells):
    pacer.update([{"campaign_id": "c"} | cells])
    return dict(pacer.pending(now).select("campaign_id", "bid").iter_rows())


def ticked(*campaigns, **tables):
    pacer = Pacer(list(campaigns), **tables)
    pacer.tick(JUNE, JUNE)
    return pacer


@pytest.mark.parametrize("limit", ["budget", "daily_cap"])
def test_a_top_up_starts_a_campaign_once_it_covers_what_was_spent(limit):
    pacer = ticked(campaign(initial_bid=2) | {limit: 100})
    pacer.observe([event(JUNE + MINUTE, 150)])
    assert pacer.pending()["bid"].to_list() == [0]

    assert edit(pacer, **{limit: 150}) == {}
    assert edit(pacer, **{limit: 200}) == {"c": 2}
    assert pacer.pending().is_empty()
    pacer.observe([event(JUNE + 2 * MINUTE, 50)])
    assert pacer.pending()["bid"].to_list() == [0]


@pytest.mark.parametrize(
    ("cells", "started"),
    [
        ({}, {"c": 2}),
        ({"max_bid": 0.5}, {"c": 0.5}),
        ({"min_bid": 3}, {"c": 3}),
        ({"schedule": "12-24"}, {}),
        ({"start": "2026-06-02"}, {}),
    ],
)
def test_an_unpaused_campaign_starts_within_its_limits_and_hours(cells, started):
    pacer = ticked(campaign(initial_bid=2))
    assert edit(pacer, status="paused") == {"c": 0}

    assert edit(pacer, **UNPAUSE, **cells) == started


def test_a_lower_maximum_and_a_closed_schedule_apply_at_once():
    pacer = ticked(campaign(initial_bid=2))

    assert edit(pacer, max_bid=0.5) == {"c": 0.5}
    assert edit(pacer, schedule="12-24") == {"c": 0}
    assert edit(pacer, schedule=None) == {"c": 0.5}


def test_a_new_campaign_follows_its_curve_as_soon_as_that_comes():
    pacer = ticked(campaign("other"))
    soon = JUNE + 5 * MINUTE
    assert edit(pacer, soon, budget=3000, start=JUNE + MINUTE, initial_bid=9) == {
        "c": 9
    }

    pacer.update(curves=curve())
    (bid,) = pacer.pending(soon)["bid"]

    assert bid == pytest.approx(1, rel=0.05)
    assert pacer.tick(JUNE + TICK)["bid"][1] == pytest.approx(bid, rel=0.02)


def test_a_new_campaign_waits_if_its_spend_is_unknown_or_has_used_its_budget():
    pacer = ticked(campaign("other"), policy=Policy(require_opening_spend=True))
    pacer.observe([event(JUNE + MINUTE, 150)])
    pacer.tick(JUNE + TICK)
    assert edit(pacer, **campaign(budget=100)) == {}

    pacer.update([campaign("old", start="2026-05-20", period="rolling_30d")])

    assert pacer.pending().is_empty()


def test_a_resting_campaign_starts_only_when_it_can_afford_to():
    pacer = Pacer([campaign(budget=300, min_bid=1)], curve())
    ticks = (pacer.tick(JUNE + n * TICK, JUNE + n * TICK) for n in range(20))
    assert any(bids["reason"][0] == Reason.RESTING.text for bids in ticks)

    assert edit(pacer, budget=310) == {}
    assert edit(pacer, budget=30_000) == {"c": 1}


def test_spend_in_flight_keeps_a_campaign_stopped_until_a_top_up_covers_it():
    pacer = ticked(campaign(budget=100, initial_bid=2, status="paused"))
    pacer._engine.state.bids.in_flight_micros[:] = 120_000_000

    assert edit(pacer, **UNPAUSE, budget=110) == {}
    assert edit(pacer, budget=200) == {"c": 2}


def test_a_top_up_must_cover_spend_in_flight_and_new_charges_together():
    pacer = ticked(campaign(budget=100, initial_bid=2))
    pacer._engine.state.bids.in_flight_micros[:] = 60_000_000
    pacer.observe([event(JUNE + MINUTE, 60)])
    assert pacer.pending()["reason"].to_list() == [Reason.SPENT_IN_FLIGHT.text]

    assert edit(pacer, budget=110) == {}
    assert edit(pacer, budget=130) == {"c": 2}


def test_spend_after_a_start_between_ticks_neither_alerts_nor_moves_the_bid():
    pacer = Pacer([campaign()], curve())
    now = JUNE
    for _ in range(48):
        (bid,) = pacer.tick(now, now)["bid"]
        pacer.observe(traffic_at({"c": bid * 1e6}, now))
        now += TICK
    edit(pacer, status="paused")
    for _ in range(4):
        pacer.tick(now, now)
        now += TICK

    (started,) = edit(pacer, **UNPAUSE).values()
    pacer.observe(traffic_at({"c": started * 1e6}, now - TICK))

    assert started == bid
    assert pacer.tick(now, now)["bid"][0] == pytest.approx(bid, rel=0.03)
    assert pacer.alerts == []


async def test_the_daemon_publishes_a_new_campaign_and_a_resume_without_a_tick(
    tmp_path,
):
    async with daemon(tmp_path) as rig:

        async def bids_become(**wanted):
            async def are_published():
                return await rig.newest() == wanted

            await eventually(are_published, 10)

        await rig.load(campaigns=[campaign("a", initial_bid=2)])
        await rig.tick()
        await rig.switch("stop")
        await rig.edit("campaigns", campaign("b", initial_bid=3))
        await bids_become(a=0)
        await rig.switch("resume")
        await bids_become(a=2_000_000, b=3_000_000)
        await rig.switch("freeze")
        await rig.driver.stop()

        assert await rig.tick() == {"a": 2_000_000, "b": 3_000_000}
