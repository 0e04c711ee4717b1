"""`autobid run` on the embedded default and the real clock: its HTTP API and its commands."""

import json
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from autobid_sim.benchmarks.even_speed.timing import Timing, time_command
from autobid_sim.benchmarks.launcher import (
    CONFIG_FILE,
    DaemonProcess,
    Section,
    as_process,
)

_CAMPAIGN = "c0000007"
_BUSY_TICK_SECONDS = 4
_IDLE_TICK_SECONDS = 86_400
_REPEATS = 7
_LOOKUPS = (
    "/bids/ID",
    "/explain/ID",
    "/history/ID",
    "/bids",
    "/status",
    "/metrics",
    "/",
    "/dashboard/campaign?id=ID",
)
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
_MODELS = {"click_model": "click.model", "forecast_model": "forecast.model"}


def _started(
    folder: Path, tick_seconds: float, **sections: Section
) -> AbstractContextManager[DaemonProcess]:
    return as_process(
        folder,
        controller={"tick_seconds": tick_seconds},
        logging={"level": "error"},
        pacing={"require_opening_spend": False},
        **sections,
    )


def _metric(daemon: DaemonProcess, name: str) -> float:
    metrics = daemon.ask("/metrics").decode()
    found = re.search(rf"^autobid_{name}\S* (\S+)$", metrics, re.MULTILINE)
    return float(found[1]) if found else 0.0


def _wait_for_metric(daemon: DaemonProcess, name: str, least: float) -> None:
    daemon.wait_until(lambda: _metric(daemon, name) >= least)


def _timed(
    feature: str, interface: str, work: Callable[[], object], repeats: int = 1
) -> Timing:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return Timing(feature, interface, statistics.median(times))


def _fill(daemon: DaemonProcess, folder: Path, campaigns: int) -> Iterator[Timing]:
    def posted(feature: str, path: str, pattern: str) -> Timing:
        started = time.perf_counter()
        for file in sorted(folder.glob(pattern)):
            daemon.ask(path, file.read_bytes(), "text/csv")
        return Timing(feature, "HTTP", time.perf_counter() - started)

    yield _timed("start, until it answers", "daemon", daemon.wait_until_ready)
    yield posted("POST /curves", "/curves", "curves.csv")
    yield posted("POST /campaigns", "/campaigns", "live-campaigns.csv")
    _wait_for_metric(daemon, "campaigns", campaigns)
    written = 'index_writes_total{outcome="written"'
    indexed = partial(_wait_for_metric, daemon, written, campaigns)
    yield _timed("first bids, published to all indexed", "daemon", indexed)
    yield posted("POST /events, all", "/events", "live-events-*")
    yield Timing("tick", "daemon", _next_tick_seconds(daemon))
    daemon.wait_until(lambda: b"delivered" in daemon.ask("/ledger"))
    started = time.perf_counter()
    peak_megabytes = daemon.stop()
    seconds = time.perf_counter() - started
    yield Timing("SIGTERM to exit", "daemon", seconds, peak_megabytes)


def _next_tick_seconds(daemon: DaemonProcess) -> float:
    ticks_before = _metric(daemon, "tick_seconds_count")
    seconds_before = _metric(daemon, "tick_seconds_sum")
    _wait_for_metric(daemon, "tick_seconds_count", ticks_before + 1)
    seconds = _metric(daemon, "tick_seconds_sum") - seconds_before
    return seconds / (_metric(daemon, "tick_seconds_count") - ticks_before)


def _exhaust(daemon: DaemonProcess) -> None:
    """Send a click that spends the whole budget, and wait for the stop."""
    click = {
        "event_id": "last",
        "campaign_id": _CAMPAIGN,
        "type": "click",
        "cost": 1e6,
        "time": datetime.now(UTC).isoformat(),
    }
    daemon.ask("/events", json.dumps(click).encode())
    path = f"/bids/{_CAMPAIGN}"
    daemon.wait_until(lambda: json.loads(daemon.ask(path))["bid_micros"] == 0)


def _operate(daemon: DaemonProcess, folder: Path, campaigns: int) -> Iterator[Timing]:
    restored = partial(_wait_for_metric, daemon, "bids_published_total", campaigns)
    yield _timed("restart with models, until it bids", "daemon", restored)
    daemon.wait_until(lambda: daemon.ask(f"/bids/{_CAMPAIGN}"))
    daemon.wait_until(lambda: not _metric(daemon, "index_backlog"))
    yield _timed("last click to stop", "daemon", partial(_exhaust, daemon))
    for path in _LOOKUPS:
        look_up = partial(daemon.ask, path.replace("ID", _CAMPAIGN))
        yield _timed(f"GET {path}", "HTTP", look_up, _REPEATS)
    yield _timed("GET /ledger", "HTTP", partial(daemon.ask, "/ledger"))
    features = json.loads((folder / "impression.json").read_text())
    bodies = {
        "/prices": [{"campaign_id": _CAMPAIGN, "features": features}],
        "/forecast": {"budgets": [300, 450, 750]},
    }
    for path, body in bodies.items():
        post = partial(daemon.ask, path, json.dumps(body).encode())
        yield _timed(f"POST {path}", "HTTP", post, _REPEATS)
    for feature, arguments in _COMMANDS.items():
        yield _configured(feature, arguments, folder)


def _configured(feature: str, arguments: str, folder: Path) -> Timing:
    return time_command(feature, f"{arguments} --config {CONFIG_FILE}", folder)


def time_daemon(folder: Path, scale: float) -> Iterator[Timing]:
    campaigns = round(10_000 * scale)
    with _started(folder, _BUSY_TICK_SECONDS) as daemon:
        yield from _fill(daemon, folder, campaigns)
    with _started(folder, _IDLE_TICK_SECONDS, models=_MODELS) as daemon:
        yield from _operate(daemon, folder, campaigns)
    yield _configured("replay of the journal", "replay --journal --out audited", folder)
    yield _configured("reshard", "reshard --shards 2", folder)
