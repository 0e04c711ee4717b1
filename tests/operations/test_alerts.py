"""Incidents, through a whole daemon: each alert reaches `status` and the metrics, then ends."""

from prometheus_client.parser import text_string_to_metric_families

from tests.core.helpers import TICK, campaign, curve, event, heartbeat
from tests.operations.site import fleet, open_site, until


async def raised(site):
    """The active alerts by kind, on which the status, the metrics and the dashboard agree."""
    status = await site.status()
    families = text_string_to_metric_families((await site.client.get("/metrics")).text)
    samples = [
        sample
        for family in families
        if family.name == "autobid_alert"
        for sample in family.samples
    ]
    alerts = {alert["kind"]: alert for alert in status["alerts"]}
    page = (await site.client.get("/")).text

    assert {
        sample.labels["kind"] for sample in samples if sample.value
    } == alerts.keys()
    assert all(f"<b>{kind}</b>" in page for kind in alerts)
    assert not (alerts and status["healthy"])
    return alerts


async def test_a_bot_alerts_and_its_refund_resumes_serving(site):
    await site.pass_hours(3)
    assert await raised(site) == {}
    before, time = site.driver.bids["a"], site.now + TICK / 2

    shown = event(time, None, "a", "impression", count=240, pctr=0.02, price=0.8)
    await site.tick([*site.traffic(), shown, event(time, 3200, "a", count=2000)])
    assert (await raised(site))["click_spike"]["examples"] == ["a"]
    assert "alert click_spike" in (await site.run("status", "--check", exits=1))[0]
    await site.bid_becomes("a", 0)

    await site.tick(
        [
            *site.traffic(),
            event(site.now, 3200, "a", "refund", charged_at=time.isoformat()),
        ]
    )
    await site.pass_hours(2)
    assert abs(site.driver.bids["a"] / before - 1) < 0.05
    assert await raised(site) == {}
    assert [
        (it["kind"], it["until"] is not None) for it in await site.get("/alerts")
    ] == [("click_spike", True)]


async def test_tripled_click_rates_trip_the_breaker(tmp_path):
    async with open_site(tmp_path, fleet(*map(str, range(60)), budget=30_000)) as site:
        await site.pass_hours(6, spend_at_one=30_000)
        before = dict(site.driver.bids)

        await site.pass_hours(1, spend_at_one=30_000, pctr=0.06)
        assert "fleet_breaker" in await raised(site)
        assert site.driver.bids == before

        await site.pass_hours(2, spend_at_one=30_000)
        assert await raised(site) == {}


async def test_a_corrupt_curve_alerts_and_moves_the_bid_a_step_at_most(site):
    await site.pass_hours(1)
    before = site.driver.bids["a"]

    await site.post("/curves", curve("a", spend_at_one=30))
    await site.pass_hours(0.25)

    assert (await raised(site))["suspect_curve"]["examples"] == ["a"]
    assert site.driver.bids["a"] <= 1.25 * before + 1


async def test_a_feed_that_never_spoke_alerts_until_a_heartbeat(tmp_path):
    async with open_site(
        tmp_path, {"campaigns": [campaign("a", initial_bid=0.2)]}
    ) as site:
        for _ in range(12):
            await site.tick()
        assert "feed_silent" in await raised(site)
        assert site.driver.bids == {"a": 200_000}

        for _ in range(12):
            await site.tick([heartbeat(site.now)])
        assert await raised(site) == {}


async def test_a_feed_that_stops_alerts_and_shows_as_lag(site):
    await site.pass_hours(3)
    for _ in range(8):
        await site.tick()

    assert "feed_stalled" in await raised(site)
    assert (await site.status())["feed_lag_seconds"] == 2 * 3600 + 900


async def test_one_bad_row_alerts_and_the_rest_of_the_file_applies(tmp_path):
    path = tmp_path / "campaigns.csv"

    def save(*rows):
        path.with_suffix(".new").write_text(
            "\n".join(["campaign_id,budget,start,status", *rows])
        )
        path.with_suffix(".new").replace(path)

    async def bad_rows_alert_is(wanted):
        async def settled():
            await site.tick([heartbeat(site.now)])
            return ("bad_rows" in await raised(site)) == wanted

        await until(settled)

    save("good,3000,2026-06-01,active", "typo,3000,2026-06-01,active")
    async with open_site(tmp_path, {}, tables={"campaigns": path}) as site:
        save("good,3000,2026-06-01,paused", "typo,lots,2026-06-01,active")
        await bad_rows_alert_is(True)
        assert (await raised(site))["bad_rows"]["examples"] == ["typo"]
        assert site.driver.bids["good"] == 0 < site.driver.bids["typo"]

        save("good,3000,2026-06-01,paused", "typo,4000,2026-06-01,active")
        await bad_rows_alert_is(False)


async def test_spend_that_goes_on_after_a_stop_alerts(site):
    await site.pass_hours(1)
    await site.post("/switches", {"action": "stop", "campaign_id": "c"})
    await site.pass_hours(0.5)
    assert await raised(site) == {}

    await site.tick([*site.traffic(), event(site.now + TICK / 2, 2, "c")])

    assert (await raised(site))["spend_after_stop"]["examples"] == ["c"]
