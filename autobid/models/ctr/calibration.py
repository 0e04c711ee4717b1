"""Can these probabilities be trusted? Log loss, AUC and tests of calibration, in flat memory."""

import math
from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Floats
from autobid.errors import InputError
from autobid.models.ctr.logs import Block, in_parallel, scan_blocks
from autobid.models.ctr.model import ClickModel
from autobid.models.ctr.training import require_between
from autobid.tables import ReadOptions, Source

ERROR_RATE = 0.05
"""How often true probabilities fail the scale test, unless the caller chooses another rate."""

_MOST_BINS = 10
_FEWEST_CLICKS_PER_BIN = 10
_SMALLEST = 1e-9
_SLICES = 2**18
_SLICES_PER_LOG_ODDS = _SLICES / 42  # the log odds of _SMALLEST are -20.7
_ROWS, _CLICKS, _EXPECTED, _VARIANCE, _SQUARED_ERROR = range(5)


@dataclass(frozen=True)
class Bin:
    rows: float
    expected_clicks: float
    clicks: float
    variance: float


@dataclass(frozen=True)
class Check:
    rows: int
    clicks: float
    expected_clicks: float
    log_loss: float
    constant_log_loss: float
    """Of the log's own click rate, given to every row."""
    auc: float | None
    chi_square: float
    """Compares the bins' shares of predicted and observed clicks, so it is blind to scale."""
    psi: float | None
    """That χ² over a constant's. Below 1, bids that follow the predictions beat a static bid."""
    scale_chi_square: float
    """Σ (observed − expected)² / variance over the bins, with a degree of freedom for each."""
    p_value: float
    error_rate: float
    calibrated: bool
    bins: tuple[Bin, ...]

    @property
    def verdict(self) -> str:
        return f"{self._on_calibration()} {self._on_ranking()}"

    def _on_calibration(self) -> str:
        totals = (
            f"{self.expected_clicks:,.1f} clicks were predicted "
            f"and {self.clicks:,.0f} happened"
        )
        if (
            self.calibrated
            and sum(one.variance for one in self.bins) < 5 * _FEWEST_CLICKS_PER_BIN
        ):
            return f"Too few clicks to tell: {totals}. Check a longer log."
        if self.calibrated:
            return (
                f"Calibrated: {totals}, and the differences are within chance "
                f"(p = {self.p_value:.2g})."
            )
        worst = max(
            self.bins,
            key=lambda one: (one.clicks - one.expected_clicks) ** 2 / one.variance,
        )
        return (
            f"Not calibrated: {totals}, and the differences by bin are beyond chance "
            f"(p = {self.p_value:.2g}). "
            f"Where the prediction was {100 * worst.expected_clicks / worst.rows:.3g}%, "
            f"the click rate was {100 * worst.clicks / worst.rows:.3g}%, "
            "so bids there would be too "
            f"{'high' if worst.expected_clicks > worst.clicks else 'low'}."
        )

    def _on_ranking(self) -> str:
        if self.psi is None:
            return "There is nothing to compare with a static bid."
        beats = "better" if self.psi < 1 else "no better"
        return f"The predictions share out clicks {beats} than a static bid (Ψ = {self.psi:.2g})."


def check(
    source: Source,
    label: str,
    predictions: ClickModel | str,
    *,
    weight: str | None = None,
    non_click_rate: float = 1.0,
    error_rate: float = ERROR_RATE,
    options: ReadOptions | None = None,
) -> Check:
    """Judge a model, or a column of probabilities, on rows that it did not learn from.

    If the log kept only `non_click_rate` of its non-clicks, all figures are for that sample.
    """
    require_between("non-click rate", non_click_rate, _SMALLEST, 1)
    require_between("error rate", error_rate, _SMALLEST, 0.5)
    numbers = [name for name in (weight, predictions) if isinstance(name, str)]
    features = predictions.columns if isinstance(predictions, ClickModel) else []

    def read(block: Block) -> tuple[Floats, Bools, Floats]:
        real = _probabilities(block, predictions)
        sampled = real / (real + (1 - real) * non_click_rate)
        return (
            np.clip(sampled, _SMALLEST, 1 - _SMALLEST),
            block.clicked(label),
            block.weights(weight),
        )

    tally = _Tally()
    for columns in in_parallel(
        read, scan_blocks(source, options, [label, *features, *numbers], numbers)
    ):
        tally.add(*columns)
    return tally.result(error_rate, weighted=weight is not None)


def _probabilities(block: Block, predictions: ClickModel | str) -> Floats:
    if isinstance(predictions, ClickModel):
        return predictions.predict_frame(block.frame)
    given: Floats = block.frame[predictions].to_numpy()
    block.require(
        predictions, (given >= 0) & (given <= 1), "A probability is from 0 to 1"
    )
    return given


class _Tally:
    """Sums by thin slices of the log odds. Rows within 0.02% of each other tie for the AUC."""

    def __init__(self) -> None:
        self._sums = np.zeros((5, _SLICES))
        self._rows = 0
        self._loss = 0.0

    def add(self, predicted: Floats, clicked: Bools, weights: Floats) -> None:
        slices = (
            np.log(predicted / (1 - predicted)) * _SLICES_PER_LOG_ODDS + _SLICES / 2
        ).astype(np.int64)
        errors = weights * (clicked - predicted) ** 2
        terms: list[Floats | Bools | int] = [
            1,
            clicked,
            predicted,
            predicted * (1 - predicted),
            errors,
        ]
        for sums, term in zip(self._sums, terms, strict=True):
            np.add.at(sums, slices, weights * term)
        self._loss -= float(
            (weights * np.log(np.where(clicked, predicted, 1 - predicted))).sum()
        )
        self._rows += len(weights)

    def result(self, error_rate: float, *, weighted: bool) -> Check:
        # Imported here because it is slow, and training and predicting do not need it.
        from scipy.special import chdtrc

        slices = self._sums[:, self._sums[_ROWS] > 0]
        if not slices.size:
            raise InputError(
                "The log has no rows to check. Check the file, and its weights if any."
            )
        rows, clicks, expected, variance, squared_error = _binned(slices, self._rows)
        if weighted:
            # A weight can depend on the outcome, and then only the errors show the noise.
            variance = np.maximum(
                variance * min(rows.sum() / self._rows, 1), squared_error
            )
        scale = float(((clicks - expected) ** 2 / variance).sum())
        p_value = float(chdtrc(len(rows), scale))
        rate = float(np.clip(clicks.sum() / rows.sum(), _SMALLEST, 1 - _SMALLEST))
        shape = _share_chi_square(expected, clicks)
        static = _share_chi_square(rows, clicks)
        return Check(
            rows=self._rows,
            clicks=float(clicks.sum()),
            expected_clicks=float(expected.sum()),
            log_loss=self._loss / float(rows.sum()),
            constant_log_loss=-rate * math.log(rate) - (1 - rate) * math.log1p(-rate),
            auc=_auc(slices[_CLICKS], slices[_ROWS] - slices[_CLICKS]),
            chi_square=shape,
            psi=shape / static if len(rows) > 1 and static > 0 else None,
            scale_chi_square=scale,
            p_value=p_value,
            error_rate=error_rate,
            calibrated=p_value >= error_rate,
            bins=tuple(
                Bin(*sums)
                for sums in np.column_stack([rows, expected, clicks, variance]).tolist()
            ),
        )


def _binned(slices: Floats, row_count: int) -> Floats:
    """Merge slices into bins of about equal evidence. Outcomes have no say in where bins end."""
    evidence = slices[_VARIANCE] * row_count / slices[_ROWS].sum()
    count = int(np.clip(evidence.sum() // _FEWEST_CLICKS_PER_BIN, 1, _MOST_BINS))
    which = ((np.cumsum(evidence) - evidence / 2) * count / evidence.sum()).astype(
        np.int64
    )
    return np.add.reduceat(
        slices, np.unique(np.minimum(which, count - 1), return_index=True)[1], axis=1
    )


def _share_chi_square(predicted: Floats, clicks: Floats) -> float:
    total = clicks.sum()
    shares = predicted / predicted.sum()
    return (
        float(total * ((shares - clicks / total) ** 2 / shares).sum()) if total else 0.0
    )


def _auc(clicks: Floats, others: Floats) -> float | None:
    pairs = clicks.sum() * others.sum()
    return (
        float((clicks * (np.cumsum(others) - others / 2)).sum() / pairs)
        if pairs > 0
        else None
    )
