"""Forecasts from small simulated ad reports, against a tuned random forest's cost per click.

Needs scikit-learn, from the `bench` extra.
"""

import argparse

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats
from autobid.models.forecast import Forecaster
from autobid_sim.advertisers.reports import STYLES, Style, simulate_report
from autobid_sim.benchmarks.extras import require

_TESTED_SHARE = 0.25
# The least rows in a leaf, the share of features at a split, and whether the target is the log.
_FORESTS = ((1, 0.33, False), (1, 1.0, True), (3, 0.5, True), (8, 0.5, True))


def forest_clicks(training: pl.DataFrame, testing: pl.DataFrame) -> Floats:
    """The forest with the least out-of-bag PMAE, over encodings and `_FORESTS`."""
    training = training.filter(pl.col("clicks") > 0, pl.col("spend") > 0)
    labels = pl.concat([training, testing]).select("^label.*$")
    cpc = (training["spend"] / training["clicks"]).to_numpy()
    least = np.inf
    best = np.empty(0)
    for columns in (labels.columns, labels.select(pl.col(pl.String)).columns):
        inputs = labels.to_dummies(columns).to_numpy()
        for leaf, share, logged in _FORESTS:
            forest = (
                require("sklearn.ensemble")
                .RandomForestRegressor(
                    100,
                    min_samples_leaf=leaf,
                    max_features=share,
                    oob_score=True,
                    random_state=0,
                )
                .fit(inputs[: len(cpc)], np.log(cpc) if logged else cpc)
            )
            undo = np.exp if logged else np.asarray
            if (error := np.abs(cpc / undo(forest.oob_prediction_) - 1).mean()) < least:
                least = error
                best = undo(forest.predict(inputs[len(cpc) :]))
    clicks: Floats = testing["spend"].to_numpy() / best
    return clicks


def compare(style: Style, seed: int) -> dict[str, float]:
    report = simulate_report(style, seed)
    cut = int(len(report) * _TESTED_SHARE)
    training = report[cut:]
    testing = report[:cut].filter(pl.col("spend") > 0)
    ours = Forecaster.train(training, training).predict(
        testing.rename({"spend": "budget"})
    )
    real = testing["clicks"].to_numpy()
    found = {
        "coverage": float(
            ((ours["clicks_low"] <= real) & (ours["clicks_high"] >= real))
            .to_numpy()
            .mean()
        )
    }
    for name, clicks in (
        ("autobid", ours["clicks"].to_numpy()),
        ("forest", forest_clicks(training, testing)),
    ):
        found[f"{name}_pmae"] = float(
            np.abs(clicks[real > 0] / real[real > 0] - 1).mean()
        )
        found[f"{name}_rmse"] = float(np.sqrt(np.mean((clicks - real) ** 2)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[101, 102, 103, 104, 105]
    )
    seeds = parser.parse_args().seeds
    runs = pl.DataFrame(
        [
            {"report": name, **compare(STYLES[name], seed)}
            for name in STYLES
            for seed in seeds
        ]
    )
    wins = (pl.col("autobid_pmae") <= pl.col("forest_pmae")).sum()
    with pl.Config(
        tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_hide_column_data_types=True
    ):
        print(
            runs.group_by("report", maintain_order=True).agg(pl.all().mean(), wins=wins)
        )


if __name__ == "__main__":
    main()
