"""A whole installation on a clock that the test moves, reached by HTTP and by commands."""

import asyncio
import json
import socket
import sys
import time
from contextlib import asynccontextmanager
from datetime import timedelta

import httpx

from autobid.cli.wiring import ROLES, open_context, with_companions
from autobid.core.base.instants import to_us
from autobid.service.driver import drive
from autobid.service.intake.submit import send_table
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.logs import configure_logging
from autobid.service.settings.loading import load_settings
from tests.core.helpers import JUNE, TICK, TICKS_IN_30_DAYS, campaign, curve, event


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def write_config(path, sections):
    def text(value):
        if isinstance(value, dict):
            return (
                "{"
                + ", ".join(
                    f"{json.dumps(key)} = {text(inner)}" for key, inner in value.items()
                )
                + "}"
            )
        return json.dumps(value, default=str)

    path.write_text(
        "".join(f"{name} = {text(values)}\n" for name, values in sections.items())
    )
    return path


async def until(check, seconds=60):
    """The first true result of an async check."""
    deadline = time.monotonic() + seconds
    while not (result := await check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} seconds"
        await asyncio.sleep(0.05)
    return result


async def command(*arguments, exits=0, cwd=None, python=()):
    """Run `autobid`, and return its standard output and error."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, *python, "-m", "autobid", *map(str, arguments)),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        cwd=cwd,
    )
    out, error = (stream.decode() for stream in await process.communicate())
    assert process.returncode == exits, out + error
    assert "Traceback" not in error
    return out, error


class Site:
    def __init__(self, driver, client, config):
        self.driver, self.client, self.config = driver, client, config
        self.url = str(client.base_url).rstrip("/")
        self.now = JUNE

    async def get(self, path, **query):
        answer = await self.client.get(path, params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    async def post(self, path, body):
        answer = await self.client.post(path, json=body)
        assert answer.status_code == 200, answer.text
        return answer.json()

    async def run(self, *arguments, **options):
        return await command(*arguments, "--config", self.config, **options)

    async def json(self, *arguments):
        return json.loads((await self.run(*arguments, "--json"))[0])

    def traffic(self, spend_at_one=3000, pctr=0.02):
        """The next quarter hour at the present bids. Spend grows with the square of the bid."""
        events, time = [], self.now + TICK / 2
        for campaign_id, micros in self.driver.bids.items():
            bid = micros / 1e6
            clicks, price = 1.5 * spend_at_one * bid / TICKS_IN_30_DAYS, bid * 2 / 3
            if shown := round(clicks / 0.02):
                events += [
                    event(
                        time,
                        None,
                        campaign_id,
                        "impression",
                        count=shown,
                        pctr=pctr,
                        price=price,
                    ),
                    event(
                        time,
                        round(clicks * price, 6),
                        campaign_id,
                        count=max(round(clicks), 1),
                    ),
                ]
        return events

    async def tick(self, events=()):
        if events:
            await self.post("/events", events)
        self.now += TICK
        await self.driver.tick(to_us(self.now))

    async def pass_hours(self, hours, **market):
        for _ in range(timedelta(hours=hours) // TICK):
            await self.tick(self.traffic(**market))
        return await self.status()

    async def status(self):
        """Once the history has the last tick."""

        async def caught_up():
            try:
                status = await self.get("/status")
            except httpx.ConnectError:
                return None
            return (
                status
                if status["last_tick"] == f"{self.now:%Y-%m-%dT%H:%M:%SZ}"
                else None
            )

        return await until(caught_up)

    async def bid_becomes(self, campaign_id, micros):
        async def written():
            return (await self.get(f"/bids/{campaign_id}"))["bid_micros"] == micros

        await until(written)


def fleet(*ids, budget=3000, **columns):
    return {
        "campaigns": [campaign(one, budget, **columns) for one in ids],
        "curves": [point for one in ids for point in curve(one, budget)],
    }


@asynccontextmanager
async def open_site(folder, rows_by_table, **sections):
    """Starts with these tables at midnight on 1 June, and yields after the first tick."""
    port = free_port()
    http = {"port": port} | sections.get("http", {})
    own = {
        "storage": {"folder": folder / "data", "fsync": False},
        "logging": {"level": "error"},
    }
    config = write_config(folder / "autobid.toml", own | sections | {"http": http})
    settings = load_settings(config)
    configure_logging(settings.logging)
    headers = {"Authorization": f"Bearer {http['token']}"} if "token" in http else {}
    async with (
        open_context(settings, ManualClock(to_us(JUNE))) as context,
        drive(context, with_companions(ROLES)) as driver,
        httpx.AsyncClient(
            base_url=f"http://127.0.0.1:{port}",
            headers=headers,
            timeout=60,
            trust_env=False,
        ) as client,
    ):
        for name, rows in rows_by_table.items():
            assert (await send_table(context, name, rows)).is_empty()
        await driver.tick(to_us(JUNE))
        site = Site(driver, client, config)
        await site.status()
        yield site
