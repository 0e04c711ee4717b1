"""The HTTP API of a running daemon."""

import asyncio
import csv
import io
import json
from urllib.parse import quote

import polars as pl
import pytest

from autobid.models import ctr
from tests.core.helpers import JUNE, TICK, campaign, event
from tests.operations.site import fleet, open_site, until


async def test_posted_events_become_spend_history_and_a_bid_in_the_index(site):
    first = site.driver.bids["a"]
    await site.pass_hours(2, spend_at_one=1000)

    assert site.driver.bids["a"] > first
    await site.bid_becomes("a", site.driver.bids["a"])
    history = await site.get("/history/a")
    assert (history[0]["bid_micros"], history[-1]["bid_micros"]) == (
        site.driver.bids["a"],
        first,
    )
    assert await site.get("/history/a", until=JUNE.isoformat()) == history[-1:]
    (day,) = await site.get("/ledger", campaign_id="a")
    assert (
        round(day["delivered"] * 1e6)
        == (await site.get("/campaigns/a"))["spent_micros"]
        > 0
    )


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/csv", "campaign_id,budget,start\n007,5000,2026-06-01\n"),
        (
            "application/x-ndjson",
            '{"campaign_id": "007", "budget": 5000, "start": "2026-06-01"}\n',
        ),
        (
            "application/json; charset=utf-8",
            json.dumps(campaign("007", 5000), indent=1),
        ),
    ],
)
async def test_a_table_is_taken_in_each_form(site, kind, body):
    answer = await site.client.post(
        "/campaigns", content=body, headers={"Content-Type": kind}
    )
    assert answer.json() == {"set_aside": 0, "rows": []}
    await site.pass_hours(0.25)

    assert (await site.get("/campaigns/007"))["budget_micros"] == 5_000_000_000


async def test_bad_rows_come_back_with_their_cause_and_the_rest_count(site):
    rows = [
        event(JUNE, 5, "a"),
        event(JUNE, -1, "a", event_id="negative"),
        event(JUNE, "NaN", "a"),
        7,
    ]
    answer = await site.client.post("/events", json=rows)
    await site.tick()
    await site.status()

    assert (answer.status_code, answer.json()["set_aside"]) == (207, 3)
    assert answer.json()["rows"][0]["event_id"] == "negative"
    assert "cost" in answer.json()["rows"][0]["problem"]
    assert (await site.get("/campaigns/a"))["spent_micros"] == 5_000_000


async def test_bad_requests_are_refused_with_their_cause(site):
    async def post(path, body):
        return await site.client.post(
            path, content=body, headers={"Content-Type": "application/json"}
        )

    for answer, status, words in [
        (await post("/events", "[{"), 400, "JSON"),
        (await post("/events", "[" * 100_000), 400, "JSON"),
        (await post("/campaigns", '[{"campaign_id": "x"}]'), 207, "budget"),
        (
            await post("/switches", '{"action": "stop", "campaign": "a"}'),
            422,
            "campaign",
        ),
        (await post("/switches", '{"action": NaN}'), 422, "action"),
        (await post("/switches", '{"action": "stop", "note": "\\ud800"}'), 400, "note"),
        (
            await post("/switches", '{"action": "stop", "campaign_id": ""}'),
            400,
            "empty",
        ),
        (await post("/switches", '{"action": "revert"}'), 400, "needs the time"),
        (
            await post("/switches", '{"action": "revert", "to": "2d"}'),
            400,
            "nothing was reverted",
        ),
        (await site.client.get("/explain/nobody"), 404, "nobody"),
        (await site.client.get("/explain/a", params={"at": "noon"}), 400, "not a time"),
        (await site.client.get("/bids", params={"limit": 10**6}), 422, "1000"),
        (
            await site.client.get("/ledger?from=2026-06-02&through=2026-06-01"),
            400,
            "Swap",
        ),
    ]:
        assert (answer.status_code, words in answer.text) == (status, True), answer.text
    assert (await site.get("/switches"))["log"] == []
    assert await site.post("/events", []) == {"set_aside": 0, "rows": []}


async def test_pages_lead_through_every_campaign_once(site):
    first = await site.get("/bids", limit=2)
    second = await site.get("/bids", limit=2, after=first["next"])

    assert [bid["campaign_id"] for bid in first["items"] + second["items"]] == [
        "a",
        "b",
        "c",
    ]
    assert second["next"] is None
    assert [
        it["campaign_id"]
        for it in (await site.get("/campaigns", market="south"))["items"]
    ] == ["c"]


async def test_any_id_can_be_looked_up_and_stays_text_in_a_spreadsheet(tmp_path):
    ids = ["a/b?c#d é", "=1+1"]
    async with open_site(tmp_path, fleet(*ids)) as site:
        await site.pass_hours(0.25)

        for one in ids:
            assert (await site.get(f"/explain/{quote(one, safe='')}"))["decision"][
                "campaign_id"
            ] == one
        sheet = (await site.client.get("/ledger?format=csv")).text
    assert [row["campaign_id"] for row in csv.DictReader(io.StringIO(sheet))] == [
        "'=1+1",
        ids[0],
    ]


async def test_a_stop_reaches_the_index_without_a_tick_and_is_logged(site):
    await site.bid_becomes("c", site.driver.bids["c"])
    await site.post(
        "/switches", {"action": "stop", "market": "north", "by": "ana", "note": "drill"}
    )

    await site.bid_becomes("a", 0)
    assert (await site.get("/bids/c"))["bid_micros"] > 0
    assert (await site.get("/explain/b"))["switch"]["by"] == "ana"
    assert (await site.get("/explain/c"))["switch"] is None

    await site.post("/switches", {"action": "resume", "all": True})
    await site.pass_hours(0.25)
    await site.bid_becomes("a", site.driver.bids["a"])
    switches = await site.get("/switches")
    assert site.driver.bids["a"] > 0
    assert (switches["in_force"], [it["action"] for it in switches["log"]]) == (
        [],
        ["resume", "stop"],
    )


async def test_an_explanation_of_the_past_is_the_decision_then(site):
    await site.pass_hours(1, spend_at_one=1000)
    then, bid = site.now + TICK / 2, site.driver.bids["a"]
    await site.pass_hours(2, spend_at_one=300)

    past, now = (
        await site.get("/explain/a", at=then.isoformat()),
        await site.get("/explain/a"),
    )
    assert past["decision"]["bid_micros"] == bid < now["decision"]["bid_micros"]
    assert now["decision"]["i"] != 0
    assert (
        now["spent_now_micros"]
        == now["decision"]["spent_micros"]
        < now["decision"]["planned_micros"]
    )


async def test_probes_metrics_and_the_schema_answer(site):
    async def healthy():
        return (await site.pass_hours(0.25))["healthy"]

    await until(healthy)
    assert (await site.get("/health"), await site.get("/ready")) == (
        {"alive": True},
        {"ready": True},
    )
    await site.get("/campaigns/a")
    metrics = (await site.client.get("/metrics")).text
    assert (
        'autobid_http_seconds_count{route="/campaigns/{campaign_id:path}"}' in metrics
    )
    assert '"a"' not in metrics
    paths = (await site.get("/openapi.json"))["paths"]
    assert {
        "/events",
        "/bids",
        "/explain/{campaign_id}",
        "/switches",
        "/ledger",
    } <= paths.keys()
    assert not {"/forecast", "/prices"} & paths.keys()
    assert "POST /balances" in (await site.client.get("/docs")).text


async def test_lookups_wait_for_a_tick_in_hand_and_switches_do_not(site):
    precedence = site.driver.context.precedence
    precedence.tick_due(7)
    lookup = asyncio.create_task(site.get("/campaigns/a"))

    await site.post("/switches", {"action": "freeze"})
    await site.get("/health")
    await asyncio.sleep(0.2)
    assert not lookup.done()

    precedence.tick_published(7)
    assert (await lookup)["campaign_id"] == "a"


async def test_an_edit_needs_only_an_id_but_an_unknown_id_is_answered(site):
    await site.post("/campaigns", campaign("fresh"))
    edits = [
        {"campaign_id": name, "status": "paused"} for name in ("a", "fresh", "typo")
    ]

    answer = await site.client.post("/campaigns", json=edits)

    assert answer.status_code == 207
    assert [row["campaign_id"] for row in answer.json()["rows"]] == ["typo"]
    await site.bid_becomes("a", 0)


async def test_configured_models_are_served_behind_the_guard(tmp_path):
    clicks = pl.DataFrame({"slot": ["top", "side"] * 200, "click": [1, 0, 0, 0] * 100})
    ctr.train(clicks, "click").model.save(tmp_path / "click.model")
    asked = [{"campaign_id": "a", "features": {"slot": "top"}}]

    async with open_site(
        tmp_path, fleet("a"), models={"click_model": tmp_path / "click.model"}
    ) as site:
        answer = await site.post("/prices", asked)
        foreign = await site.client.post(
            "/prices", json=asked, headers={"Origin": "https://other.example"}
        )

        # With no controller, the history never hears of the stop.
        await site.driver.stop()
        site.driver.roles = {"http": site.driver.roles["http"]}
        await site.driver.start()
        await site.status()
        await site.post("/switches", {"action": "stop", "campaign_id": "a"})
        stopped = await site.post("/prices", asked)

    assert stopped[0]["price"] == 0
    assert foreign.status_code == 403
    assert answer[0]["price"] == pytest.approx(
        site.driver.bids["a"] / 1e6 * answer[0]["probability"], rel=1e-4
    )
    assert 0.3 < answer[0]["probability"] < 0.7


@pytest.mark.filterwarnings("ignore::autobid.tables.InputWarning")
async def test_the_caller_hears_of_unread_limits_and_of_warnings(site):
    row = {"campaign_id": "n", "budget": 5, "start": "2027-01-01", "maxB": 1}
    answer = await site.client.post("/campaigns", json=row | {"state": "PAUSED"})

    assert "'state' may limit spending" in answer.json()["rows"][0]["problem"]
    assert "'maxB' but no 'max_bid'" in answer.json()["warnings"][0]
