"""One measurement, and how a command gets one."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from autobid_sim.benchmarks.processes import AUTOBID, measure


@dataclass(frozen=True)
class Timing:
    feature: str
    interface: str
    seconds: float
    peak_megabytes: float | None = None


def time_command(feature: str, arguments: str, folder: Path) -> Timing:
    """From the start of the process to its end."""
    usage = measure([*AUTOBID, *shlex.split(arguments)], folder)
    return Timing(feature, "command", usage.seconds, usage.peak_megabytes)
