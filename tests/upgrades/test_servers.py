"""The steps of "Upgrading" in docs/deploying.md, on real servers and under load."""

import asyncio
import json
import re
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import polars as pl
import psycopg
import pytest
from redis import Redis

from autobid.cli.wiring import open_context, open_index
from autobid.service.ports.log import Topic
from autobid.service.runtime.daemon import cancel
from autobid.service.settings.loading import load_settings
from tests.core.helpers import curve
from tests.drills.site import CAMPAIGNS, ROOT, Site, write_config
from tests.drills.test_servers import sections
from tests.servers import call
from tests.service.helpers import net_spend_micros

pytestmark = pytest.mark.server


def roles_in_the_manuals_order():
    manual = (ROOT / "docs" / "deploying.md").read_text()
    (sentence,) = re.findall(r"roles in this order:([^.]+)\.", manual)
    return re.findall(r"`(.+?)`", sentence)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@asynccontextmanager
async def old_site(folder, release, servers):
    """Each role of the release in a process of its own. Only they write to the journal."""
    settings = servers | {
        "storage": {"folder": folder / "data"},
        "controller": {"tick_seconds": 1, "grace_seconds": 2, "shards": 2},
        "pacing": {"require_opening_spend": False},
        "writer": {"reconcile_seconds": 2},
        "http": {"host": "127.0.0.1", "port": free_port()},
    }
    config = write_config(folder / "autobid.toml", settings)
    async with (
        open_context(load_settings(config)) as context,
        open_index(context.settings) as index,
    ):
        site = Site(folder, config, context, index)
        site.background = []
        site.workers = {}
        try:
            await context.log.ensure(Topic(context.topics.events.name, 3))
            await start_all(site, release)
            await send_curves(site)
            for work in (site.feed(), site.watch_versions()):
                site.background.append(asyncio.create_task(work))
            yield site
        finally:
            await cancel(site.background)
            for process in site.processes:
                process.kill()
                process.wait()


def start(site, release, role):
    arguments = ("run", "--config", site.config, "--role", role)
    site.workers[role] = site.spawn("autobid", *arguments, release=release)


async def started(site, role):
    worker = site.workers[role]
    await site.until(lambda: '"started"' in site.output(worker) or worker.poll())
    assert worker.poll() is None, site.output(worker)


async def start_all(site, release):
    for role in roles_in_the_manuals_order():
        start(site, release, role)
    for role in site.workers:
        await started(site, role)


async def send_curves(site):
    points = [point for name in CAMPAIGNS for point in curve(name)]
    edit = json.dumps({"table": "curves", "rows": points}).encode()
    await site.context.log.append(site.context.topics.edits.name, 0, [edit])


async def working(site):
    """Events reach the books, bids the index and requests an answer, and no role has ended."""
    progress = asyncio.create_task(site.working())
    workers = site.workers.values()
    await site.until(lambda: progress.done() or any(it.poll() for it in workers))
    await cancel([progress])
    for worker in workers:
        assert worker.poll() is None, site.output(worker)
    progress.result()
    api = f"http://127.0.0.1:{site.context.settings.http.port}"
    for path in ("status", "explain/c1"):
        assert await asyncio.to_thread(call, "GET", f"{api}/{path}")


async def run(*command, release=ROOT):
    result = await asyncio.to_thread(
        subprocess.run, command, cwd=release, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def postgres_program(url, name):
    """The server's own, since an older pg_dump refuses a newer server."""
    with psycopg.connect(url) as connection:
        query = "SELECT setting FROM pg_config WHERE name = 'BINDIR'"
        (folder,) = connection.execute(query).fetchone()
    return f"{folder}/{name}"


async def command(site, release, *arguments):
    autobid = (sys.executable, "-m", "autobid")
    await run(*autobid, *arguments, "--config", site.config, release=release)


async def upgrade(site, postgres_url):
    await command(site, ROOT, "doctor")
    pg_dump = postgres_program(postgres_url, "pg_dump")
    await run(pg_dump, "-Fc", "-f", site.folder / "history.dump", postgres_url)
    for role in roles_in_the_manuals_order():
        await site.terminate(site.workers[role])
        start(site, ROOT, role)
        await started(site, role)
        await working(site)


async def go_back(site, release, postgres_url, redis_url):
    await asyncio.gather(*map(site.terminate, site.workers.values()))
    pg_restore = postgres_program(postgres_url, "pg_restore")
    await run(pg_restore, "--clean", "-d", postgres_url, site.folder / "history.dump")
    prefix = site.context.settings.topics.prefix
    with Redis.from_url(redis_url) as redis:
        redis.delete(*redis.scan_iter(f"{prefix}:*"))
    for topic in ("journal.1", "reports", "dead-letters"):
        await site.context.log.delete(f"{prefix}.{topic}")
    await start_all(site, release)
    await command(site, release, "import-spend", write_balances(site))
    await command(site, release, "recover")
    await working(site)


def write_balances(site):
    as_of = datetime.now(UTC).isoformat()
    rows = [
        {"campaign_id": name, "as_of": as_of, "spent": micros / 1e6}
        for name, micros in net_spend_micros(site.sent).items()
    ]
    path = site.folder / "balances.csv"
    pl.DataFrame(rows).write_csv(path)
    return path


async def test_a_running_installation_is_upgraded_role_by_role_and_taken_back(
    first_release,
    tmp_path,
    unique,
    kafka_address,
    redis_url,
    postgres_url,
    opensearch_url,
    ad_index,
):
    servers = sections(unique, kafka_address, redis_url, postgres_url, opensearch_url)
    async with old_site(tmp_path, first_release, servers) as site:
        await working(site)

        await upgrade(site, postgres_url)
        await site.check()

        site.flowing = True
        site.background[0] = asyncio.create_task(site.feed())
        await go_back(site, first_release, postgres_url, redis_url)
        await site.check()
