"""Vowpal Wabbit as the click model's peer: its text format, and its command line."""

import sys
from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats
from autobid_sim.benchmarks.extras import require

_OPTIONS = ("--quiet", "--loss_function", "logistic", "-b", "22")
COMMAND = (sys.executable, "-m", "vowpalwabbit", *_OPTIONS)


def lines(table: pl.DataFrame, amounts: Collection[str] = ()) -> pl.DataFrame:
    """Every value is a category, and lists are split.

    `amounts` get what an expert would give them: a standardised value (of the logarithm, for
    counts) and one of 16 quantile buckets.
    """
    features = []
    for index, name in enumerate(table.drop("click").columns):
        prefix = chr(ord("A") + index) if index < 26 else chr(ord("a") + index - 26)
        features.append(
            prefix + pl.col(name).cast(pl.String).str.replace_all(",", f" {prefix}")
        )
        if name in amounts:
            if table[name].dtype.is_float():
                features.pop()
            value = (
                pl.col(name).log1p() if table[name].dtype.is_integer() else pl.col(name)
            )
            standard = ((value - value.mean()) / value.std()).round(4)
            bucket = value.rank("min").cast(pl.Int64) * 16 // (table.height + 1)
            features += [
                f"{prefix}:" + standard.cast(pl.String),
                f"{prefix}q" + bucket.cast(pl.String),
            ]
    label = (
        pl.when(pl.col("click").cast(pl.Int8) == 1)
        .then(pl.lit("1 |"))
        .otherwise(pl.lit("-1 |"))
    )
    return table.select(
        pl.concat_str(label, *features, separator=" ", ignore_nulls=True)
    )


def write(text: pl.DataFrame, path: Path) -> None:
    with path.open("ab") as file:
        text.write_csv(file, include_header=False, quote_style="never")


def learn_and_predict(train: Path, test: Path, *options: str) -> Floats:
    vowpalwabbit = require("vowpalwabbit")
    model = str(train.with_suffix(".model"))
    out = test.with_suffix(".predictions")
    vowpalwabbit.Workspace(
        arg_list=[*_OPTIONS, *options, "-d", str(train), "-f", model]
    ).finish()
    vowpalwabbit.Workspace(
        arg_list=["--quiet", "-t", "-i", model, "-d", str(test), "-p", str(out)]
    ).finish()
    scores = pl.read_csv(out, has_header=False, schema={"score": pl.Float64})[
        "score"
    ].to_numpy()
    probabilities: Floats = 1 / (1 + np.exp(-scores))
    return probabilities
