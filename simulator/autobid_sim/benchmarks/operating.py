"""Each endpoint and operating command in a small and a large fleet, and what requests cost a tick.

    python -m autobid_sim.benchmarks.operating [--campaigns 1000,100000] [--history POSTGRES_URL]

It starts `autobid run` on the embedded default in a temporary folder. A PostgreSQL database must
be empty, so it serves one size.
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import polars as pl

from autobid_sim.benchmarks.launcher import CONFIG_FILE, DaemonProcess, as_process
from autobid_sim.benchmarks.processes import AUTOBID, measure

_LOOKUPS = (
    "/campaigns/{}",
    "/bids/{}",
    "/history/{}",
    "/explain/{}",
    "/ledger?campaign_id={}",
    "/dashboard/campaign?id={}",
)
_PAGES = (
    "/campaigns",
    "/bids",
    "/status",
    "/alerts",
    "/switches",
    "/health",
    "/ready",
    "/metrics",
    "/",
)
_COMMANDS = (
    "status",
    "explain c7",
    "ledger --campaign c7",
    "ledger --out all.csv",
    "shadow",
    "freeze",
    "stop --campaign c7",
    "revert --to 0s",
    "resume",
)
_REPEATS = 40
_CLIENTS = 8
_TICK_SECONDS = 4
_TICKS = 4
_DAY_SECONDS = 86_400
# Slow enough that looking at the daemon does not load it.
_POLL_SECONDS = 0.2


@contextmanager
def _running(
    folder: Path, history: str | None, tick_seconds: float
) -> Iterator[DaemonProcess]:
    with as_process(
        folder,
        controller={"tick_seconds": tick_seconds},
        pacing={"require_opening_spend": False},
        rollout={"mode": "live", "percent": 50},
        history={"url": history} if history else {},
    ) as daemon:
        daemon.wait_until_ready()
        yield daemon


def _is_settled(daemon: DaemonProcess, campaigns: int) -> bool:
    status = json.loads(daemon.ask("/status"))
    is_behind = status["index_backlog"] or any(status["lag_records"].values())
    return status["campaigns"] == campaigns and not is_behind


def _ticks(daemon: DaemonProcess) -> list[dict[str, Any]]:
    whole_lines = daemon.log.read_text().split("\n")[:-1]
    return [line for line in map(json.loads, whole_lines) if line["event"] == "tick"]


def _tick_delays(daemon: DaemonProcess) -> list[float]:
    """From each tick's due time until its bids were published, by the daemon's log."""
    return [
        datetime.fromisoformat(tick["timestamp"]).timestamp() % _TICK_SECONDS
        for tick in _ticks(daemon)
    ]


def _tables(size: int) -> dict[str, bytes]:
    ids = pl.DataFrame({"campaign_id": [f"c{number}" for number in range(size)]})
    start = datetime.now(UTC) - timedelta(hours=1)
    bids = pl.DataFrame({"bid": [0.5, 1.0, 2.0, 4.0]})
    tables = {
        "events": ids.with_columns(
            event_id=1, time=start, type=pl.lit("click"), cost=1.5, bid=1.2
        ),
        "curves": ids.join(bids, how="cross").with_columns(
            spend=300 * pl.col("bid") ** 2, clicks=450 * pl.col("bid")
        ),
        "campaigns": ids.with_columns(
            budget=300, start=start, period=pl.lit("rolling_30d")
        ),
    }
    return {name: table.write_csv().encode() for name, table in tables.items()}


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _time_filling(daemon: DaemonProcess, size: int) -> dict[str, float]:
    wait = partial(daemon.wait_until, poll_seconds=_POLL_SECONDS)
    times = {}
    for name, body in _tables(size).items():
        seconds = _seconds(daemon.ask, f"/{name}", body, "text/csv")
        times[f"POST /{name}, every campaign"] = seconds
    wait(lambda: any(tick["campaigns"] for tick in _ticks(daemon)))
    times["History of a tick that changes every bid"] = _seconds(
        wait, lambda: json.loads(daemon.ask("/status"))["campaigns"] == size
    )
    wait(lambda: _is_settled(daemon, size))
    return times


def _time_requests(daemon: DaemonProcess, size: int) -> dict[str, float]:
    ids = [f"c{number * 7919 % size}" for number in range(_REPEATS)]
    times = {}
    for path in (*_LOOKUPS, *_PAGES, "/dashboard/campaigns"):
        seconds = [_seconds(daemon.ask, path.format(one)) for one in ids]
        times[f"GET {path.format('ID')}"] = statistics.median(seconds)
    times["GET /ledger"] = _seconds(daemon.ask, "/ledger")
    now = datetime.now(UTC).isoformat()
    rows: dict[str, dict[str, object]] = {
        "/events": {"event_id": "2", "time": now, "type": "click", "cost": 1},
        "/campaigns": {"budget": 400, "start": now, "period": "rolling_30d"},
        "/switches": {"action": "resume"},
    }
    for path, row in rows.items():
        bodies = [json.dumps(row | {"campaign_id": one}).encode() for one in ids[:10]]
        seconds = [_seconds(daemon.ask, path, body) for body in bodies]
        times[f"POST {path}, one campaign"] = statistics.median(seconds)
    return times


def _time_ticks(daemon: DaemonProcess) -> dict[str, float]:
    """The same process serves the requests, which is the worst case."""
    finished = threading.Event()

    def ask() -> None:
        for path in cycle((*_LOOKUPS, *_PAGES)):
            if finished.is_set():
                return
            daemon.ask(path.format("c7"))

    def wait_for_ticks(count: int) -> None:
        daemon.wait_until(lambda: len(_ticks(daemon)) >= count, _POLL_SECONDS)

    def next_ticks() -> float:
        seen = len(_ticks(daemon))
        wait_for_ticks(seen + _TICKS)
        return statistics.median(_tick_delays(daemon)[seen:])

    wait_for_ticks(2)
    quiet = next_ticks()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        clients = [pool.submit(ask) for _ in range(_CLIENTS)]
        try:
            busy = next_ticks()
        finally:
            finished.set()
    for client in clients:
        client.result()
    return {
        "Tick, due to published: no requests": quiet,
        f"Tick, due to published: {_CLIENTS} clients without pause": busy,
    }


def time_fleet(size: int, history: str | None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with _running(folder, history, _DAY_SECONDS) as daemon:
            times = _time_filling(daemon, size)
            times |= _time_requests(daemon, size)
        with _running(folder, history, _TICK_SECONDS) as daemon:
            times |= _time_ticks(daemon)
        for command in _COMMANDS:
            arguments = [*command.split(), "--config", CONFIG_FILE]
            usage = measure([*AUTOBID, *arguments], folder)
            times[f"autobid {command}"] = usage.seconds
    return times


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--campaigns", default="1000,100000")
    parser.add_argument("--history")
    arguments = parser.parse_args()
    sizes = [int(size) for size in arguments.campaigns.split(",")]
    if arguments.history and len(sizes) > 1:
        parser.error("--history takes one size of fleet")
    results = [time_fleet(size, arguments.history) for size in sizes]
    print(f"| Milliseconds | {' | '.join(f'{size:,} campaigns' for size in sizes)} |")
    print(f"| --- |{' ---: |' * len(sizes)}")
    for name in results[0]:
        cells = [f"{1000 * times[name]:,.1f}" for times in results]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
