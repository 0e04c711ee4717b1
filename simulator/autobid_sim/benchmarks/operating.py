"""Each endpoint and operating command, in a small fleet and a large one, and what requests cost a tick.

    python -m autobid_sim.benchmarks.operating [--campaigns 1000,100000] [--history postgresql://...]

It starts `autobid run` on the embedded default in a temporary folder. A PostgreSQL database must be empty,
so it serves one size.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from typing import Any

import polars as pl

from autobid_sim.benchmarks.processes import measure

_AUTOBID = [sys.executable, "-m", "autobid"]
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


class Daemon:
    def __init__(self, folder: Path, history: str | None) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.folder, self.config, self.log = (
            folder,
            folder / "autobid.toml",
            folder / "log.jsonl",
        )
        self._settings = f"""
            http.port = {self.port}
            pacing.require_opening_spend = false
            rollout = {{ mode = "live", percent = 50 }}
            {f"history.url = {json.dumps(history)}" if history else ""}
        """

    @contextmanager
    def running(self, tick_seconds: float) -> Iterator[None]:
        self.config.write_text(
            f"controller.tick_seconds = {tick_seconds}\n{self._settings}"
        )
        with self.log.open("w") as log:
            process = subprocess.Popen(
                [*_AUTOBID, "run", "--config", self.config], cwd=self.folder, stderr=log
            )
        try:
            _wait(lambda: process.poll() is not None or bool(self.request("/ready")))
            assert process.poll() is None, self.log.read_text()
            yield
        finally:
            process.terminate()
            process.wait()

    def request(
        self, path: str, body: bytes | None = None, kind: str = "text/csv"
    ) -> bytes:
        connection = HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(
                "GET" if body is None else "POST", path, body, {"Content-Type": kind}
            )
            answer = connection.getresponse()
            content = answer.read()
        finally:
            connection.close()
        assert answer.status == 200, (path, content[:300])
        return content

    def is_settled(self, campaigns: int) -> bool:
        status = json.loads(self.request("/status"))
        return status["campaigns"] == campaigns and not (
            status["index_backlog"] or any(status["lag_records"].values())
        )

    def ticks(self) -> list[dict[str, Any]]:
        lines = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [line for line in lines if line["event"] == "tick"]

    def tick_delays(self) -> list[float]:
        """From each tick's due time until its bids were published, by the daemon's log."""
        return [
            datetime.fromisoformat(tick["timestamp"]).timestamp() % _TICK_SECONDS
            for tick in self.ticks()
        ]


def _wait(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        with suppress(ConnectionError):
            if done():
                return
        time.sleep(0.2)
    raise TimeoutError("the daemon did not get there in five minutes")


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


def _time_requests(daemon: Daemon, size: int) -> dict[str, float]:
    ids = [f"c{number * 7919 % size}" for number in range(_REPEATS)]
    times = {
        f"GET {path.format('ID')}": statistics.median(
            _seconds(daemon.request, path.format(one)) for one in ids
        )
        for path in (*_LOOKUPS, *_PAGES, "/dashboard/campaigns")
    }
    times["GET /ledger"] = _seconds(daemon.request, "/ledger")
    now = datetime.now(UTC).isoformat()
    rows: dict[str, dict[str, object]] = {
        "/events": {"event_id": "2", "time": now, "type": "click", "cost": 1},
        "/campaigns": {"budget": 400, "start": now, "period": "rolling_30d"},
        "/switches": {"action": "resume"},
    }
    for path, row in rows.items():
        bodies = (json.dumps(row | {"campaign_id": one}).encode() for one in ids[:10])
        times[f"POST {path}, one campaign"] = statistics.median(
            _seconds(daemon.request, path, body, "application/json") for body in bodies
        )
    return times


def _time_ticks(daemon: Daemon) -> dict[str, float]:
    """The same process serves the requests, which is the worst case."""
    finished = threading.Event()

    def ask() -> None:
        for path in cycle((*_LOOKUPS, *_PAGES)):
            if finished.is_set():
                return
            daemon.request(path.format("c7"))

    def next_ticks() -> float:
        seen = len(daemon.tick_delays())
        _wait(lambda: len(daemon.tick_delays()) >= seen + _TICKS)
        return statistics.median(daemon.tick_delays()[seen:])

    _wait(lambda: len(daemon.tick_delays()) >= 2)
    times = {"Tick, due to published: no requests": next_ticks()}
    with ThreadPoolExecutor(_CLIENTS) as pool:
        clients = [pool.submit(ask) for _ in range(_CLIENTS)]
        try:
            times[f"Tick, due to published: {_CLIENTS} clients without pause"] = (
                next_ticks()
            )
        finally:
            finished.set()
    for client in clients:
        client.result()
    return times


def time_fleet(size: int, history: str | None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), history)
        with daemon.running(tick_seconds=86_400):
            times = {
                f"POST /{name}, every campaign": _seconds(
                    daemon.request, f"/{name}", body
                )
                for name, body in _tables(size).items()
            }
            _wait(lambda: any(tick["campaigns"] for tick in daemon.ticks()))
            times["History of a tick that changes every bid"] = _seconds(
                _wait,
                lambda: json.loads(daemon.request("/status"))["campaigns"] == size,
            )
            _wait(lambda: daemon.is_settled(size))
            times |= _time_requests(daemon, size)
        with daemon.running(_TICK_SECONDS):
            times |= _time_ticks(daemon)
        for command in _COMMANDS:
            usage = measure(
                [*_AUTOBID, *command.split(), "--config", daemon.config], daemon.folder
            )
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
        print(
            f"| {name} | {' | '.join(f'{1000 * times[name]:,.1f}' for times in results)} |"
        )


if __name__ == "__main__":
    main()
