"""Models side by side, on advertisers that started after those they were trained on."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats, Ints
from autobid.errors import InputError
from autobid.models.forecast.baselines import BASELINES, Learn
from autobid.models.forecast.inputs import Examples, conform, read_examples
from autobid.models.forecast.model import Model, checked_budgets
from autobid.models.forecast.training import fit
from autobid.tables import ReadOptions, Source, read_campaigns

OURS = "autobid"
_RANDOM_SHARE = 0.25
_IMPORTANCE_ROWS = 5000


@dataclass(frozen=True)
class Evaluation:
    """`scores`: model, budget, campaigns, rmse, pmae and the coverage of our 80% interval.

    The budget is null for rows of a report, which are judged at their own spend. `importance`: how
    much our PMAE rises when a feature is shuffled. `points`: our forecast and the real clicks, row
    by row.
    """

    trained_on: int
    tested_on: int
    scores: pl.DataFrame
    importance: pl.DataFrame
    points: pl.DataFrame


def hold_out(
    features: Source,
    curves: Source,
    next_features: Source | None = None,
    next_curves: Source | None = None,
    options: ReadOptions | None = None,
) -> tuple[Examples, Examples, str]:
    """Examples to train on, examples to test on, and how the latter were chosen."""
    if next_features is None:
        return _split(read_examples(features, curves, options), options)
    with warnings.catch_warnings():
        if next_curves is None:
            # One curves table then serves both months, so each leaves out the other's rows.
            warnings.filterwarnings("ignore", ".*campaigns with no features")
        earlier = read_examples(features, curves, options)
        later = read_examples(
            next_features, curves if next_curves is None else next_curves, options
        )
    new = later.table.join(
        earlier.outcomes, on="campaign_id", how="anti", maintain_order="left"
    )
    return earlier, Examples.join(new, later.outcomes), "the next table's new campaigns"


def _split(
    examples: Examples, options: ReadOptions | None
) -> tuple[Examples, Examples, str]:
    """Hold out the last month of `start`, or else a random quarter. Also says which."""
    table = examples.table.filter(
        pl.col("campaign_id").is_in(examples.outcomes["campaign_id"].implode())
    )
    held = pl.Series(
        np.random.default_rng(0).permutation(len(table)) < _RANDOM_SHARE * len(table)
    )
    how = "a random quarter of the campaigns"
    if (month := _months(table, options)).drop_nulls().n_unique() > 1:
        held = (month == month.max()).fill_null(False)
        how = f"the campaigns that started in {month.max()!s}"
    earlier, later = (
        Examples.join(table.filter(rows), examples.outcomes) for rows in (~held, held)
    )
    return earlier, later, how


def _months(table: pl.DataFrame, options: ReadOptions | None) -> pl.Series:
    """The UTC month of each `start`, read as a campaign's would be; null where there is none."""
    if "start" not in table:
        return pl.repeat(None, len(table), dtype=pl.String, eager=True)
    started = table.select("campaign_id", "start", budget=0).drop_nulls("start")
    starts = read_campaigns(started, replace(options or ReadOptions(), columns={}))
    rows = table.select("campaign_id").join(
        starts, on="campaign_id", how="left", maintain_order="left"
    )
    return rows["start_us"].cast(pl.Datetime("us")).dt.strftime("%Y-%m")


def evaluate(
    training: Examples,
    testing: Examples,
    budgets: Sequence[float],
    rivals: Mapping[str, Learn] = BASELINES,
) -> Evaluation:
    """PMAE is the mean of |real - forecast| / real, over the rows with any click."""
    cases = _cases(testing, checked_budgets(budgets))
    if not (cases["real"] > 0).any():
        raise InputError(
            "No campaign to test on has clicks at these budgets. Give more, or other budgets."
        )
    model = fit(training)
    rows = cases["campaign"].to_numpy()
    asked = cases["asked"].to_numpy()
    features = conform(testing.table, model.scorer.columns)
    ours = model.forecast(features[rows].with_columns(budget=asked))
    covered = cases["real"].is_between(ours["clicks_low"], ours["clicks_high"])
    forecasts = [
        cases.with_columns(model=pl.lit(OURS), clicks=ours["clicks"], covered=covered)
    ]
    for name, learn in rivals.items():
        clicks = learn(training)(testing.table[rows], asked[:, None])[:, 0]
        forecasts.append(
            cases.with_columns(
                model=pl.lit(name), clicks=clicks, covered=pl.lit(None, pl.Boolean)
            )
        )
    error = pl.col("clicks") - pl.col("real")
    scores = (
        pl.concat(forecasts)
        .group_by("model", "budget", maintain_order=True)
        .agg(
            campaigns=pl.len(),
            rmse=(error**2).mean().sqrt(),
            pmae=(error.abs() / pl.col("real")).filter(pl.col("real") > 0).mean(),
            coverage=pl.col("covered").mean(),
        )
    )
    counts = (part.outcomes["campaign"].n_unique() for part in (training, testing))
    points = forecasts[0].select("budget", "real", "clicks")
    return Evaluation(
        next(counts), next(counts), scores, _importance(model, features, cases), points
    )


def _cases(testing: Examples, budgets: Floats) -> pl.DataFrame:
    """The campaign, the budget asked and the real clicks, wherever they are known."""
    curves = testing.curves
    report = testing.report
    asked = np.repeat(budgets, len(curves.campaign))
    curve_campaigns = np.tile(curves.campaign, len(budgets))
    curve_clicks = curves.known_clicks_at(budgets).T.ravel()
    rows = {
        "campaign": np.concatenate([curve_campaigns, report.campaign]),
        "budget": np.concatenate([asked, np.full(len(report.spend), np.nan)]),
        "asked": np.concatenate([asked, report.spend]),
        "real": np.concatenate([curve_clicks, report.clicks]),
    }
    return pl.DataFrame(rows, nan_to_null=True).drop_nulls("real")


def _importance(
    model: Model, features: pl.DataFrame, cases: pl.DataFrame
) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    cases = cases.filter(pl.col("real") > 0)
    cases = cases[rng.permutation(len(cases))[:_IMPORTANCE_ROWS]]
    rows = features[cases["campaign"]].with_columns(budget=cases["asked"])
    real = cases["real"].to_numpy()

    def error(table: pl.DataFrame) -> float:
        return float(
            np.abs(model.forecast(table)["clicks"].to_numpy() / real - 1).mean()
        )

    order: Ints = rng.permutation(len(rows))
    names = model.scorer.columns.names
    usual = error(rows)
    rises = [
        error(rows.with_columns(rows[name].gather(order))) - usual for name in names
    ]
    table = pl.DataFrame(
        {"feature": names, "pmae_rise": rises},
        {"feature": pl.String, "pmae_rise": pl.Float64},
    )
    return table.sort("pmae_rise", descending=True, maintain_order=True)
