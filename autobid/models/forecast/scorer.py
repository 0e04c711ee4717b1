"""From features to a few scores: a ridge regression, and XGBoost on what it leaves unexplained."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from autobid.core.base.arrays import Floats, Ints
from autobid.models.forecast import ridge
from autobid.models.forecast.columns import Encoded, FeatureColumns, Singles

_FOLDS = 5
# Fewer folds are fitted once this many rows have been held out: enough to calibrate on.
_ENOUGH_HELD_OUT = 6000
_MOST_ROUNDS = 1000
_PATIENCE = 20
_ROWS_FOR_THREADS = 20_000
_TREES = {
    "eta": 0.06,
    "max_depth": 6,
    "min_child_weight": 8,
    "lambda": 20,
    "subsample": 0.7,
    "colsample_bynode": 0.5,
    "base_score": 0.0,
}


@dataclass(frozen=True)
class Scorer:
    """`column_variances` is how much each column moves the last score, for unknown values."""

    columns: FeatureColumns
    terms: Floats
    boosters: list[xgboost.Booster]
    column_variances: Floats
    explained_variance: float

    def score(self, encoded: Encoded) -> Floats:
        """A row for each score, and a column for each campaign."""
        scores = ridge.apply(encoded, self.terms)
        for booster in self.boosters:
            scores += booster.inplace_predict(encoded.trees.T).T / len(self.boosters)
        return scores

    def added_variance(self, encoded: Encoded) -> Floats:
        """The variance that unseen categories and unusual gaps add to each campaign's forecast."""
        variance = np.zeros(encoded.surprising.shape[1])
        for column in np.flatnonzero(encoded.surprising.any(axis=1)):
            variance += self.column_variances[column] * encoded.surprising[column]
        return np.minimum(variance, self.explained_variance)


@dataclass(frozen=True)
class Fitted:
    """A scorer, and the scores of some training rows by models that had not seen them."""

    scorer: Scorer
    held_rows: Ints
    held_scores: Floats


def fit_scorer(
    columns: FeatureColumns,
    encoded: Encoded,
    targets: Floats,
    weights: Floats,
    campaign: Ints,
) -> Fitted:
    """Average a model per fold. `targets` has a column a score; a campaign's rows share a fold."""
    design = ridge.Design.of(encoded)
    gram, moments = design.sums(targets, weights)
    penalties = ridge.learn_penalties(gram, moments, targets, weights, columns.groups())
    folds = _folds(campaign)
    terms = []
    boosters = []
    held_scores = []
    for held in folds:
        held_gram, held_moments = design.take(held).sums(targets[held], weights[held])
        terms.append(ridge.solve(gram - held_gram, moments - held_moments, penalties))
        linear = design.times(terms[-1])
        held_scores.append(linear[held])
        if columns.tree_width:
            boosters.append(_boost(encoded.trees.T, targets - linear, weights, held))
            held_scores[-1] += (
                boosters[-1]
                .inplace_predict(encoded.trees.T[held])
                .reshape(len(held), -1)
            )
    mean_terms = np.mean(terms, axis=0)
    variances, explained = _column_variances(gram, mean_terms[1:, -1], columns.owners())
    scorer = Scorer(columns, mean_terms, boosters, variances, explained)
    return Fitted(scorer, np.concatenate(folds), np.concatenate(held_scores).T)


def threads_for(rows: int) -> dict[str, Any]:
    """On a small table XGBoost's threads only wait for each other; on a busy machine, for long."""
    return {"nthread": 1} if rows < _ROWS_FOR_THREADS else {}


def _folds(campaign: Ints) -> list[Ints]:
    distinct, index = np.unique(campaign, return_inverse=True)
    count = min(len(distinct), max(_FOLDS, len(distinct) // _ENOUGH_HELD_OUT))
    fold = np.random.default_rng(0).permutation(len(distinct))[index] % count
    fitted = min(count, -(-_ENOUGH_HELD_OUT * count // len(distinct)))
    return [np.flatnonzero(fold == number) for number in range(fitted)]


def _boost(
    inputs: Singles, left: Floats, weights: Floats, held: Ints
) -> xgboost.Booster:
    threads = threads_for(len(inputs))

    def matrix(
        rows: Ints, ref: xgboost.QuantileDMatrix | None = None
    ) -> xgboost.QuantileDMatrix:
        return xgboost.QuantileDMatrix(
            inputs[rows], left[rows], weight=weights[rows], ref=ref, **threads
        )

    training = matrix(np.delete(np.arange(len(left)), held))
    booster = xgboost.train(
        _TREES | threads,
        training,
        _MOST_ROUNDS,
        evals=[(matrix(held, training), "held")],
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
    )
    return booster[: booster.best_iteration + 1]


def _column_variances(
    gram: Floats, terms: Floats, owners: Ints
) -> tuple[Floats, float]:
    """The variance of each column's part of a linear score, and of the whole."""
    means = gram[0, 1:] / gram[0, 0]
    products = (gram[1:, 1:] / gram[0, 0] - np.outer(means, means)) * np.outer(
        terms, terms
    )
    own = (products * (owners[:, None] == owners)).sum(axis=1)
    return np.bincount(owners, own).astype(np.float64).clip(0), max(
        float(products.sum()), 0
    )
