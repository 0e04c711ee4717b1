"""`autobid bench`: measurements against a team's own servers."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from autobid.cli.options import Config, Json
from autobid.cli.printing import print_json, print_rows
from autobid.cli.signals import run_until_signalled
from autobid.cli.wiring import open_context
from autobid.errors import InputError
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.logs import configure_logging
from autobid.service.settings.loading import load_settings
from autobid.service.settings.schema import LoggingSettings
from autobid.tables import replacing
from autobid_sim.latency import report
from autobid_sim.latency.race import Results, bench_settings, run_race
from autobid_sim.scenarios import START_US


def latency(
    config: Config = None,
    campaigns: Annotated[int, typer.Option(min=1, max=2_000_000)] = 75_600,
    rounds: Annotated[
        int, typer.Option(min=1, max=100, help="Turns for each; the median counts.")
    ] = 3,
    singles: Annotated[
        int, typer.Option(min=1, max=10_000, help="Single bids, and stops, to time.")
    ] = 100,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page of plots (HTML).")
    ] = None,
    as_json: Json = False,
) -> None:
    live = load_settings(config)
    configure_logging(LoggingSettings(level="error"))
    if out and (out.is_dir() or out.suffix != ".html"):
        raise InputError(f"--out {out} must name an .html file.")
    if not (live.kafka or live.index):
        print(
            "No servers are configured, so this runs on the embedded default.",
            file=sys.stderr,
        )

    async def race(folder: Path) -> Results:
        async with open_context(
            bench_settings(live, folder), ManualClock(START_US)
        ) as context:
            return await run_race(
                context,
                campaigns,
                rounds,
                singles,
                lambda step: print(step, file=sys.stderr),
            )

    with tempfile.TemporaryDirectory(prefix="autobid-bench-") as folder:
        results = run_until_signalled(race(Path(folder)))
    if results is None:
        raise typer.Exit(130)
    document = report.as_document(results)
    if as_json:
        print_json(document)
    else:
        print(report.summary(document), end="\n\n")
        print_rows(report.headline_rows(document))
        print()
        print_rows(report.stage_rows(document))
    if out:
        with replacing(out) as draft:
            draft.write_text(report.as_page(results), encoding="utf-8")
