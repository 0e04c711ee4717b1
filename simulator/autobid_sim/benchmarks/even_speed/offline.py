"""The features that need no daemon, as commands and as Python calls."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from autobid_sim.benchmarks.even_speed.timing import Timing, time_command
from autobid_sim.benchmarks.processes import measure

_FLEET = "--campaigns campaigns.csv --curves curves.csv --out replayed"
_EXAMPLES = "--features features.parquet --curves market-curves.parquet"
_COMMANDS = {
    "help": "--help",
    "replay of auctions": f"replay {_FLEET} --auctions auctions.csv",
    "replay of events": f"replay {_FLEET} --events events.csv",
    "curves": "curves auctions.csv --campaigns campaigns.csv --out out.csv",
    "simulate": "simulate --strategy autobid --campaigns {simulated} --out simulated",
    "ctr train": "ctr train clicks.csv --label click --model out.model",
    "ctr predict": "ctr predict clicks.csv --model click.model --out out.csv",
    "ctr check": "ctr check clicks.csv --label click --model click.model",
    "forecast features": "forecast features --auctions market-auctions.parquet "
    "--campaigns market-campaigns.parquet --businesses businesses.parquet --out out.parquet",
    "forecast train": f"forecast train {_EXAMPLES} --model out-forecast.model",
    "forecast predict": "forecast predict --features features.parquet --model forecast.model "
    "--budgets 300,450,750 --out out.csv",
    "forecast evaluate": f"forecast evaluate {_EXAMPLES}",
}
_CALLS = ("pacer", "curves", "ctr", "forecast")


def time_commands(folder: Path, scale: float) -> Iterator[Timing]:
    for feature, arguments in _COMMANDS.items():
        yield time_command(
            feature, arguments.format(simulated=max(round(100 * scale), 1)), folder
        )


def time_calls(folder: Path, scale: float) -> Iterator[Timing]:
    """Each group of calls has its own process, whose peak memory stands beside its last call."""
    for group in _CALLS:
        usage = measure(
            [sys.executable, "-m", f"{__package__}.calls", group, "calls.json"], folder
        )
        *others, (feature, seconds) = json.loads((folder / "calls.json").read_text())
        yield from (Timing(name, "Python", taken) for name, taken in others)
        yield Timing(feature, "Python", seconds, usage.peak_megabytes)
