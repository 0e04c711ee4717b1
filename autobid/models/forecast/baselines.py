"""The models of Collura's 2018 thesis on Yelp's autobidder, which `evaluate` compares ours with.

Each takes training examples and returns a function from features and budgets to clicks. Budgets and
clicks have a row for each campaign.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
import xgboost

from autobid.core.base.arrays import Floats, Ints
from autobid.models.forecast.columns import FeatureColumns, Singles, learn_columns
from autobid.models.forecast.inputs import Examples, conform, own_budgets
from autobid.models.forecast.scorer import threads_for

Predict = Callable[[pl.DataFrame, Floats], Floats]
Learn = Callable[[Examples], Predict]

COMMON_BUDGETS = np.array([150.0, 275, 300, 450, 475, 725, 750])
_MOST_INDICATORS = 400
_FOREST = {
    "num_parallel_tree": 100,
    "eta": 1,
    "lambda": 0,
    "max_depth": 24,
    "min_child_weight": 2,
    "subsample": 0.632,
    "colsample_bynode": 0.33,
}
_BOOSTING = {
    "eta": 0.05,
    "max_depth": 5,
    "subsample": 0.7,
    "colsample_bynode": 0.3,
    "lambda": 20,
}
# The forest predates the statistics of similar advertisers' own results.
_SIMILAR_ADVERTISERS = (
    r"^(local|global)_(count|(cpc|budget|fulfillment|ctr)_(mean|stdev))$"
)


@dataclass(frozen=True)
class Flat:
    """Features as the thesis has them: numbers, and an indicator for each common label."""

    columns: FeatureColumns

    @classmethod
    def of(cls, features: pl.DataFrame) -> "Flat":
        return cls(learn_columns(features.drop("campaign_id")))

    def __call__(self, table: pl.DataFrame) -> Singles:
        encoded = self.columns.encode(conform(table, self.columns))
        blocks = [
            np.zeros((len(table), 1), np.float32),
            encoded.trees[: len(self.columns.numbers)].T,
        ]
        for column, (found, levels) in zip(
            self.columns.categories, encoded.labels, strict=False
        ):
            if not column.coded:
                blocks.append(
                    levels[:, :_MOST_INDICATORS].toarray().astype(np.float32)[found]
                )
        return np.hstack(blocks)


def observed(examples: Examples) -> tuple[Ints, Floats, Floats]:
    """Campaigns with the spend and clicks they had. A curve is read at its campaign's budget."""
    curves = examples.curves
    report = examples.report
    budget = np.full(len(curves.campaign), np.median(COMMON_BUDGETS))
    if "budget" in examples.table:
        known = examples.table.with_columns(pl.col("budget").fill_null(0))
        own = own_budgets(known).to_numpy()[curves.campaign]
        budget = np.where(own > 0, own, budget)
    spend = np.minimum(budget, curves.spend[curves.last])
    clicked = report.clicks > 0
    return (
        np.concatenate([curves.campaign, report.campaign[clicked]]),
        np.concatenate([spend, report.spend[clicked]]),
        np.concatenate(
            [curves.clicks_at(spend[:, None])[:, 0], report.clicks[clicked]]
        ),
    )


def boost(inputs: Singles, target: Floats, campaign: Ints) -> xgboost.Booster:
    """XGBoost on all rows, for as many rounds as did best on a fifth of the campaigns."""
    held = np.unique(campaign, return_inverse=True)[1] % 5 == 0
    settings = _BOOSTING | threads_for(len(inputs))
    trial = xgboost.train(
        settings,
        xgboost.DMatrix(inputs[~held], target[~held]),
        2000,
        evals=[(xgboost.DMatrix(inputs[held], target[held]), "held")],
        early_stopping_rounds=30,
        verbose_eval=False,
    )
    return xgboost.train(
        settings, xgboost.DMatrix(inputs, target), trial.best_iteration + 1
    )


def random_forest(examples: Examples) -> Predict:
    """Section 5.1.1: one cost per click, whatever the budget."""
    flat = Flat.of(examples.features.select(pl.exclude(_SIMILAR_ADVERTISERS)))
    campaign, spend, clicks = observed(examples)
    settings = _FOREST | threads_for(len(campaign))
    forest = xgboost.train(
        settings, xgboost.DMatrix(flat(examples.table)[campaign], spend / clicks), 1
    )
    return lambda table, budgets: budgets / forest.inplace_predict(flat(table))[:, None]


def joint_xgboost(examples: Examples) -> Predict:
    """Section 5.1.2: the same by boosting, with the statistics of similar advertisers."""
    flat = Flat.of(examples.features)
    campaign, spend, clicks = observed(examples)
    cpc = spend / clicks
    booster = boost(flat(examples.table)[campaign], cpc, campaign)
    return lambda table, budgets: (
        budgets / booster.inplace_predict(flat(table)).clip(cpc.min())[:, None]
    )


def clicks_xgboost(examples: Examples) -> Predict:
    """Section 5.5, the final model: log clicks at the common budgets, with budget a feature."""
    flat = Flat.of(examples.features)
    curves = examples.curves
    report = examples.report
    clicked = report.clicks > 0
    campaign = np.concatenate(
        [np.repeat(curves.campaign, len(COMMON_BUDGETS)), report.campaign[clicked]]
    )
    budget = np.concatenate(
        [np.tile(COMMON_BUDGETS, len(curves.campaign)), report.spend[clicked]]
    )
    clicks = np.concatenate(
        [curves.clicks_at(COMMON_BUDGETS).ravel(), report.clicks[clicked]]
    )
    booster = boost(
        _beside(flat(examples.table)[campaign], budget), np.log(clicks), campaign
    )

    def predict(table: pl.DataFrame, budgets: Floats) -> Floats:
        inputs = flat(table)
        logs = [
            booster.inplace_predict(_beside(inputs, column)) for column in budgets.T
        ]
        return np.asarray(np.exp(np.column_stack(logs)), np.float64)

    return predict


def _beside(inputs: Singles, budget: Floats) -> Singles:
    return np.column_stack([inputs, budget.astype(np.float32)])


BASELINES: Mapping[str, Learn] = {
    "random forest": random_forest,
    "joint XGBoost": joint_xgboost,
    "clicks XGBoost": clicks_xgboost,
}
