"""Time and peak memory of every feature through each interface, at three simulated sizes.

The usual size is 10,000 campaigns, 500,000 auctions, 100,000 events, 100,000 labelled impressions
and 3,000 advertisers with features. Small is a hundredth of that.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from autobid_sim.benchmarks.even_speed.offline import time_calls, time_commands
from autobid_sim.benchmarks.even_speed.served import time_daemon
from autobid_sim.benchmarks.even_speed.timing import Timing
from autobid_sim.benchmarks.processes import measure

_SCALES = {"small": 0.01, "usual": 1.0, "10×": 10.0}
_PARTS = {"commands": time_commands, "python": time_calls, "daemon": time_daemon}
_FAIR_GROWTH = 11


def _timings(scale: float, parts: list[str], seed: int) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as name:
        measure(
            [sys.executable, "-m", f"{__package__}.inputs", str(scale), str(seed)],
            Path(name),
        )
        for part in parts:
            yield from _PARTS[part](Path(name), scale)


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def _print(rows: dict[tuple[str, str], list[Timing]]) -> None:
    print(
        "| Feature | Interface | Small | Usual | 10× | Growth | MB, usual | MB, 10× |"
    )
    print("| --- " * 8 + "|")
    uneven = []
    for (feature, interface), (small, usual, large) in rows.items():
        growth = large.seconds / usual.seconds
        times = [_duration(one.seconds) for one in (small, usual, large)]
        peaks = [
            f"{one.peak_megabytes:,.0f}" if one.peak_megabytes else ""
            for one in (usual, large)
        ]
        print(
            "| "
            + " | ".join([feature, interface, *times, f"{growth:.1f}", *peaks])
            + " |"
        )
        if growth > _FAIR_GROWTH:
            uneven.append(f"{feature} ({interface})")
    print(
        f"\nOver {_FAIR_GROWTH} times as long at ten times the size: {', '.join(uneven) or 'none'}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=list(_PARTS), default=list(_PARTS)
    )
    parser.add_argument("--seed", type=int, default=8801)
    arguments = parser.parse_args()
    rows: dict[tuple[str, str], list[Timing]] = {}
    for size, scale in _SCALES.items():
        for timing in _timings(scale, arguments.parts, arguments.seed):
            rows.setdefault((timing.feature, timing.interface), []).append(timing)
            print(
                f"{size}: {timing.feature} ({timing.interface}) {_duration(timing.seconds)}",
                file=sys.stderr,
            )
    _print(rows)


if __name__ == "__main__":
    main()
