"""Learning from a report, which shows each campaign at one spend only.

Features set the level of a campaign's cost per click, and all campaigns share how it rises with
spend.
"""

import numpy as np
import polars as pl
from scipy.optimize import nnls

from autobid.core.base.arrays import Floats, Ints
from autobid.models.forecast import ridge
from autobid.models.forecast.columns import FeatureColumns
from autobid.models.forecast.history import ReportRows
from autobid.models.forecast.ladder import Errors, Ladder, measure_errors, rungs
from autobid.models.forecast.model import Model
from autobid.models.forecast.scorer import fit_scorer

_ROUNDS = 4
_RAMPS = 3
_STEEPEST = 0.9
# Where rows with no click occur, errors are plain differences below this many clicks and ratios
# above.
_FEW_CLICKS = 3.0
# A report cannot show where a market ends. Past its largest spend, the growth of clicks is taken to
# fade over this span of log budget, and the interval widens by this much for each unit of it.
_FADING_SPAN = 4.0
_WIDENING = 0.15
_NEIGHBOURS = 150


def fit_report(
    columns: FeatureColumns, features: pl.DataFrame, report: ReportRows
) -> Model:
    encoded = columns.encode(features[report.campaign])
    spend = np.log(report.spend)
    corners = np.quantile(spend, np.linspace(0, 1, _RAMPS + 1))
    ramps = _ramps(spend, corners)
    cost, weights, slopes = _fit_slopes(
        ridge.Design.of(encoded), columns.groups(), ramps, report
    )
    fitted = fit_scorer(
        columns, encoded, (cost - ramps @ slopes)[:, None], weights, report.campaign
    )

    budgets = rungs(corners[0], corners[-1] + 3 * _FADING_SPAN)
    beyond = np.maximum(budgets - corners[-1], 0)
    growth = (1 - slopes[-1]) * _FADING_SPAN * np.tanh(beyond / _FADING_SPAN)
    clicks = budgets - beyond - _ramps(budgets, corners) @ slopes + growth
    ladder = Ladder(
        budgets, np.empty(0), np.column_stack([clicks, np.full(len(budgets), -1.0)])
    )

    held = fitted.held_rows
    with np.errstate(divide="ignore"):
        missed = np.log(report.clicks[held]) - (
            spend[held] - ramps[held] @ slopes - fitted.held_scores[0]
        )
    near = _nearness(spend[held], np.minimum(budgets, corners[-1]))
    errors = measure_errors(np.broadcast_to(missed, near.shape), near)
    low = errors.cautious - np.hypot(errors.cautious - errors.low, _WIDENING * beyond)
    high = np.hypot(errors.high, _WIDENING * beyond)
    return Model(fitted.scorer, ladder, Errors(errors.cautious, low, high), markup=1.0)


def _ramps(spend: Floats, corners: Floats) -> Floats:
    """How far each log spend has gone through each stretch between corners."""
    ramps: Floats = np.clip(spend[:, None], corners[:-1], corners[1:]) - corners[:-1]
    return ramps


def _fit_slopes(
    design: ridge.Design, groups: Ints, ramps: Floats, report: ReportRows
) -> tuple[Floats, Floats, Floats]:
    """Reweighted least squares.

    Returns each row's working log cost per click, its weight, and the ramps' slopes.
    """
    both = ridge.Design(np.insert(design.dense, [1], ramps, axis=1), design.levels)
    groups = np.concatenate([np.zeros(_RAMPS, np.int64), groups + 1])
    fitted = np.full(len(ramps), np.log(report.spend.sum() / report.clicks.sum()))
    for _ in range(_ROUNDS):
        cost, weights = _working_costs(report, fitted)
        gram, moments = both.sums(cost[:, None], weights)
        penalties = ridge.learn_penalties(gram, moments, cost[:, None], weights, groups)
        terms = ridge.solve(gram, moments, penalties)
        # Cost per click may not fall with spend: a ramp that slopes down is held flat.
        while (falling := np.flatnonzero(terms[1 : 1 + _RAMPS, 0] < -1e-6)).size:
            penalties[1 + falling] = 1e15
            terms = ridge.solve(gram, moments, penalties)
        fitted = both.times(terms)[:, 0]
    return *_working_costs(report, fitted), terms[1 : 1 + _RAMPS, 0].clip(0, _STEEPEST)


def _working_costs(report: ReportRows, fitted: Floats) -> tuple[Floats, Floats]:
    """A log cost per click that is finite with no click, and a lower weight for few clicks."""
    expected = report.spend * np.exp(-fitted)
    few = _FEW_CLICKS * (report.clicks == 0).any()
    missed = (1 + few / expected) * np.log((report.clicks + few) / (expected + few))
    parts = np.column_stack(
        [np.ones(len(expected)), 1 / (expected if few else report.clicks)]
    )
    variance = parts.sum(axis=1)
    for _ in range(_ROUNDS):
        sizes, _ = nnls(parts / variance[:, None], missed**2 / variance)
        # A twentieth of the usual variance is always left, so that no large row outweighs the rest.
        variance = parts @ sizes + np.median(parts @ sizes) / 20 + 1e-9
    return fitted - missed, 1 / variance / np.mean(1 / variance)


def _nearness(spend: Floats, budgets: Floats) -> Floats:
    """The weight of each row for each budget: a bell wide enough to take in many rows."""
    distance = np.abs(budgets[:, None] - spend)
    width = np.quantile(
        distance, min(_NEIGHBOURS / len(spend), 1), axis=1, keepdims=True
    )
    near: Floats = np.exp(-0.5 * (distance / np.maximum(width, 0.5)) ** 2) + 1e-12
    return near
