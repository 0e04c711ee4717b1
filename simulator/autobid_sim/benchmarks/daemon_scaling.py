"""The embedded daemon at ten times the size, and its memory over a long run with the index down."""

import asyncio
import gc
import os
import resource
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer

from autobid.backends.embedded.ads import SqliteAdIndex
from autobid.core.base.arrays import Floats
from autobid.core.base.instants import HOUR_US, QUARTER_HOUR_US
from autobid.errors import Unavailable
from autobid.service.controller.role import run_controller
from autobid.service.driver import drive
from autobid.service.index_writer.role import run_index_writer
from autobid.service.intake.role import run_intake
from autobid.service.intake.submit import send_table
from autobid.service.ports.ad_index import Change, Failure
from autobid.service.runtime.context import Context
from autobid_sim.benchmarks.intake import through_the_daemon
from autobid_sim.benchmarks.launcher import START_US, in_process
from autobid_sim.benchmarks.sample_rows import as_messages, campaign_rows, event_rows

_SOAK_CAMPAIGNS = 5000
_SOAK_EVENTS_PER_TICK = 5000
_SOAK_TICK_HOURS = 3


class _DownIndex(SqliteAdIndex):
    async def write(
        self, changes: Sequence[Change], refresh: bool = False
    ) -> list[Failure]:
        raise Unavailable("the index is down")


def _cpu() -> Floats:
    return np.array(resource.getrusage(resource.RUSAGE_SELF)[:2])


async def _seconds(campaigns: int, events: int) -> tuple[Floats, Floats]:
    """User and system time from a table to its bids, and from the event topic to the ledger."""
    table = campaign_rows(campaigns)
    messages = as_messages(
        event_rows(events, campaigns, START_US, START_US + QUARTER_HOUR_US, 1.0)
    )
    async with (
        in_process() as context,
        drive(context, {"controller": run_controller}) as driver,
    ):
        started = _cpu()
        await send_table(context, "campaigns", table)
        await driver.tick(START_US)
        first_bids = _cpu() - started
        await driver.send_events(messages)
        started = _cpu()
        await through_the_daemon(driver)
        return first_bids, _cpu() - started


async def _writer(context: Context) -> None:
    index = _DownIndex(context.settings.storage.folder / "index.sqlite")
    try:
        await run_index_writer(context, index)
    finally:
        await index.close()


async def _soak(weeks: int) -> list[float]:
    """Resident megabytes at the end of each simulated week. Charges are remembered for one."""
    roles = {
        "intake": run_intake,
        "controller": run_controller,
        "index-writer": _writer,
    }
    megabytes = []
    async with (
        in_process(pacing={"remember_days": 7}) as context,
        drive(context, roles) as driver,
    ):
        await send_table(context, "campaigns", campaign_rows(_SOAK_CAMPAIGNS))
        await driver.tick(now_us := START_US)
        for _ in range(weeks):
            for _ in range(7 * 24 // _SOAK_TICK_HOURS):
                last_us = now_us
                now_us = now_us + _SOAK_TICK_HOURS * HOUR_US
                await driver.send_events(
                    event_rows(
                        _SOAK_EVENTS_PER_TICK, _SOAK_CAMPAIGNS, last_us, now_us, 1.0
                    )
                )
                await driver.tick(now_us)
            megabytes.append(_resident_megabytes())
    return megabytes


def _resident_megabytes() -> float:
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def main(campaigns: int = 75_600, events: int = 200_000, weeks: int = 8) -> None:
    # The soak comes first, because memory that the large runs free would hide its growth.
    print(
        "Resident MB by week:",
        ", ".join(f"{size:.0f}" for size in asyncio.run(_soak(weeks))),
        flush=True,
    )
    usual = asyncio.run(_seconds(campaigns, events))
    print("\n| Work | User + system seconds | Ten times | User ratio | Total ratio |")
    print("| --- " * 5 + "|")
    more_campaigns, _ = asyncio.run(_seconds(10 * campaigns, 100))
    _, more_events = asyncio.run(_seconds(campaigns, 10 * events))
    for name, small, large in (
        (f"{campaigns:,} campaigns to first bids", usual[0], more_campaigns),
        (f"{events:,} clicks to the ledger", usual[1], more_events),
    ):
        times = " | ".join(
            f"{user:.2f} + {system:.2f}" for user, system in (small, large)
        )
        print(
            f"| {name} | {times} | {large[0] / small[0]:.1f} | {large.sum() / small.sum():.1f} |"
        )


if __name__ == "__main__":
    typer.run(main)
