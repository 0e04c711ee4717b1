"""The real daemon in this process, on a clock that the test moves."""

import asyncio
import json
import random
from collections import Counter
from contextlib import asynccontextmanager
from datetime import timedelta

import msgspec

from autobid.cli.wiring import ROLES, open_context
from autobid.core.base.instants import from_us, to_us
from autobid.operations.dead_letters import read_dead_letters
from autobid.service.driver import drive
from autobid.service.formats.messages import Bid, SwitchMessage
from autobid.service.intake.submit import send_table
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.topics import read_to_end, send_switch
from autobid.service.settings.schema import Settings
from tests.core.helpers import JUNE, TICK, campaign, curve, event

PATIENCE_SECONDS = 120


def settings_for(folder, **sections):
    controller = {"grace_seconds": PATIENCE_SECONDS} | sections.pop("controller", {})
    return Settings(
        storage={"folder": folder / "data", "fsync": False},
        controller=controller,
        **sections,
    )


def on_servers(unique, kafka_address, redis_url, **more):
    return {
        "topics": {"prefix": unique},
        "kafka": {"servers": kafka_address, "session_seconds": 3},
        "redis": {"url": redis_url},
        "rollout": {"mode": "live"},
        **more,
    }


@asynccontextmanager
async def daemon(folder, now=JUNE, roles=("intake", "controller"), **sections):
    roles = roles if isinstance(roles, dict) else {name: ROLES[name] for name in roles}
    async with (
        open_context(
            settings_for(folder, **sections), ManualClock(to_us(now))
        ) as context,
        drive(context, roles) as driver,
    ):
        yield Rig(driver)


async def eventually(check, seconds=PATIENCE_SECONDS):
    """Wait for an async check to give something."""
    async with asyncio.timeout(seconds):
        while not (found := await check()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return found


class Rig:
    def __init__(self, driver):
        self.driver, self.context = driver, driver.context
        self.log, self.topics = self.context.log, self.context.topics
        self.rows = {}  # each campaign's latest description
        self.booked = Counter()  # net micros, summed from the postings

    @property
    def now(self):
        return from_us(self.context.clock.now_us())

    @property
    def alerts(self):
        return {
            alert.kind: alert
            for status in self.driver.statuses.values()
            for alert in status.alerts
        }

    def column(self, name):
        return {campaign_id: row[name] for campaign_id, row in self.rows.items()}

    async def load(self, **tables):
        for name, rows in tables.items():
            assert (await send_table(self.context, name, rows)).is_empty()

    async def send(self, events, partition=0):
        messages = [
            item if isinstance(item, bytes) else json.dumps(item).encode()
            for item in events
        ]
        await self.driver.send_events(messages, partition)

    async def edit(self, table, *rows):
        await self.log.append(
            self.topics.edits.name,
            0,
            [json.dumps({"table": table, "rows": rows}).encode()],
        )

    async def switch(self, action, **fields):
        await send_switch(
            self.log, self.topics, SwitchMessage(action, self.now, **fields)
        )

    async def tick(self, now=None):
        """By default the first is at the clock's time, and each later one a quarter hour on."""
        now = now or (self.now + TICK if self.driver.statuses else self.now)
        async with asyncio.timeout(PATIENCE_SECONDS):
            reports = await self.driver.tick(to_us(now))
        for report in reports:
            if report.kind in ("decisions", "standing"):
                self.rows |= {
                    row["campaign_id"]: row for row in report.frame().to_dicts()
                }
            elif report.kind == "postings":
                for row in report.frame().to_dicts():
                    self.booked[row["campaign_id"]] += (
                        row["delivered_micros"] - row["refunded_micros"]
                    )
        return self.column("bid_micros")

    async def published(self):
        return await published(self.context)

    async def newest(self):
        return newest_bids(await self.published())

    async def dead_letters(self):
        return [
            letter
            async for letters in read_dead_letters(self.context)
            for letter in letters.values()
        ]


async def published(context):
    topic = context.topics.bids.name
    return [
        msgspec.json.decode(value, type=Bid)
        for partition in range(await context.log.partitions(topic))
        async for batch in read_to_end(context.log, topic, partition)
        for value in batch.values
    ]


def newest_bids(bids):
    return {
        bid.campaign_id: bid.bid_micros
        for bid in sorted(bids, key=lambda bid: bid.version)
    }


def fleet(size, budget=3000):
    ids = [f"c{number}" for number in range(size)]
    return {
        "curves": [
            point for campaign_id in ids for point in curve(campaign_id, budget)
        ],
        "campaigns": [campaign(campaign_id, budget) for campaign_id in ids],
    }


def traffic_at(bids_micros, start, spend_at_one=3000.0):
    """A quarter hour of impressions and clicks, where spend grows with the square of the bid."""
    events = []
    for campaign_id, bid_micros in bids_micros.items():
        if bid := bid_micros / 1e6:
            clicks, price, time = (
                1.5 * spend_at_one * bid / 2880,
                bid * 2 / 3,
                start + TICK / 2,
            )
            shown = {"count": round(clicks / 0.02), "pctr": 0.02, "price": price}
            events.append(event(time, None, campaign_id, "impression", **shown))
            events.append(
                event(
                    time,
                    round(clicks * price, 6),
                    campaign_id,
                    count=max(round(clicks), 1),
                )
            )
    return events


def recording(campaigns, ticks, seed=0):
    """Each tick's events in time order: some repeat, some are refunds, and c0 runs dry."""
    draw, batches = random.Random(seed), []
    for number in range(ticks):
        start, batch = JUNE + number * TICK, []
        for serial in range(campaigns * 4):
            campaign_id, time = (
                f"c{draw.randrange(campaigns)}",
                start + timedelta(seconds=draw.randint(1, 899)),
            )
            name, price = f"e{number}-{serial}", round(draw.uniform(0.2, 1.5), 6)
            batch.append(
                event(
                    time,
                    None,
                    campaign_id,
                    "impression",
                    name,
                    count=20,
                    pctr=0.02,
                    price=price,
                )
            )
            if draw.random() < 0.4:
                batch += [event(time, price, campaign_id, "click", name)] * draw.choice(
                    [1, 1, 2]
                )
                if draw.random() < 0.1:
                    batch.append(event(time, price, campaign_id, "refund", name))
        if number == ticks // 3:
            batch.append(event(start + TICK / 3, 5000, "c0", event_id="blow-out"))
        batches.append(sorted(batch, key=lambda row: row["time"]))
    return batches


def net_spend_micros(events):
    """An independent sum, in which each identity counts once."""
    distinct = {
        (row["campaign_id"], row["type"], row["event_id"]): row
        for row in events
        if row.get("cost")
    }
    totals = Counter()
    for (campaign_id, kind, _), row in distinct.items():
        totals[campaign_id] += round(row["cost"] * 1e6) * (
            -1 if kind == "refund" else 1
        )
    return totals
