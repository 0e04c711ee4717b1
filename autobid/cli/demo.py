"""`autobid demo`: the real daemon, a simulated marketplace and a fast clock."""

import asyncio
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import polars as pl
import typer

from autobid.cli.options import Json
from autobid.cli.printing import print_json, print_rows
from autobid.cli.signals import run_until_signalled
from autobid.cli.wiring import ROLES, open_context, with_companions
from autobid.reports.pacing import readable_rows
from autobid.service.driver import Driver, drive
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.logs import configure_logging
from autobid.service.settings.operations import HttpSettings
from autobid.service.settings.schema import (
    ControllerSettings,
    LoggingSettings,
    Settings,
    StorageSettings,
)
from autobid.tables import progress_bar
from autobid_sim.demo import demo_market, outcome, play_month
from autobid_sim.market import Marketplace
from autobid_sim.scenarios import DAYS, START_US

_TICK_SECONDS = 3600  # a quarter of the default's ticks, for a quarter of the wait
_SERVED_MONTH_SECONDS = 180


def demo(
    serve: Annotated[
        bool,
        typer.Option(
            "--serve", help="Go slower and show the dashboard, until you press Ctrl-C."
        ),
    ] = False,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The dashboard's port.")
    ] = 8700,
    campaigns: Annotated[int, typer.Option(min=1, max=10_000)] = 60,
    seed: Annotated[int, typer.Option(min=0, help="Picks the marketplace.")] = 1,
    as_json: Json = False,
) -> None:
    _run_demo(campaigns, seed, port if serve else None, as_json)


def _run_demo(campaigns: int, seed: int, port: int | None, as_json: bool) -> None:
    """With a port, serve the dashboard there and stay until told to stop."""
    market = demo_market(campaigns, seed)
    _say(
        f"Running the daemon through {DAYS} days of a simulated marketplace "
        f"with {campaigns:,} campaigns."
    )
    with TemporaryDirectory(prefix="autobid-demo-") as folder:
        settings = _settings(Path(folder), port)
        configure_logging(settings.logging)
        finished = run_until_signalled(
            _run(settings, market, port is not None, as_json)
        )
    if not finished and port is None:
        sys.exit("Stopped before the end of the month.")


def _settings(folder: Path, port: int | None) -> Settings:
    # Constructed, not loaded: AUTOBID_ variables must never point simulated bids at real servers.
    return Settings.model_construct(
        storage=StorageSettings(folder=folder, fsync=False),
        controller=ControllerSettings(tick_seconds=_TICK_SECONDS),
        logging=LoggingSettings(level="error"),
        http=HttpSettings(port=port or 0),
    )


async def _run(
    settings: Settings, market: Marketplace, serving: bool, as_json: bool
) -> bool:
    roles = (
        with_companions(ROLES)
        if serving
        else {name: ROLES[name] for name in ROLES if name != "http"}
    )
    async with (
        open_context(settings, ManualClock(START_US)) as context,
        drive(context, roles) as driver,
    ):
        if serving:
            _say(
                f"Open http://127.0.0.1:{settings.http.port} to watch. Ctrl-C stops it."
            )
        started = time.monotonic()
        work = await _play(driver, market, _SERVED_MONTH_SECONDS * serving)
        _print(outcome(market), work, time.monotonic() - started, as_json)
        if serving:
            _say("The month is over. The dashboard stays up until you press Ctrl-C.")
        while serving:
            await driver.reports(1.0)
    return True


async def _play(
    driver: Driver, market: Marketplace, least_seconds: float
) -> dict[str, int]:
    work = {"ticks": 0, "events": 0, "bid_changes": 0}
    started = time.monotonic()
    alerts: set[str] = set()
    with progress_bar(f"Bidding through {DAYS} days") as progress:
        async for done in play_month(driver, market):
            status = driver.statuses[0]
            work["ticks"] += 1
            work["events"] += status.events
            work["bid_changes"] += status.changed
            for alert in status.alerts:
                if alert.kind not in alerts:
                    alerts.add(alert.kind)
                    _say(f"Day {done * DAYS // 1 + 1:.0f}, alert: {alert.message}")
            progress(done)
            await asyncio.sleep(started + done * least_seconds - time.monotonic())
    return work


def _print(
    groups: pl.DataFrame, work: dict[str, int], seconds: float, as_json: bool
) -> None:
    if as_json:
        *sizes, fleet = groups.to_dicts()
        del fleet["advertisers"]
        document = {
            "simulated": True,
            "days": DAYS,
            **fleet,
            **work,
            "seconds": round(seconds, 1),
        }
        print_json({**document, "by_size": sizes})
        return
    named = zip(groups["advertisers"], readable_rows(groups), strict=True)
    print()
    print_rows([{"Advertisers": name, **row} for name, row in named])
    print(
        f"\n{work['events']:,} simulated events led to {work['bid_changes']:,} bid changes in "
        f"{work['ticks']:,} hourly ticks, and took {seconds:.0f} s.\n"
        "Fulfillment is the share of the budget that was spent. Money is in USD.\n"
        "Next: `autobid demo --serve` shows the dashboard, "
        "and `autobid replay` tries your own logs.",
        flush=True,
    )


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
