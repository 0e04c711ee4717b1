"""A team with its own topic, index and nightly batch adopts autobid by configuration alone."""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from autobid.backends.kafka import KafkaLog
from autobid.service.ports.log import Topic
from autobid.service.settings.servers import KafkaSettings
from tests.core.helpers import curve
from tests.operations.site import command, free_port, until, write_config
from tests.servers import call
from tests.service.index_writer.helpers import Store

pytestmark = pytest.mark.server

REGIONS = {"n1": "north", "n2": "north", "s1": "south"}
NIGHTLY_BID = 2.0
AD_FIELDS = {
    "owner": {"properties": {"line_item": {"type": "keyword"}}},
    "pricing": {"properties": {"cpc": {"type": "double"}}},
    "autobid_version": {"type": "long"},
}
EVENTS = {
    "fields": {
        "event_id": "uuid",
        "campaign_id": "ad.line_item",
        "time": "ts",
        "type": "kind",
        "cost": "bill.cents",
    },
    "types": {"AD_CLICK": "click", "PAGE_VIEW": "ignore"},
    "money_unit": "cents",
    "time_format": "milliseconds",
}


class Team:
    """What the team has: a topic, an index whose bids a batch wrote, and exports of its tables."""

    def __init__(self, folder, log, store, sections):
        self.folder, self.log, self.store, self.sections = folder, log, store, sections
        self.topic = sections["events"]["topic"]
        self.start = datetime.now(UTC) - timedelta(days=1)
        self.clicks = 0
        self.config = folder / "autobid.toml"

    async def set_up(self):
        await self.log.ensure(Topic(self.topic, 3))
        await self.store.create(AD_FIELDS)
        ad = {"pricing": {"cpc": NIGHTLY_BID, "floor": 0.1}, "title": "Plumber"}
        await self.store.put(
            {
                f"{one}-{n}": {"owner": {"line_item": one}, **ad}
                for one in REGIONS
                for n in (1, 2)
            }
        )
        pl.DataFrame([point for one in REGIONS for point in curve(one)]).write_csv(
            self.folder / "curves.csv"
        )
        self.export_campaigns(budget=3000)
        self.configure()

    def export_campaigns(self, budget):
        rows = {
            "Line item": list(REGIONS),
            "Region": list(REGIONS.values()),
            "Budget": budget,
            "period": "flight",
        }
        dates = {
            "start": self.start.isoformat(),
            "end": (self.start + timedelta(days=30)).isoformat(),
        }
        pl.DataFrame(rows | dates).write_csv(self.folder / "new.csv")
        (self.folder / "new.csv").replace(self.folder / "campaigns.csv")

    def configure(self, **more):
        write_config(self.config, self.sections | more)

    async def click_on_each(self):
        self.clicks += 1
        for partition, one in enumerate(REGIONS):
            common = {
                "uuid": f"u{self.clicks}",
                "ad": {"line_item": one},
                "ts": int(time.time() * 1000),
            }
            events = [
                common | {"kind": "AD_CLICK", "bill": {"cents": 25}},
                common | {"kind": "PAGE_VIEW"},
            ]
            await self.log.append(
                self.topic, partition, [json.dumps(event).encode() for event in events]
            )

    async def run(self, *arguments):
        return json.loads(
            (await command(*arguments, "--json", "--config", self.config))[0]
        )

    async def bids(self, campaign_id):
        documents = await self.store.documents()
        return {documents[f"{campaign_id}-{n}"]["pricing"]["cpc"] for n in (1, 2)}

    async def bids_become(self, wanted):
        async def reached():
            return all(map(wanted, await self.bids("n1") | await self.bids("n2")))

        await until(reached)

    async def after_ticks(self, count):
        """The status, once this many more ticks are in the history."""
        due = datetime.now(UTC) + timedelta(seconds=count)

        async def ticked():
            status = await self.run("status")
            return (
                status
                if status["last_tick"]
                and datetime.fromisoformat(status["last_tick"]) >= due
                else None
            )

        return await until(ticked, 120)

    @asynccontextmanager
    async def daemon(self):
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "autobid", "run", "--config", self.config
        )
        try:
            await self.after_ticks(1)
            yield
        finally:
            process.terminate()
            assert await process.wait() == 0


@pytest.fixture
async def team(
    tmp_path, unique, kafka_address, redis_url, opensearch_url, postgres_url
):
    log, store = (
        KafkaLog(KafkaSettings(servers=kafka_address)),
        Store({"url": opensearch_url}, unique),
    )
    files = {name: tmp_path / f"{name}.csv" for name in ("campaigns", "curves")}
    sections = {
        "kafka": {"servers": kafka_address},
        "redis": {"url": redis_url},
        "history": {"url": postgres_url},
        "topics": {"prefix": unique},
        "events": {"topic": f"{unique}-ad-events", **EVENTS},
        "tables": {
            **files,
            "columns": {
                "campaigns.campaign_id": "Line item",
                "campaigns.market": "Region",
            },
        },
        "index": {
            **store.section,
            "campaign_field": "owner.line_item",
            "bid_field": "pricing.cpc",
            "bid_unit": "currency",
        },
        "controller": {"tick_seconds": 1},
        "writer": {"reconcile_seconds": 0.5},
        "http": {"port": free_port()},
        "storage": {"folder": tmp_path / "unused"},
    }
    team = Team(tmp_path, log, store, sections)
    await team.set_up()
    yield team
    await log.close()
    await store.close()


async def test_from_doctor_through_shadow_to_one_market_and_the_switches(team):
    untouched = await team.store.documents()
    await team.click_on_each()
    doctor = await team.run("doctor")
    assert doctor["errors"] == 0 and "n1" in json.dumps(doctor["findings"])

    async with team.daemon():
        status = await team.after_ticks(2)
        assert (status["campaigns"], status["live"]) == (3, 0)
        billing = [
            {"campaign_id": one, "as_of": datetime.now(UTC).isoformat(), "spent": 100}
            for one in REGIONS
        ]
        pl.DataFrame(billing).write_csv(team.folder / "opening.csv")
        await team.run("import-spend", team.folder / "opening.csv")
        await team.click_on_each()
        await team.after_ticks(3)
        shadow = (await team.run("shadow"))["overall"]
        assert shadow["compared"] == 3 and shadow["ratio_median"] < 1
    assert await team.store.documents() == untouched
    before_going_live = datetime.now(UTC)

    team.configure(rollout={"mode": "live", "markets": ["north"]})
    async with team.daemon():
        await team.bids_become(lambda bid: bid < 1.1)
        await team.after_ticks(3)
        assert_no_jump_at_the_handover(team)

        await team.run("freeze")
        await team.after_ticks(1)
        frozen = await team.bids("n1")
        team.export_campaigns(budget=850)
        await until(lambda: has_budget(team, 850))
        await team.after_ticks(2)
        assert await team.bids("n1") == frozen

        await team.run(
            "revert", "--to", before_going_live.isoformat(), "--market", "north"
        )
        await team.bids_become(lambda bid: bid == NIGHTLY_BID)
        assert (await team.run("explain", "n1"))["switch"]["action"] == "revert"

        await team.run("resume")
        await team.bids_become(lambda bid: bid < 0.6)
        assert (await team.run("status"))["switches"] == []

    documents = await team.store.documents()
    assert [documents[f"s1-{n}"] for n in (1, 2)] == [
        untouched[f"s1-{n}"] for n in (1, 2)
    ]
    assert (documents["n1-1"]["title"], documents["n1-1"]["pricing"]["floor"]) == (
        "Plumber",
        0.1,
    )
    # The opening spend covers the first click, so only the second comes on top.
    assert sum(row["billable"] for row in await team.run("ledger")) == 3 * 100.25
    assert not (team.folder / "unused").exists()


async def has_budget(team, budget):
    return (await team.run("explain", "n1"))["decision"][
        "budget_micros"
    ] == budget * 10**6


def assert_no_jump_at_the_handover(team):
    url = f"http://127.0.0.1:{team.sections['http']['port']}/history/n1"
    first = [decision for decision in call("GET", url) if decision["live"]][-1]
    assert first["bid_micros"] == pytest.approx(NIGHTLY_BID * 10**6, rel=0.01)
