"""Training and predicting for 75,600 simulated campaigns, against the time spent inside XGBoost's calls."""

import argparse
import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
import xgboost

from autobid.models.forecast import Forecaster
from autobid.tables import write_table
from autobid_sim.advertisers.cohorts import market_features
from autobid_sim.advertisers.market import LOCAL, simulate_market
from autobid_sim.benchmarks.processes import measure

BUDGETS = [300, 450, 750]
_CALLS = (
    (xgboost, "train"),
    (xgboost.QuantileDMatrix, "__init__"),
    (xgboost.Booster, "inplace_predict"),
)


@contextmanager
def timed(name: str) -> Iterator[None]:
    """Print the block's time, and its ratio to the time inside XGBoost if it called that."""
    inside: list[float] = []

    def watched(call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **named: Any) -> Any:
            start = time.perf_counter()
            result = call(*arguments, **named)
            inside.append(time.perf_counter() - start)
            return result

        return run

    with ExitStack() as stack:
        for owner, method in _CALLS:
            stack.enter_context(
                patch.object(owner, method, watched(getattr(owner, method)))
            )
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
    ratio = (
        f", {sum(inside):.3f} s in XGBoost: {seconds / sum(inside):.2f} times"
        if inside
        else ""
    )
    print(f"{name}: {seconds:.3f} s{ratio}", flush=True)


def time_commands(folder: Path) -> None:
    given = ["--features", "features.csv", "--model", "model.json"]
    for command in (
        ["train", "--curves", "curves.csv"],
        ["predict", "--budgets", "300,450,750", "--out", "forecast.csv"],
    ):
        usage = measure(
            [sys.executable, "-m", "autobid", "forecast", *command, *given], folder
        )
        print(
            f"autobid forecast {command[0]} on CSV: {usage.seconds:.1f} s, {usage.peak_megabytes:.0f} MB"
        )


def time_requests(folder: Path, features: pl.DataFrame) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = {
        "AUTOBID_HTTP__PORT": str(port),
        "AUTOBID_MODELS__FORECAST_MODEL": "model.json",
        "AUTOBID_MODELS__FORECAST_FEATURES": "features.csv",
    }
    daemon = subprocess.Popen(
        [sys.executable, "-m", "autobid", "run"],
        cwd=folder,
        env=settings,
        stderr=subprocess.DEVNULL,
    )
    try:
        connection = _connect(port, daemon)
        seconds = [
            _ask(connection, name)
            for name in features["campaign_id"].sample(300, seed=0)
        ]
    finally:
        daemon.terminate()
        daemon.wait()
    median, slow = np.quantile(seconds, [0.5, 0.99]) * 1000
    print(
        f"POST /forecast to the daemon: median {median:.1f} ms, 99th percentile {slow:.1f} ms"
    )


def _connect(port: int, daemon: subprocess.Popen[bytes]) -> HTTPConnection:
    while daemon.poll() is None:
        with suppress(ConnectionRefusedError):
            connection = HTTPConnection("127.0.0.1", port)
            connection.connect()
            return connection
        time.sleep(0.1)
    raise SystemExit("The daemon did not start.")


def _ask(connection: HTTPConnection, campaign_id: str) -> float:
    body = json.dumps({"campaign_id": campaign_id, "budgets": BUDGETS}).encode()
    start = time.perf_counter()
    connection.request("POST", "/forecast", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, answer
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=75_600)
    market = simulate_market(
        LOCAL, parser.parse_args().campaigns // 3, seed=100, samples=60
    )
    with timed(f"making a log of {market.price.size:,} auctions, and features from it"):
        features = market_features(market)
    curves = market.curves()
    with timed("train"):
        forecaster = Forecaster.train(features, curves)
    for _ in range(3):
        with timed("predict"):
            forecaster.predict(features, BUDGETS)
    with timed("bootstrap"):
        forecaster.bootstrap(market.campaigns(), features)
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_table(features, folder / "features.csv")
        write_table(curves, folder / "curves.csv")
        time_commands(folder)
        time_requests(folder, features)


if __name__ == "__main__":
    main()
