"""The time and memory that a command takes."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts from its parent's, so a small process launches each command.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
use = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_bytes = use.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, use.ru_utime + use.ru_stime, peak_bytes / 1e6)
"""


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure(command: Sequence[str | Path], folder: Path | None = None) -> Usage:
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    report = subprocess.run(
        launch, cwd=folder, check=True, stdout=subprocess.PIPE
    ).stdout
    return Usage(*map(float, report.split()))
