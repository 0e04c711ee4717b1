"""Training and predicting for 75,600 simulated campaigns, against the time inside XGBoost."""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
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
from autobid_sim.benchmarks.launcher import as_process, ask_over
from autobid_sim.benchmarks.processes import AUTOBID, measure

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
        usage = measure([*AUTOBID, "forecast", *command, *given], folder)
        taken = f"{usage.seconds:.1f} s, {usage.peak_megabytes:.0f} MB"
        print(f"autobid forecast {command[0]} on CSV: {taken}")


def time_requests(folder: Path, features: pl.DataFrame) -> None:
    models = {"forecast_model": "model.json", "forecast_features": "features.csv"}
    campaign_ids = features["campaign_id"].sample(300, seed=0)
    with as_process(folder, models=models) as daemon:
        daemon.wait_until_ready()
        with closing(daemon.connect()) as connection:
            connection.connect()
            seconds = [_time_request(connection, name) for name in campaign_ids]
    median, slow = np.quantile(seconds, [0.5, 0.99]) * 1000
    taken = f"median {median:.1f} ms, 99th percentile {slow:.1f} ms"
    print(f"POST /forecast to the daemon: {taken}")


def _time_request(connection: HTTPConnection, campaign_id: str) -> float:
    body = json.dumps({"campaign_id": campaign_id, "budgets": BUDGETS}).encode()
    start = time.perf_counter()
    ask_over(connection, "/forecast", body)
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
