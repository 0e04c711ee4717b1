"""The models that Collura's thesis rejected. Each makes cost per click linear in the budget."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats
from autobid.models.forecast.baselines import (
    COMMON_BUDGETS,
    Flat,
    Learn,
    Predict,
    boost,
    joint_xgboost,
    observed,
)
from autobid.models.forecast.inputs import Examples

_LEAST_CPC = 0.1
_HIDDEN = 64
_STEPS = 1500
_BATCH = 128


def _sampled_cpc(examples: Examples) -> Floats:
    return np.asarray(COMMON_BUDGETS / examples.curves.clicks_at(COMMON_BUDGETS))


def _clicks(budgets: Floats, cpc: Floats) -> Floats:
    return budgets / np.maximum(cpc, _LEAST_CPC)


def linear(examples: Examples) -> Predict:
    """Section 5.2: a linear regression on the joint model's cost per click and the budget."""
    joint = joint_xgboost(examples)

    def terms(table: pl.DataFrame, budgets: Floats) -> Floats:
        return np.stack(
            [np.ones(budgets.shape), budgets / joint(table, budgets), budgets], axis=-1
        )

    real = _sampled_cpc(examples)
    known = terms(
        examples.table[examples.curves.campaign],
        np.broadcast_to(COMMON_BUDGETS, real.shape),
    )
    weights = np.linalg.lstsq(known.reshape(-1, 3), real.ravel())[0]
    return lambda table, budgets: _clicks(budgets, terms(table, budgets) @ weights)


def _boosted_line(
    examples: Examples, slope: Floats, pivot: Floats, level: Floats
) -> Predict:
    flat = Flat.of(examples.features)
    campaign = examples.curves.campaign
    boosters = [
        boost(flat(examples.table)[campaign], part, campaign)
        for part in (slope, pivot, level)
    ]

    def predict(table: pl.DataFrame, budgets: Floats) -> Floats:
        slope, pivot, level = (
            booster.inplace_predict(flat(table))[:, None] for booster in boosters
        )
        return _clicks(budgets, slope / 1000 * (budgets - pivot) + level)

    return predict


def slope_and_intercept(examples: Examples) -> Predict:
    """Section 5.3.1: XGBoost for each curve's slope, and for its level at the mean budget."""
    pivot = COMMON_BUDGETS.mean()
    slope, level = np.polyfit(
        (COMMON_BUDGETS - pivot) / 1000, _sampled_cpc(examples).T, 1
    )
    return _boosted_line(examples, slope, np.full(len(slope), pivot), level)


def slope_and_cpc(examples: Examples) -> Predict:
    """Section 5.3.2: XGBoost for the slope, the advertiser's own budget and its cost per click."""
    slope, _ = np.polyfit(COMMON_BUDGETS / 1000, _sampled_cpc(examples).T, 1)
    spend, clicks = (values[: len(slope)] for values in observed(examples)[1:])
    return _boosted_line(examples, slope, spend, spend / clicks)


def neural_network(examples: Examples) -> Predict:
    """Section 5.4: three layers of 64 give α, β and γ of α·(budget − γ) + β.

    Trained by Adam on the squared error.
    """
    flat = Flat.of(examples.features)
    rng = np.random.default_rng(0)
    raw = flat(examples.table)[examples.curves.campaign]
    real = _sampled_cpc(examples)
    filled = np.ma.masked_invalid(raw)
    mean = filled.mean(axis=0).filled(0)
    spread = np.maximum(filled.std(axis=0).filled(1), 0.3)
    inputs = np.nan_to_num((raw - mean) / spread)
    sizes = [inputs.shape[1], _HIDDEN, _HIDDEN, _HIDDEN, 3]
    layers = [
        rng.normal(0, rows**-0.5, (rows + 1, width)) for rows, width in pairwise(sizes)
    ]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step in range(_STEPS):
        batch = rng.integers(len(inputs), size=_BATCH)
        rate = 0.003 * (1 - step / _STEPS)
        gradients = _gradients(layers, inputs[batch], real[batch])
        for layer, first, second, gradient in zip(
            layers, means, squares, gradients, strict=True
        ):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            layer -= rate * (first / (np.sqrt(second) + 1e-8) + layer)

    def predict(table: pl.DataFrame, budgets: Floats) -> Floats:
        standardised = np.nan_to_num((flat(table) - mean) / spread)
        outputs = _forward(layers, standardised)[-1]
        alpha, beta, gamma = outputs.T[:, :, None]
        return _clicks(budgets, alpha * (budgets / 1000 - gamma) + beta)

    return predict


def _forward(layers: list[Floats], inputs: Floats) -> list[Floats]:
    """Each layer's input, then the output. A layer's first row is its bias."""
    values = [inputs]
    for layer in layers:
        output = layer[0] + values[-1] @ layer[1:]
        values.append(output if layer is layers[-1] else np.maximum(output, 0))
    return values


def _gradients(layers: list[Floats], inputs: Floats, real: Floats) -> list[Floats]:
    *values, output = _forward(layers, inputs)
    alpha, beta, gamma = output.T[:, :, None]
    offset = COMMON_BUDGETS / 1000 - gamma
    error = (alpha * offset + beta - real) / real.size
    back = np.stack([error * offset, error, -error * alpha]).sum(axis=2).T
    gradients: list[Floats] = []
    for layer, value in zip(layers[::-1], values[::-1], strict=True):
        gradients.insert(0, np.vstack([back.sum(axis=0), value.T @ back]))
        back = back @ layer[1:].T * (value > 0)
    return gradients


REJECTED: Mapping[str, Learn] = {
    "linear": linear,
    "slope and intercept": slope_and_intercept,
    "slope and CPC": slope_and_cpc,
    "neural network": neural_network,
}
