"""What a log of won auctions leaves out: the prices above the bids that were made."""

import numpy as np

from autobid.core.base.arrays import Floats, Ints
from autobid.models.curves.bins import BINS_A_DECADE

# How far above the highest logged bid a curve goes: four times that bid.
REACH_BINS = 12
_FITTED_BINS = 16
# Real prices follow no formula, so more rows than this add no certainty.
_MOST_EVIDENCE = 2000.0


def coverage(
    by_price: Floats, by_bid: Floats, reach: Floats, row_weight: Floats
) -> Floats:
    """The share of each bin's auctions that the logged bids could win, by campaign.

    This is the product-limit estimator for truncated data (Lynden-Bell 1971). It needs no record of
    how long each bid was in force, but assumes that bids did not follow prices.
    """
    passed = np.cumsum(by_bid, axis=1)
    at_risk = np.maximum(np.cumsum(by_price, axis=1) - (passed - by_bid), by_bid)
    is_last = passed >= passed[:, -1:]
    # A bid that stopped part way into a bin lost the rest of it, and so is short of rows.
    unreached = by_bid - reach
    unseen = unreached * np.minimum(
        by_price / np.maximum(at_risk - unreached, 1e-300), 1
    )
    # One more row at risk keeps a lone low bid from seeming to be the highest.
    at_risk = np.maximum(at_risk + unseen + row_weight[:, None], 1e-300)
    stopping = np.where(is_last, 1.0, (by_bid + unseen) / at_risk)
    entering = np.ones_like(stopping)
    entering[:, 1:] = np.cumprod(1 - stopping, axis=1)[:, :-1]
    covered: Floats = entering * (
        1 - stopping * (1 - reach / np.maximum(by_bid, 1e-300))
    )
    return covered


def _candidates() -> tuple[Floats, Floats]:
    """Log-normal spreads of spend around a campaign's top bin, and the prior chance of each."""
    grid = np.meshgrid(np.geomspace(0.15, 3, 14), np.linspace(-3, 5, 41))
    # The peak is in spreads above the top bin.
    spread, peak = (axis.reshape(-1, 1) for axis in grid)
    log_price = np.arange(-_FITTED_BINS, REACH_BINS + 1) * np.log(10) / BINS_A_DECADE
    log_prior = (
        -0.5 * (np.log(spread / 0.8) / 0.45) ** 2 - 0.5 * ((peak - 0.6) / 0.9) ** 2
    )
    # The floor lets a few stray rows pass without ruling out a narrow spread.
    return np.exp(-0.5 * (log_price / spread - peak) ** 2) + 1e-9, log_prior[:, 0]


_SHARES, _LOG_PRIOR = _candidates()


def fitted_spend(counts: Floats, covered: Floats, top: Ints) -> Floats:
    """Expected spend around and above each campaign's top bin, had every auction been logged.

    `counts` is spend in units of one row. The fit looks only at the bins just under the top, and
    averages the candidates by how well each explains them, so a thin campaign gets an ordinary
    tail, not a wild one.
    """
    each = np.arange(len(counts))[:, None]
    width = counts.shape[1]
    bins = top[:, None] + np.arange(-_FITTED_BINS, REACH_BINS + 1)
    inside = (bins >= 0) & (bins < width)
    bins = np.clip(bins, 0, width - 1)
    seen = counts[each, bins] * inside
    open_to = covered[each, bins] * inside
    total = np.maximum(seen.sum(axis=1, keepdims=True), 1e-300)
    visible = np.maximum(open_to @ _SHARES.T, 1e-12)
    fit = (seen / total) @ np.log(_SHARES.T) - np.log(visible)
    score = fit * total / (1 + total / _MOST_EVIDENCE) + _LOG_PRIOR
    belief = np.exp(score - score.max(axis=1, keepdims=True))
    # The level follows the mean shape: averaging levels would let one steep candidate decide it.
    shape = belief @ (_SHARES / _SHARES.sum(axis=1, keepdims=True))
    expected = (
        total * shape / np.maximum((shape * open_to).sum(axis=1, keepdims=True), 1e-300)
    )
    fitted = np.zeros_like(counts)
    fitted[np.nonzero(inside)[0], bins[inside]] = expected[inside]
    return fitted
