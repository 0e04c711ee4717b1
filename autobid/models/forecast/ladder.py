"""From a campaign's scores to its clicks and cost per click, on and between rungs of budgets.

Everything here is a logarithm. Arrays have a row for each rung and a column for each campaign.
"""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats

RUNG_STEP = float(np.log(1.5))
_MOST_RUNGS = 48
_TAIL = 0.1
# Held-out errors still flatter a model whose settings were fitted to them, the more so the fewer
# they are.
_FLATTERY = 0.2


@dataclass(frozen=True)
class Errors:
    """Real against forecast clicks at each rung, on campaigns that the model had not seen.

    `cautious` is the shift with the least proportional error. `low` and `high` bound the middle
    80%.
    """

    cautious: Floats
    low: Floats
    high: Floats

    @property
    def spread(self) -> Floats:
        """The standard deviation of a normal distribution with the same interval."""
        return np.maximum((self.high - self.low) / 2.563, 1e-3)


@dataclass(frozen=True)
class Ladder:
    """`decoder` maps the terms of `score_terms` to clicks at each of the evenly spaced `budgets`.

    With `bends`, the first score is the most that a campaign could spend.
    """

    budgets: Floats
    bends: Floats
    decoder: Floats

    def clicks(self, scores: Floats, shift: Floats | float = 0.0) -> Floats:
        """Clicks that never fall, nor rise faster than the budget, from the middle rung out."""
        decoder = self.decoder.copy()
        decoder[:, 0] += shift
        clicks = decoder @ score_terms(scores, self.bends)
        middle = len(clicks) // 2
        for rung in range(middle + 1, len(clicks)):
            _hold(clicks[rung], clicks[rung - 1], clicks[rung - 1] + self.step)
        for rung in range(middle - 1, -1, -1):
            _hold(clicks[rung], clicks[rung + 1] - self.step, clicks[rung + 1])
        return clicks

    def capacity(self, scores: Floats) -> Floats:
        return (
            np.full(scores.shape[1], self.budgets[-1])
            if self.from_report
            else scores[0]
        )

    @property
    def from_report(self) -> bool:
        return not len(self.bends)

    @property
    def step(self) -> float:
        return float(self.budgets[1] - self.budgets[0])

    def read(self, values: Floats, budgets: Floats) -> Floats:
        """Interpolate each campaign's column of values at its budgets; flat outside the ladder."""
        place = np.clip(
            (budgets - self.budgets[0]) / self.step, 0, len(self.budgets) - 1
        )
        rung = np.minimum(place.astype(np.int64), len(self.budgets) - 2)
        if budgets.shape[1] == 1:
            below = values[rung[:, 0]]
            above = values[rung[:, 0] + 1]
        else:
            below = np.take_along_axis(values, rung, 0)
            above = np.take_along_axis(values, rung + 1, 0)
        found: Floats = below + (above - below) * (place - rung)
        return found

    def shortfall(self, budgets: Floats) -> Floats:
        """Below the first rung, clicks are in proportion to the budget."""
        shortfall: Floats = np.minimum(budgets - self.budgets[0], 0)
        return shortfall


def _hold(values: Floats, low: Floats, high: Floats) -> None:
    np.minimum(np.maximum(values, low, out=values), high, out=values)


def never_falling(values: Floats) -> Floats:
    """A running maximum over the rungs, in place. numpy's `accumulate` is far slower here."""
    for rung in range(1, len(values)):
        np.maximum(values[rung], values[rung - 1], out=values[rung])
    return values


def rungs(low: float, high: float) -> Floats:
    count = int(np.clip(np.ceil((high - low) / RUNG_STEP) + 1, 3, _MOST_RUNGS))
    return np.linspace(low, max(high, low + RUNG_STEP), count)


def score_terms(scores: Floats, bends: Floats) -> Floats:
    """A constant, the scores, and how far the first score is short of each bend."""
    return np.vstack(
        [np.ones(scores.shape[1]), scores, np.maximum(bends[:, None] - scores[0], 0)]
    )


def measure_errors(errors: Floats, weights: Floats) -> Errors:
    """Summarise each rung's errors under its weights. Minus infinity is a row with no click."""
    found = []
    for row, weight in zip(errors, weights, strict=True):
        order = np.argsort(row)
        row = row[order]
        weight = weight[order]
        clicked = np.isfinite(row)
        # The proportional error of a forecast p is |y - p| / y, least at the median weighted by 1 /
        # y.
        relative = weight[clicked] * np.exp(-row[clicked].clip(-1.5, 1.5))
        cautious = min(_quantile(row[clicked], relative, 0.5), 0.0)
        tail = _TAIL - _FLATTERY / np.sqrt(max(len(row), 10))
        low, high = (
            _quantile(row.clip(-5, 5), weight, share) for share in (tail, 1 - tail)
        )
        found.append((cautious, min(low, cautious), max(high, 0.0)))
    return Errors(*np.array(found).T.copy())


def _quantile(ordered: Floats, weights: Floats, share: float) -> float:
    total = np.cumsum(weights)
    return float(ordered[np.searchsorted(total, share * total[-1])])
