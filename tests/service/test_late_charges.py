"""Late charges and part-time serving, through the daemon's roles."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from autobid import Pacer
from autobid.cli.wiring import open_history
from autobid.core.base.instants import DAY_US, HOUR_US, QUARTER_HOUR_US, from_us
from autobid.core.base.money import MICROS
from autobid.core.base.reasons import Reason
from autobid.core.events.batch import EventType
from autobid.operations import explain, status
from autobid.service.runtime import metrics
from autobid.service.settings.loading import load_settings
from autobid_sim.rough.case import START_US, Case
from autobid_sim.rough.market import RoughMarket
from autobid_sim.rough.truth import TrueMarket
from tests.core.helpers import JUNE, campaign, curve, heartbeat
from tests.service.helpers import daemon, eventually, traffic_at

ROLES = ("intake", "controller", "history-writer")
NO_OPENING_SPEND = {"require_opening_spend": False}
HOURLY = {"controller": {"tick_seconds": 3600}, "pacing": NO_OPENING_SPEND}


class LateMarket:
    """The simulator's market, which sends its events as a marketplace's producer would."""

    def __init__(self, rig, case):
        self.rig = rig
        self.case = case
        self.truth = TrueMarket(case)
        self.ids = [f"c{row}" for row in range(case.campaigns)]
        self.sales = RoughMarket(self.truth, np.arange(case.campaigns, dtype=np.uint64))
        self.sent = []
        self.bids = []
        self.spent = np.zeros(case.campaigns)
        self.reported = np.zeros(case.campaigns)

    def tables(self):
        case = self.case
        dates = {"start": from_us(START_US), "end": from_us(case.end_us)}
        terms = {"period": "flight", "billing": case.billing, **dates}
        bids = np.geomspace(0.05, 10, 30)
        points = {
            "bid": bids,
            "spend": case.curve * case.offered * self.truth.paid(bids),
            "clicks": case.curve * case.offered * self.truth.win_rate(bids),
        }
        ids = pl.DataFrame({"campaign_id": self.ids})
        return {
            "curves": ids.join(pl.DataFrame(points), how="cross"),
            "campaigns": [campaign(name, case.budget, **terms) for name in self.ids],
        }

    async def run(self, start_us, end_us):
        for now_us in range(start_us, end_us, HOUR_US):
            now = from_us(now_us)
            events = [heartbeat(now), *self._due(now_us)]
            self.sent.append((now, events))
            await self.rig.send([events])
            decided = await self.rig.tick(now)
            bids = np.array([decided[name] for name in self.ids]) / MICROS
            self.bids.append(bids)
            for begin_us in range(now_us, now_us + HOUR_US, QUARTER_HOUR_US):
                sold = self.sales.sell(begin_us, begin_us + QUARTER_HOUR_US, bids)
                self.spent += sold.spend

    def _due(self, now_us):
        events = self.sales.deliver(now_us)
        np.add.at(self.reported, events.campaign, events.cost_micros / MICROS)
        return [
            {
                "event_id": str(events.key[at]),
                "campaign_id": self.ids[events.campaign[at]],
                "time": from_us(int(events.time_us[at])).isoformat(),
                "type": EventType(events.type[at]).name.lower(),
                "count": int(events.count[at]),
                "cost": int(events.cost_micros[at]) / MICROS,
            }
            for at in range(len(events))
        ]


async def caught_up(rig, history):
    bounds = await rig.log.bounds(rig.topics.reports.name)

    async def has_stored_everything():
        return history.position().next_offset >= bounds[0].end

    await eventually(has_stored_everything)


async def check_what_is_shown(rig, market, billing, delay_hours):
    unreported = (market.spent - market.reported).sum()
    with open_history(rig.context.settings) as history:
        await caught_up(rig, history)
        health = status.assess(rig.context.settings, history, None)
        words = explain.in_words(explain.explain(history, "c0", None, None, None))
    (money,) = health.money
    delay_seconds = health.charge_delay_seconds[billing]
    assert money.in_flight_micros / MICROS == pytest.approx(unreported, rel=0.3)
    assert delay_seconds / 3600 == pytest.approx(delay_hours, rel=0.5)
    assert words["Delay of charges"].startswith("about")
    assert (
        words["In flight"] == f"{rig.rows['c0']['in_flight_micros'] / MICROS:,.2f} USD"
    )
    read = metrics.REGISTRY.get_sample_value
    in_flight = read("autobid_spend_in_flight", {"shard": "0", "currency": "USD"})
    assert in_flight == money.in_flight_micros / MICROS
    by_billing = {"shard": "0", "billing": billing}
    assert read("autobid_charge_delay_seconds", by_billing) == delay_seconds


async def test_a_nightly_batch_delivers_the_budget_at_sane_bids(tmp_path):
    case = Case(delay="nightly", delay_hours=6, curve=0.7)
    halfway_us = (START_US + case.end_us) // 2
    async with daemon(tmp_path, from_us(START_US), ROLES, **HOURLY) as rig:
        market = LateMarket(rig, case)
        await rig.load(**market.tables())
        await market.run(START_US, halfway_us)
        await check_what_is_shown(rig, market, "cpc", delay_hours=18)
        await rig.driver.stop()
        await market.run(halfway_us, case.end_us)

        assert not await rig.dead_letters()
    assert market.spent / case.budget == pytest.approx(1, abs=0.05)
    assert np.max(market.bids) <= 2.5 * market.truth.best_bid


async def test_conversions_that_are_days_late_get_the_bids_of_a_pacer(tmp_path):
    case = Case(billing="cpa", delay="random", delay_hours=48, curve=0.7)
    async with daemon(tmp_path, from_us(START_US), **HOURLY) as rig:
        market = LateMarket(rig, case)
        await rig.load(**market.tables())
        await market.run(START_US, START_US + 3 * DAY_US)

    pacer = Pacer(**market.tables())
    for (now, events), bids in zip(market.sent, market.bids, strict=True):
        assert pacer.observe(events).is_empty()
        assert pacer.tick(now)["bid"].to_numpy() == pytest.approx(bids)
    assert pacer.explain()["charge_delay_us"].min() > DAY_US / 2


async def serve(rig, ticks):
    bids = []
    for _ in range(ticks):
        await rig.send([*traffic_at(rig.driver.bids, rig.now), heartbeat(rig.now)])
        bids.append((await rig.tick())["c"])
    return bids


async def test_a_revert_restores_the_bid_behind_a_rest_and_the_zero_of_a_stop(tmp_path):
    async with daemon(tmp_path, roles=ROLES, pacing=NO_OPENING_SPEND) as rig:
        await rig.load(curves=curve(), campaigns=[campaign(min_bid=2)])
        assert set(await serve(rig, 8)) == {0, 2 * MICROS}
        while rig.rows["c"]["bid_micros"] == 0:
            await serve(rig, 1)
        await serve(rig, 1)
        assert rig.rows["c"]["reason"] == Reason.RESTING.text
        resting_at = rig.now
        await rig.edit("campaigns", campaign(min_bid=2, status="paused"))
        await serve(rig, 1)

        with open_history(rig.context.settings) as history:
            await caught_up(rig, history)
            assert history.bids_at(resting_at, None, None) == {"c": 2 * MICROS}
            assert history.bids_at(rig.now, None, None) == {"c": 0}
            resting = explain.explain(history, "c", resting_at, None, None)
    assert resting.decision.serving_share == pytest.approx(0.25, abs=0.03)
    assert explain.in_words(resting)["Serves"].endswith("of the time, at 2.0000 USD")


async def test_a_ceiling_from_the_config_file_outranks_min_bid(tmp_path):
    config = tmp_path / "autobid.toml"
    config.write_text("[pacing]\nbid_ceilings = { USD = 0.5 }\n")
    pacing = load_settings(config).pacing
    campaigns = [campaign(min_bid=0.8), campaign("euros", currency="EUR")]

    async with daemon(tmp_path, pacing=pacing) as rig:
        await rig.load(curves=curve() + curve("euros"), campaigns=campaigns)
        await rig.tick()
        await rig.driver.stop()
        bids = await rig.tick(JUNE + timedelta(minutes=15))

        assert bids["c"] == 500_000
        assert bids["euros"] > 900_000
        assert rig.rows["c"]["reason"] == Reason.AT_FLEET_CEILING.text
        assert "at_bound" in rig.alerts
