"""The history writer beside the other roles."""

import asyncio
import sqlite3
from contextlib import closing

from tests.core.helpers import JUNE, event
from tests.operations.site import fleet, open_site, until


async def test_a_blocked_database_delays_no_bid(site, tmp_path):
    await site.bid_becomes("a", site.driver.bids["a"])

    with closing(
        sqlite3.connect(tmp_path / "data/history.sqlite", timeout=30)
    ) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        await site.tick([event(JUNE, 3000, "a")])
        await site.bid_becomes("a", 0)
        assert (await site.get("/campaigns/a"))["bid_micros"] > 0

    await site.status()
    assert (await site.get("/campaigns/a"))["reason"] == "budget exhausted"


async def test_a_database_restored_from_backup_catches_up_and_counts_once(
    site, tmp_path
):
    stored, backup = tmp_path / "data/history.sqlite", tmp_path / "backup.sqlite"

    def copy(source, target):
        with (
            closing(sqlite3.connect(source)) as one,
            closing(sqlite3.connect(target)) as other,
        ):
            one.backup(other)

    await site.tick([event(JUNE, 1, "a")])
    await site.status()
    await asyncio.to_thread(copy, stored, backup)
    await site.tick([event(JUNE, 20, "a")])
    await site.status()

    await asyncio.to_thread(copy, backup, stored)
    await site.tick([event(JUNE, 300, "a")])
    await site.status()

    assert [row["delivered"] for row in await site.get("/ledger")] == [321]


async def test_retention_runs_by_itself(tmp_path):
    async with open_site(tmp_path, fleet("a"), history={"keep_bids_days": 1}) as site:
        await site.pass_hours(2, spend_at_one=500)
        assert len(await site.get("/history/a")) > 2
        last = site.driver.bids["a"]

        site.now = site.now.replace(day=5)
        await site.pass_hours(0.25)

        async def pruned():
            early = await site.get("/history/a", until="2026-06-02")
            return [it["bid_micros"] for it in early] == [last]

        await until(pruned)
        assert (await site.get("/ledger"))[0]["day"] == "2026-06-01"


async def test_reports_that_expired_unread_are_owned_up_to(site, tmp_path):
    await site.driver.stop()
    with closing(sqlite3.connect(tmp_path / "data/log.sqlite")) as log, log:
        log.execute(
            "UPDATE partitions SET first = next WHERE topic = 'autobid.reports'"
        )
        log.execute("DELETE FROM runs WHERE topic = 'autobid.reports'")
    for file in (tmp_path / "data").glob("history.sqlite*"):
        file.unlink()

    await site.tick()

    assert any(
        "expired unread" in problem for problem in (await site.status())["problems"]
    )
    assert "expired unread" in (await site.run("ledger"))[1]
