"""`autobid simulate`: strategies side by side in the simulated marketplace."""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from autobid.cli.options import Json
from autobid.cli.printing import print_json, print_rows
from autobid.errors import InputError
from autobid.tables import progress_bar, replacing
from autobid_sim.compare import (
    Trial,
    over_seeds,
    readable_scores,
    run_trials,
    score_table,
    write_results,
)
from autobid_sim.run import INFORMED
from autobid_sim.scenarios import SCENARIOS, WORLDS, Setup
from autobid_sim.strategies import OURS, PEERS, make_strategy

_MAX_JOBS = 4
# The sum of budget factors, by whether auctions are real.
_MAX_SIZES = {False: 4_000_000, True: 100_000}


def simulate(
    scenario: Annotated[
        list[str] | None,
        typer.Option(
            help="What goes wrong, such as steady, jumps or all (the default); "
            "'each' runs every one."
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            help="autobid, a peer, informed, or your own module:Class. By default, all built in."
        ),
    ] = None,
    campaigns: Annotated[int, typer.Option(min=1, max=200_000)] = 300,
    sizes: Annotated[
        str, typer.Option(help="Factors on the common budgets, dealt out in turn.")
    ] = "1,10,100",
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 1,
    seeds: Annotated[
        int, typer.Option(min=1, max=100, help="How many seeds, to show the spread.")
    ] = 1,
    world: Annotated[
        str,
        typer.Option(help=f"The marketplace: {', '.join(WORLDS)}."),
    ] = "local",
    real_auctions: Annotated[
        bool,
        typer.Option(
            "--real-auctions",
            help="Run every auction, so that campaigns compete. Slower.",
        ),
    ] = False,
    outside_rivals: Annotated[
        int,
        typer.Option(
            min=0,
            max=7,
            help="Of the 8 bidders in a real auction, those with fixed bids.",
        ),
    ] = 3,
    first_price: Annotated[
        bool, typer.Option("--first-price", help="Winners pay their own bid.")
    ] = False,
    billing: Literal["cpc", "cpm", "cpa"] = "cpc",
    target_cpc_ratio: Annotated[
        float | None,
        typer.Option(
            help="Give each campaign a target_cpc: this times its usual cost per click."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for scores.csv, summary.csv and report.html."),
    ] = None,
    export: Annotated[
        bool,
        typer.Option(
            "--export",
            help="Also write the first run's campaigns, curves, traffic and logs.",
        ),
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="Processes. By default one a core, up to 4."),
    ] = None,
    as_json: Json = False,
) -> None:
    if export and out is None:
        raise InputError("--export needs a folder to write to. Add --out DIR.")
    if target_cpc_ratio is not None and not 0.01 <= target_cpc_ratio <= 100:
        raise InputError(
            f"--target-cpc-ratio is {target_cpc_ratio}; give a number from 0.01 to 100."
        )
    setup = Setup(
        campaigns=campaigns,
        world=WORLDS[_known("world", world, WORLDS)],
        sizes=_parse_sizes(sizes, campaigns, real_auctions),
        billing=billing,
        first_price=first_price,
        real_auctions=real_auctions,
        outside_rivals=outside_rivals,
        target_cpc_ratio=target_cpc_ratio,
    )
    trials = _trials(setup, scenario or ["all"], range(seed, seed + seeds), strategy)
    _run(trials, jobs or min(os.cpu_count() or 1, _MAX_JOBS), out, export, as_json)


def _known(what: str, name: str, names: Collection[str]) -> str:
    if name not in names:
        raise InputError(
            f"There is no {what} {name!r}. Choose from {', '.join(names)}."
        )
    return name


def _parse_sizes(text: str, campaigns: int, real_auctions: bool) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and 1 <= int(part) <= 1000 for part in parts):
        raise InputError(
            f"--sizes is {text!r}; give whole numbers from 1 to 1000, as in --sizes 1,10,100."
        )
    sizes = tuple(map(int, parts))
    most = _MAX_SIZES[real_auctions] * len(sizes) // sum(sizes)
    if campaigns > most:
        raise InputError(
            f"This mode runs at most {most:,} campaigns of sizes {text}. "
            "Lower --campaigns or --sizes."
        )
    return sizes


def _trials(
    setup: Setup, scenarios: list[str], seeds: range, strategies: list[str] | None
) -> list[Trial]:
    names = dict.fromkeys(
        strategies or [OURS, *PEERS, *([] if setup.real_auctions else [INFORMED])]
    )
    if INFORMED in names and setup.real_auctions:
        raise InputError(
            "The informed reference needs prices that no campaign moves. "
            "Drop it or --real-auctions."
        )
    for name in names.keys() - {INFORMED}:
        make_strategy(name)  # so that a mistyped name fails before any long run
    return [
        Trial(
            scenario,
            name,
            replace(
                setup,
                seed=seed,
                scenario=SCENARIOS[_known("scenario", scenario, SCENARIOS)],
            ),
        )
        for scenario in dict.fromkeys(SCENARIOS if "each" in scenarios else scenarios)
        for seed in seeds
        for name in names
    ]


def _run(
    trials: Sequence[Trial], jobs: int, out: Path | None, export: bool, as_json: bool
) -> None:
    with ExitStack() as stack:
        folder = stack.enter_context(replacing(out)) if out else None
        if folder:
            folder.mkdir()
        if export:
            trials = [replace(trials[0], export=folder), *trials[1:]]
        runs = []
        with progress_bar("Simulating") as report:
            for run in run_trials(trials, jobs):
                runs.append(run)
                report(len(runs) / len(trials))
        if folder:
            write_results(folder, trials, runs)
    scores = score_table(trials, runs)
    means = over_seeds(scores)
    if as_json:
        print_json({"means": means.to_dicts(), "runs": scores.to_dicts()})
    else:
        print_rows(readable_scores(means))
