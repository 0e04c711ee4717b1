"""`autobid run` on the embedded default and the real clock: the daemon, its HTTP API and its commands."""

import json
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from autobid_sim.benchmarks.even_speed.timing import AUTOBID, Timing, time_command

_CAMPAIGN = "c0000007"
_BUSY_TICK_SECONDS = 4
_PATIENCE_SECONDS = 180
_REPEATS = 7
_LOOKUPS = (
    "/bids/ID", "/explain/ID", "/history/ID", "/bids", "/status", "/metrics", "/", "/dashboard/campaign?id=ID"
)  # fmt: skip
_COMMANDS = {
    "status": "status",
    "explain": f"explain {_CAMPAIGN}",
    "ledger": "ledger --out ledger.csv",
    "shadow": "shadow",
    "doctor": "doctor",
    "freeze": "freeze",
    "revert": "revert --to 1s",
    "resume": "resume",
    "import-spend": "import-spend balances.csv",
}
_MODELS = '[models]\nclick_model = "click.model"\nforecast_model = "forecast.model"\n'


class _Daemon:
    def __init__(self, port: int, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._port = port

    def ask(
        self, path: str, body: bytes | None = None, kind: str = "application/json"
    ) -> bytes:
        connection = HTTPConnection("127.0.0.1", self._port, timeout=_PATIENCE_SECONDS)
        try:
            connection.request(
                "POST" if body else "GET",
                path.replace("ID", _CAMPAIGN),
                body,
                {"content-type": kind},
            )
            response = connection.getresponse()
            if response.status != 200:
                raise LookupError(
                    f"{path} answered {response.status}: {response.read()[:200]!r}"
                )
            return response.read()
        finally:
            connection.close()

    def post_files(self, path: str, files: list[Path]) -> None:
        for file in files:
            self.ask(path, file.read_bytes(), "text/csv")

    def metric(self, name: str) -> float:
        found = re.search(
            rf"^autobid_{name}\S* (\S+)$", self.ask("/metrics").decode(), re.MULTILINE
        )
        return float(found[1]) if found else 0.0

    def wait_until(self, is_so: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline and self._process.poll() is None:
            with suppress(ConnectionError, LookupError):
                if is_so():
                    return
            time.sleep(0.01)
        raise RuntimeError("the daemon ended, or did not get there in time")

    def stop(self) -> float:
        """Returns its peak memory in megabytes."""
        self._process.send_signal(signal.SIGTERM)
        return (
            os.wait4(self._process.pid, 0)[2].ru_maxrss
            * (1 if sys.platform == "darwin" else 1024)
            / 1e6
        )


@contextmanager
def _daemon(
    folder: Path, tick_seconds: float, more_settings: str = ""
) -> Iterator[_Daemon]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "autobid.toml").write_text(
        f'[http]\nport = {port}\n[controller]\ntick_seconds = {tick_seconds}\n[logging]\nlevel = "error"\n'
        f"[pacing]\nrequire_opening_spend = false\n{more_settings}"
    )
    with subprocess.Popen(
        [*AUTOBID, "run", "--config", "autobid.toml"], cwd=folder
    ) as process:
        try:
            yield _Daemon(port, process)
        finally:
            process.kill()


def _timed(
    feature: str, interface: str, work: Callable[[], object], repeats: int = 1
) -> Timing:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return Timing(feature, interface, statistics.median(times))


def _fill(daemon: _Daemon, folder: Path, campaigns: int) -> Iterator[Timing]:
    yield _timed(
        "start, until it answers",
        "daemon",
        lambda: daemon.wait_until(lambda: daemon.ask("/ready")),
    )
    yield _timed(
        "POST /curves",
        "HTTP",
        partial(daemon.post_files, "/curves", [folder / "curves.csv"]),
    )
    yield _timed(
        "POST /campaigns",
        "HTTP",
        partial(daemon.post_files, "/campaigns", [folder / "live-campaigns.csv"]),
    )
    daemon.wait_until(lambda: daemon.metric("campaigns") == campaigns)
    written = 'index_writes_total{outcome="written"'
    yield _timed(
        "first bids, published to all indexed",
        "daemon",
        lambda: daemon.wait_until(lambda: daemon.metric(written) >= campaigns),
    )
    yield _timed(
        "POST /events, all",
        "HTTP",
        partial(daemon.post_files, "/events", sorted(folder.glob("live-events-*"))),
    )
    ticks, seconds = (
        daemon.metric("tick_seconds_count"),
        daemon.metric("tick_seconds_sum"),
    )
    daemon.wait_until(lambda: daemon.metric("tick_seconds_count") > ticks)
    yield Timing(
        "tick",
        "daemon",
        (daemon.metric("tick_seconds_sum") - seconds)
        / (daemon.metric("tick_seconds_count") - ticks),
    )
    daemon.wait_until(lambda: b"delivered" in daemon.ask("/ledger"))
    started, peak = time.perf_counter(), daemon.stop()
    yield Timing("SIGTERM to exit", "daemon", time.perf_counter() - started, peak)


def _operate(daemon: _Daemon, folder: Path, campaigns: int) -> Iterator[Timing]:
    def exhaust() -> None:
        click = {
            "event_id": "last",
            "campaign_id": _CAMPAIGN,
            "type": "click",
            "cost": 1e6,
        }
        daemon.ask(
            "/events",
            json.dumps(click | {"time": datetime.now(UTC).isoformat()}).encode(),
        )
        daemon.wait_until(lambda: json.loads(daemon.ask("/bids/ID"))["bid_micros"] == 0)

    restored = partial(
        daemon.wait_until, lambda: daemon.metric("bids_published_total") >= campaigns
    )
    yield _timed("restart with models, until it bids", "daemon", restored)
    daemon.wait_until(
        lambda: daemon.ask("/bids/ID") and not daemon.metric("index_backlog")
    )
    yield _timed("last click to stop", "daemon", exhaust)
    for path in _LOOKUPS:
        yield _timed(f"GET {path}", "HTTP", partial(daemon.ask, path), _REPEATS)
    yield _timed("GET /ledger", "HTTP", partial(daemon.ask, "/ledger"))
    impression = {
        "campaign_id": _CAMPAIGN,
        "features": json.loads((folder / "impression.json").read_text()),
    }
    for path, body in {
        "/prices": [impression],
        "/forecast": {"budgets": [300, 450, 750]},
    }.items():
        yield _timed(
            f"POST {path}",
            "HTTP",
            partial(daemon.ask, path, json.dumps(body).encode()),
            _REPEATS,
        )
    for feature, arguments in _COMMANDS.items():
        yield time_command(feature, f"{arguments} --config autobid.toml", folder)
    daemon.stop()


def time_daemon(folder: Path, scale: float) -> Iterator[Timing]:
    if named := [
        name
        for name in os.environ
        if name.upper().startswith("AUTOBID_") and "__" in name
    ]:
        raise SystemExit(
            f"Unset {', '.join(named)}: this benchmark must not reach an installation of yours."
        )
    campaigns = round(10_000 * scale)
    with _daemon(folder, _BUSY_TICK_SECONDS) as daemon:
        yield from _fill(daemon, folder, campaigns)
    with _daemon(folder, 86_400, _MODELS) as daemon:
        yield from _operate(daemon, folder, campaigns)
    yield time_command(
        "replay of the journal",
        "replay --journal --config autobid.toml --out audited",
        folder,
    )
    yield time_command("reshard", "reshard --shards 2 --config autobid.toml", folder)
