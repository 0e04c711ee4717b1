"""A trained forecast model, and its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats
from autobid.errors import InputError
from autobid.models.forecast.ladder import Errors, Ladder, never_falling
from autobid.models.forecast.scorer import Scorer

# Campaigns are decoded a block at a time, so that a block's ladder stays in the processor's cache.
_BLOCK = 4096
_DECIMALS = 6


@dataclass(frozen=True)
class Model:
    """`markup` says how a bid follows from a curve.

    It is 1 if the bid is the cost of the last click bought, as at second price, and 0 if it is the
    average cost, as at first price.
    """

    scorer: Scorer
    ladder: Ladder
    errors: Errors
    markup: float

    def score(self, features: pl.DataFrame) -> tuple[Floats, Floats]:
        """Each campaign's scores, and how many times wider than usual its interval is."""
        encoded = self.scorer.columns.encode(features)
        usual = np.median(self.errors.spread) ** 2
        return self.scorer.score(encoded), np.sqrt(
            1 + self.scorer.added_variance(encoded) / usual
        )

    def forecast(
        self, features: pl.DataFrame, budgets: Sequence[float] | None = None
    ) -> pl.DataFrame:
        """A row for each campaign and budget. Without `budgets`, each has its own `budget`."""
        asked = (
            features["budget"].to_numpy()[None, :]
            if budgets is None
            else checked_budgets(budgets)[:, None]
        )
        scores, widening = self.score(features)
        asked_log = np.log(np.maximum(asked, 1e-300))
        found = np.empty((4, len(features), len(asked)))
        for start in range(0, len(features), _BLOCK):
            block = slice(start, start + _BLOCK)
            own = asked_log[:, block] if budgets is None else asked_log
            for column, values in zip(
                found, self._read(scores[:, block], widening[block], own), strict=True
            ):
                column[block] = values.T
        clicks, low, high, cpc = np.exp(found, out=found).reshape(4, -1)
        budget = np.broadcast_to(asked.T, (len(features), len(asked))).ravel()
        spend = np.minimum(np.round(cpc * clicks, _DECIMALS - 2), budget)
        # Rounding also removes the last-digit noise that could make a flat stretch seem to fall.
        np.round(found, _DECIMALS, out=found)
        ids = features["campaign_id"].gather(
            np.repeat(np.arange(len(features)), len(asked))
        )
        columns = {
            "clicks": clicks,
            "clicks_low": low,
            "clicks_high": high,
            "cpc": cpc,
            "spend": spend,
        }
        return pl.DataFrame({"campaign_id": ids, "budget": budget, **columns})

    def _read(self, scores: Floats, widening: Floats, budgets: Floats) -> list[Floats]:
        """Log clicks, their bounds and log cost per click at the log budgets."""
        ladder = self.ladder
        errors = self.errors
        clicks = ladder.clicks(scores, errors.cautious)
        low = clicks + np.outer(errors.low - errors.cautious, widening)
        high = clicks + np.outer(errors.high - errors.cautious, widening)
        cpc = np.minimum(ladder.budgets[:, None], ladder.capacity(scores)) - clicks
        shortfall = ladder.shortfall(budgets)
        counts = [
            ladder.read(one, budgets) + shortfall
            for one in (clicks, *map(never_falling, (low, high)))
        ]
        return [*counts, ladder.read(never_falling(cpc), budgets)]


def checked_budgets(budgets: Sequence[float]) -> Floats:
    values = np.array(budgets, np.float64)
    if not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(
            f"Budgets must be one or more amounts of 0 or more, but are {list(budgets)}."
        )
    return values
