"""Learning from whole spend curves.

A curve is summed up by a few scores that are nearly linear in features: where its market runs out,
and what clicks cost along the way. A regression on held-out scores then maps them to clicks at each
budget.
"""

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats, Ints
from autobid.models.forecast import ridge
from autobid.models.forecast.columns import FeatureColumns
from autobid.models.forecast.history import PastCurves, ReportRows
from autobid.models.forecast.ladder import Ladder, measure_errors, rungs, score_terms
from autobid.models.forecast.model import Model
from autobid.models.forecast.scorer import fit_scorer

_DEPTHS = np.array([0.4, 0.04])
_USUAL_DEPTH = 0.15
_BENDS = 6
_DECODER_PENALTY = 4.0


def fit_curves(
    columns: FeatureColumns,
    features: pl.DataFrame,
    curves: PastCurves,
    report: ReportRows,
) -> Model:
    """A campaign with one row joins in with its forecast curve, moved to pass through the row."""
    targets = _targets(curves)
    model = _fit(columns, features, curves, curves.campaign, targets)
    clicked = report.clicks > 0
    if not clicked.any():
        return model
    campaign = report.campaign[clicked]
    spend = np.log(report.spend[clicked])[None, :]
    scores, _ = model.score(features[campaign])
    forecast = model.ladder.read(model.ladder.clicks(scores), spend)
    expected = forecast + model.ladder.shortfall(spend)
    scores[1:] += expected - np.log(report.clicks[clicked])
    campaigns = np.concatenate([curves.campaign, campaign])
    return _fit(columns, features, curves, campaigns, np.vstack([targets, scores.T]))


def _targets(curves: PastCurves) -> Floats:
    """Log capacity, then the log budget per click at shares of it and at one common budget."""
    capacity = curves.capacity
    usual = np.full(len(capacity), _USUAL_DEPTH * np.median(capacity))
    budgets = np.column_stack([np.outer(capacity, _DEPTHS), usual])
    targets: Floats = np.log(
        np.column_stack([capacity, budgets / curves.clicks_at(budgets)])
    )
    return targets


def _fit(
    columns: FeatureColumns,
    features: pl.DataFrame,
    curves: PastCurves,
    campaign: Ints,
    targets: Floats,
) -> Model:
    encoded = columns.encode(features[campaign])
    fitted = fit_scorer(columns, encoded, targets, np.ones(len(targets)), campaign)
    whole = fitted.held_rows < len(curves.campaign)
    held = curves.take(fitted.held_rows[whole])
    scores = fitted.held_scores[:, whole]
    smallest, largest = np.quantile(np.log(curves.capacity), [0.1, 0.999])
    first_point = np.quantile(np.log(curves.spend[curves.first]), 0.25)
    lowest = np.clip(first_point, smallest - np.log(10_000), smallest - np.log(100))
    budgets = rungs(lowest, largest + np.log(1.5))
    real = np.log(held.clicks_at(np.exp(budgets))).T
    bends = np.quantile(scores[0], (np.arange(_BENDS) + 0.5) / _BENDS)
    ladder = Ladder(budgets, bends, _decoder(score_terms(scores, bends), real))
    errors = measure_errors(real - ladder.clicks(scores), np.ones_like(real))
    return Model(fitted.scorer, ladder, errors, _markup(held))


def _decoder(terms: Floats, clicks: Floats) -> Floats:
    """Least squares, drawn towards clicks that are in inverse proportion to the cost scores."""
    prior = np.zeros(len(terms))
    prior[2 : 3 + len(_DEPTHS)] = -1 / (1 + len(_DEPTHS))
    penalties = np.concatenate([[1e-9], np.full(len(terms) - 1, _DECODER_PENALTY)])
    return (
        prior
        + ridge.solve(terms @ terms.T, terms @ (clicks - prior @ terms).T, penalties).T
    )


def _markup(curves: PastCurves) -> float:
    """Where real bids lie between the average and the marginal cost of a click, in logarithms."""
    budgets = np.outer(curves.spend[curves.last], [0.24, 0.3, 0.375])
    clicks = curves.clicks_at(budgets)
    marginal = (budgets[:, 2] - budgets[:, 0]) / np.maximum(
        clicks[:, 2] - clicks[:, 0], 1e-9
    )
    average = budgets[:, 1] / clicks[:, 1]
    gap = np.median(np.log(marginal / average))
    if not curves.has_bids or gap < 0.02:
        return 1.0
    return float(
        np.clip(np.median(np.log(curves.bid_at(budgets)[:, 1] / average)) / gap, 0, 2)
    )
