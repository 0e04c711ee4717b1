"""Test log loss of the click model's defaults against Vowpal Wabbit, stock and tuned.

The tuned figure is the best of a grid judged on the test rows themselves, which favours the peer.
"""

import argparse
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from autobid.core.base.arrays import Floats
from autobid.models import ctr
from autobid_sim.benchmarks import vowpal
from autobid_sim.benchmarks.extras import require
from autobid_sim.click_logs import SHAPES, click_log

SIZES = ((2_000, 0.2), (30_000, 0.05), (150_000, 0.004))
TEST_ROWS = 20_000
GRID = (
    *(("-l", rate) for rate in ("0.1", "0.25", "1")),
    *(("--adaptive", "--invariant", "-l", rate) for rate in ("0.05", "0.1", "0.2")),
    *(
        ("--ftrl", "--ftrl_alpha", rate, "--ftrl_beta", "1")
        for rate in ("0.05", "0.1", "0.25")
    ),
)


def _judge(test: pl.DataFrame, predictions: Floats) -> ctr.Check:
    return ctr.check(test.select("click", pctr=predictions), "click", "pctr")


def compare(
    train: pl.DataFrame, test: pl.DataFrame, amounts: Collection[str] = ()
) -> str:
    ours = _judge(test, ctr.train(train, "click").model.predict(test))
    text = vowpal.lines(pl.concat([train, test]), amounts)
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "train.vw"), Path(folder, "test.vw")
        vowpal.write(text[: train.height], files[0])
        vowpal.write(text[train.height :], files[1])
        stock, *others = (
            _judge(test, vowpal.learn_and_predict(*files, *options))
            for options in ((), *GRID)
        )
    tuned = min([stock, *others], key=lambda check: check.log_loss)
    cells = [
        f"{check.log_loss:.5f} ({check.auc:.3f})" for check in (ours, stock, tuned)
    ]
    return " | ".join([*cells, f"{ours.constant_log_loss:.5f}"])


def _rows(real: Path | None, seed: int) -> Iterator[str]:
    if real:
        train, test = (
            pl.read_csv(real / name, infer_schema=False)
            for name in ("train.csv", "test.csv")
        )
        yield f"{real.name} | {train.height:,} | {compare(train, test)}"
    for shape in SHAPES:
        for rows, rate in SIZES:
            log = click_log(shape, rows + TEST_ROWS, rate, seed + rows)
            result = compare(log.table[:rows], log.table[rows:], log.amounts)
            yield f"simulated {shape}, {100 * rate:g}% clicks | {rows:,} | {result}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--real",
        type=Path,
        help="a folder with train.csv and test.csv, labelled `click`",
    )
    parser.add_argument(
        "--seed", type=int, default=100, help="the defaults were chosen on seed 1"
    )
    arguments = parser.parse_args()
    require("vowpalwabbit")
    print("| Log | Rows | autobid | VW | VW tuned | Constant |\n" + "| --- " * 6 + "|")
    for row in _rows(arguments.real, arguments.seed):
        print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
