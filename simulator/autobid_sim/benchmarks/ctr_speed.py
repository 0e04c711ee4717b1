"""Speed and memory of the click model against Vowpal Wabbit, each reading its own text format.

Commands are timed whole, with their start-up and the saving of the model, in alternating order.
"""

import argparse
import os
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import polars as pl
from fastapi import FastAPI

from autobid.models.ctr import ClickModel
from autobid.web.prices import make_router
from autobid_sim.benchmarks import vowpal
from autobid_sim.benchmarks.extras import require
from autobid_sim.benchmarks.processes import AUTOBID, measure
from autobid_sim.click_logs import click_log

_CTR = (*AUTOBID, "ctr")


def make_log(real: Path | None, shape: str, rows: int) -> pl.DataFrame:
    if real:
        return pl.read_csv(real, infer_schema=False).sample(
            rows, with_replacement=True, seed=0
        )
    return click_log(shape, rows, 0.05, seed=100).table


def write_logs(folder: Path, table: pl.DataFrame) -> None:
    table.write_csv(folder / "log.csv")
    table.write_parquet(folder / "log.parquet")
    table[: table.height // 5].write_csv(folder / "fifth.csv")
    table[:20_000].write_csv(folder / "small.csv")
    for part in table.iter_slices(500_000):
        vowpal.write(vowpal.lines(part), folder / "log.vw")
    os.sync()


def time_commands(folder: Path, rows: int, repeats: int) -> None:
    def train(log: str) -> list[str]:
        return [*_CTR, "train", log, "--label", "click", "--model", f"{log}.model"]

    model = ("--model", "log.csv.model")
    commands = {
        "autobid train, 20,000 rows": (20_000, train("small.csv")),
        "autobid train, a fifth of the CSV": (rows // 5, train("fifth.csv")),
        "autobid train, CSV": (rows, train("log.csv")),
        "VW train": (rows, [*vowpal.COMMAND, "-d", "log.vw", "-f", "vw.model"]),
        "autobid train, Parquet": (rows, train("log.parquet")),
        "autobid predict, CSV": (
            rows,
            [*_CTR, "predict", "log.csv", *model, "--out", "pctr.csv"],
        ),
        # Without its output, which it writes unbuffered and which would triple its time.
        "VW predict": (rows, [*vowpal.COMMAND, "-t", "-d", "log.vw", "-i", "vw.model"]),
        "autobid check, CSV": (
            rows,
            [*_CTR, "check", "log.csv", "--label", "click", *model],
        ),
    }
    measure(train("small.csv"), folder)  # compiles, if this is the first start
    runs = [
        {name: measure(command, folder) for name, (_, command) in commands.items()}
        for _ in range(repeats)
    ]
    best = {
        name: min((run[name] for run in runs), key=lambda use: use.seconds)
        for name in commands
    }
    print("| Command | Seconds | Rows a second | CPU seconds | Peak MB |")
    print("| --- " * 5 + "|")
    for name, use in best.items():
        seconds = use.seconds
        cpu = use.cpu_seconds
        peak = use.peak_megabytes
        print(
            f"| {name} | {seconds:.2f} | {commands[name][0] / seconds:,.0f} "
            f"| {cpu:.1f} | {peak:.0f} |"
        )
    for job in ("train", "predict"):
        ratio = best[f"VW {job}"].seconds / best[f"autobid {job}, CSV"].seconds
        print(f"{job}: {ratio:.2f} times as fast as VW")


def time_calls(folder: Path) -> None:
    model = ClickModel.load(folder / "log.csv.model")
    frame = pl.read_csv(folder / "fifth.csv")
    row = frame.drop("click").row(0, named=True)
    line = vowpal.lines(frame[:1]).item()
    peer = require("vowpalwabbit").Workspace(
        arg_list=["--quiet", "-t", "-i", str(folder / "vw.model")]
    )
    app = FastAPI()
    app.include_router(
        make_router(folder / "log.csv.model", None, lambda _: (2_000_000, "USD", "cpc"))
    )
    body = [{"campaign_id": "a", "features": row}]
    with require("fastapi.testclient").TestClient(app) as client:
        calls: dict[str, Callable[[], object]] = {
            "predict_one, from a dict": lambda: model.predict_one(row),
            "VW predict, from a ready line": lambda: peer.predict(line),
            "predict, a frame of 100 rows": lambda: model.predict(frame[:100]),
            f"predict, a frame of {frame.height:,} rows": lambda: model.predict(frame),
            "POST /prices in process, 1 impression": lambda: client.post(
                "/prices", json=body
            ),
            "POST /prices in process, 1,000 impressions": lambda: client.post(
                "/prices", json=body * 1000
            ),
        }
        print("\n| Call | Microseconds |\n| --- | --- |")
        for name, call in calls.items():
            count, seconds = timeit.Timer(call).autorange()
            print(f"| {name} | {1e6 * seconds / count:,.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--shape", default="display", help="a kind of simulated log")
    parser.add_argument(
        "--real", type=Path, help="draw the rows from this CSV log, labelled `click`"
    )
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    require("vowpalwabbit")
    require("httpx")  # for the test client
    with tempfile.TemporaryDirectory() as name:
        write_logs(
            Path(name), make_log(arguments.real, arguments.shape, arguments.rows)
        )
        time_commands(Path(name), arguments.rows, arguments.repeats)
        time_calls(Path(name))


if __name__ == "__main__":
    main()
