"""Evidence pooled over each market. A campaign with two clicks a day cannot see a jump; its market can."""

import numpy as np

from autobid.core.base.arrays import Ints, Reals

_NOISE_PER_HOUR = 0.06  # the variance of a market's log traffic, which no number of campaigns averages out
_OUTLIER_SIGMAS = 4.0
_MONTH_HOURS = 30 * 24


class Markets:
    """The markets during one tick. Sums run in row order, so they do not depend on how events came."""

    def __init__(self, market: Ints, hours: float) -> None:
        self._market, self._hours = market, max(hours, 1e-9)

    def movement(
        self, exposure: Reals, surplus: Reals, expected: Reals
    ) -> tuple[Reals, Reals]:
        """Estimate each market's common movement, which has unit variance beforehand.

        A unit of it would give each campaign a `surplus` of `exposure * expected`, and `expected` is also
        the variance of a surplus. Returns, by campaign, the estimate and its standard deviation.
        """
        limit = _OUTLIER_SIGMAS * np.sqrt(
            expected + 1
        )  # one campaign's own trouble must not move the rest
        score = self._sums(exposure * np.clip(surplus, -limit, limit))
        information = self._sums(exposure * exposure * expected)
        damping = 1 / (1 + _NOISE_PER_HOUR / self._hours * self._sums(expected))
        precision = 1 + information * damping
        return (score * damping / precision).take(self._market), (precision**-0.5).take(
            self._market
        )

    def drift(self, exposure: Reals, variance_per_30_days: float) -> Reals:
        """Fold a fresh common step, to which all campaigns are equally exposed, into the one movement."""
        step = variance_per_30_days * self._hours / _MONTH_HOURS
        usual = self._sums(exposure) / np.maximum(np.bincount(self._market), 1).astype(
            np.float32
        )
        scale = (usual * usual + step) ** -0.5
        return np.asarray(
            exposure * (usual * scale).take(self._market)
            + (step * scale).take(self._market)
        )

    def _sums(self, values: Reals) -> Reals:
        return np.bincount(self._market, values).astype(np.float32)
