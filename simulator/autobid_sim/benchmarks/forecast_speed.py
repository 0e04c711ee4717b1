"""Training and predicting for 75,600 simulated campaigns, against the time spent inside XGBoost's calls."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
import xgboost
from fastapi import FastAPI
from fastapi.testclient import TestClient

from autobid.models.forecast import Forecaster
from autobid.tables import write_table
from autobid.web.forecast import make_router
from autobid_sim.advertisers.cohorts import market_features
from autobid_sim.advertisers.market import LOCAL, simulate_market

BUDGETS = [300, 450, 750]
_CALLS = ((xgboost, "train"), (xgboost.QuantileDMatrix, "__init__"), (xgboost.Booster, "inplace_predict"))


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
            stack.enter_context(patch.object(owner, method, watched(getattr(owner, method))))
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
    ratio = f", {sum(inside):.3f} s in XGBoost: {seconds / sum(inside):.2f} times" if inside else ""
    print(f"{name}: {seconds:.3f} s{ratio}", flush=True)


def time_commands(folder: Path) -> None:
    given = ["--features", "features.csv", "--model", "model.json"]
    for command in (
        ["train", "--curves", "curves.csv"],
        ["predict", "--budgets", "300,450,750", "--out", "forecast.csv"],
    ):
        with timed(f"autobid forecast {command[0]}, CSV files"):
            line = [sys.executable, "-m", "autobid", "forecast", *command, *given]
            subprocess.run(line, cwd=folder, check=True, capture_output=True)


def time_requests(folder: Path, features: pl.DataFrame) -> None:
    app = FastAPI()
    app.include_router(make_router(folder / "model.json", folder / "features.csv"))
    seconds = []
    with TestClient(app) as client:
        for campaign_id in features["campaign_id"].sample(300, with_replacement=True, seed=0):
            start = time.perf_counter()
            client.post("/forecast", json={"campaign_id": campaign_id, "budgets": BUDGETS}).raise_for_status()
            seconds.append(time.perf_counter() - start)
    median, slow = np.quantile(seconds, [0.5, 0.99]) * 1000
    print(f"POST /forecast, in process: median {median:.1f} ms, 99th percentile {slow:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=75_600)
    market = simulate_market(LOCAL, parser.parse_args().campaigns // 3, seed=100, samples=60)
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
