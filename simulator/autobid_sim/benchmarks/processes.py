"""The time and memory that a command takes."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from resource import struct_rusage

AUTOBID = (sys.executable, "-m", "autobid")
# The unit of `ru_maxrss`.
_PEAK_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024

# A child's peak memory starts from its parent's, so a small process launches each command.
_MEASURER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
use = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, use.ru_utime + use.ru_stime, use.ru_maxrss)
"""


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure(command: Sequence[str | Path], folder: Path | None = None) -> Usage:
    launch = [sys.executable, "-c", _MEASURER, *map(str, command)]
    report = subprocess.check_output(launch, cwd=folder, env=clean_environment())
    seconds, cpu_seconds, peak = map(float, report.split())
    return Usage(seconds, cpu_seconds, peak * _PEAK_UNIT_BYTES / 1e6)


def peak_megabytes(usage: struct_rusage) -> float:
    return usage.ru_maxrss * _PEAK_UNIT_BYTES / 1e6


def clean_environment() -> dict[str, str]:
    """Without autobid's variables, which would point a command at a live installation."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("AUTOBID_")
    }
