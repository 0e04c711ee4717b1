"""PMAE on next month's simulated new advertisers, against the thesis's models and the limit."""

import argparse

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats
from autobid.models.forecast.baselines import BASELINES
from autobid.models.forecast.evaluation import OURS, evaluate
from autobid.models.forecast.inputs import read_examples
from autobid_sim.advertisers.cohorts import cohorts
from autobid_sim.advertisers.market import SHAPES, Shape, simulate_market
from autobid_sim.advertisers.rejected import REJECTED

SIGN_UP = (300.0, 450.0, 750.0)
WIDE = (60.0, 100.0, 150.0, *SIGN_UP, 1200.0, 2000.0, 3000.0)
_REDRAWS = 24


def least_error(shape: Shape, per_month: int, seed: int) -> Floats:
    """The PMAE at each budget of a forecaster that knows all but the unexplained draws.

    Each advertiser's forecast is the best one for many redraws of those, judged on the same
    redraws, which flatters it a little. So no model can expect to do better.
    """
    clicks = []
    for redraw in range(1, _REDRAWS + 1):
        market = simulate_market(shape, per_month, seed, hidden_seed=redraw)
        tested = market.businesses.filter(market.month == 2)
        curves = market.curves().join(tested, on="campaign_id", how="semi")
        clicks.append(read_examples(tested, curves).curves.clicks_at(np.array(WIDE)))
    real = np.array(clicks)
    least: Floats = np.min(
        [np.abs(guess / real - 1).mean(axis=0) for guess in real], axis=0
    ).mean(axis=0)
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--market", choices=SHAPES, default="local")
    parser.add_argument(
        "--advertisers", type=int, default=4000, help="new ones each month"
    )
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument(
        "--rejected",
        action="store_true",
        help="add the models that the thesis rejected",
    )
    arguments = parser.parse_args()
    shape = SHAPES[arguments.market]
    examples = cohorts(simulate_market(shape, arguments.advertisers, arguments.seed))
    scores = evaluate(
        *examples, WIDE, {**BASELINES, **(REJECTED if arguments.rejected else {})}
    ).scores
    least = least_error(shape, min(arguments.advertisers, 600), arguments.seed)
    limit = pl.DataFrame({"model": "limit", "budget": WIDE, "pmae": least})
    pmae = pl.col("pmae")
    sign_up = pl.col("budget").is_in(SIGN_UP)
    table = (
        pl.concat([scores, limit], how="diagonal")
        .group_by("model", maintain_order=True)
        .agg(
            *(
                pmae.filter(pl.col("budget") == budget).first().alias(f"{budget:.0f}")
                for budget in SIGN_UP
            ),
            sign_up=pmae.filter(sign_up).mean(),
            wide=pmae.mean(),
            rmse=pl.col("rmse").filter(sign_up).mean(),
            coverage=pl.col("coverage").filter(sign_up).mean(),
            wide_coverage=pl.col("coverage").mean(),
        )
    )
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=140, float_precision=3):
        print(table)
    rows = table.rows_by_key("model", named=True, unique=True)
    for model, rival, span in (
        (OURS, "random forest", "sign_up"),
        ("limit", "random forest", "sign_up"),
        (OURS, "clicks XGBoost", "sign_up"),
        (OURS, "clicks XGBoost", "wide"),
    ):
        print(
            f"{model}, {span} budgets: "
            f"{1 - rows[model][span] / rows[rival][span]:.1%} below {rival}"
        )


if __name__ == "__main__":
    main()
