"""Online logistic regression: a rate per coordinate, and the importance-aware update.

The update is that of Karampatziakis and Langford, "Online Importance Weight Aware Updates" (2011).
"""

import math

import numpy as np
from numba import njit

from autobid.core.base.arrays import Floats, Ints
from autobid.models.ctr.hashing import Hashes, Values
from autobid.models.ctr.memory import prefetch

WEIGHT = 0
SQUARED_GRADIENTS = 1
"""The columns of the state, side by side so that a feature costs one cache line."""

MAX_SCORE = 30.0
_LOOK_AHEAD = np.uint32(64)
_INVERSE_FACTORIALS = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_LN2 = 0.6931471805599453


@njit(cache=True, nogil=True, error_model="numpy")
def margin_gain(margin: float, push: float) -> float:
    """How far an example moves its own margin y·p: the root δ of δ + e^margin·expm1(δ) = push.

    `push` is the example's weight times Σηx². The closed form, with Lambert's W, overflows from a
    margin of 6.56, which is an ordinary non-click. Newton's method from above does not.
    """
    if margin > 700 or push <= 0:
        return 0.0
    odds = math.exp(margin)
    gain = push / (1 + odds)
    if gain > 0.5:
        reach = math.log(push) - margin
        gain = min(gain, max(reach, 0.0) + math.log1p(math.exp(-abs(reach))))
    for _ in range(64):
        growth = (
            odds * math.expm1(gain) if gain < 30 else math.exp(margin + gain) - odds
        )
        step = (gain + growth - push) / (1 + odds + growth)
        gain -= step
        # The next error is at most half this step's square.
        if step * step <= 1e-15 * gain:
            break
    return gain


@njit(cache=True, nogil=True, error_model="numpy")
def learn_rows(
    state: Floats,
    starts: Ints,
    hashes: Hashes,
    values: Values,
    labels: Floats,
    weights: Floats,
    offset: float,
    alpha: float,
    beta: float,
) -> Floats:
    """Learn from each row in turn (labels are ±1). Return each score from before its update."""
    scores = np.empty(len(labels))
    moves = np.empty(starts[-1])  # each row reuses its beginning
    mask = np.uint32(len(state) - 1)
    for row in range(len(labels)):
        first, last = _bounds(starts, row)
        scores[row] = offset + _score(state, starts, hashes, values, row)
        margin = labels[row] * scores[row]
        slope = 1 / (1 + math.exp(margin))
        evidence = weights[row] * slope * slope
        norm = 0.0
        for at in range(first, last):
            slot = hashes[at] & mask
            value = _signed(hashes[at], values[at])
            state[slot, SQUARED_GRADIENTS] += evidence * value * value
            # Single precision is enough for a rate, and its root and quotient take half the time.
            root = np.sqrt(np.float32(state[slot, SQUARED_GRADIENTS]))
            moves[at - first] = value * (np.float32(alpha) / (np.float32(beta) + root))
            norm += moves[at - first] * value
        step = labels[row] * margin_gain(margin, weights[row] * norm) / norm
        for at in range(first, last):
            state[hashes[at] & mask, WEIGHT] += step * moves[at - first]
    return scores


@njit(cache=True, nogil=True)
def predict_rows(
    state: Floats, starts: Ints, hashes: Hashes, values: Values, offset: float
) -> Floats:
    probabilities = np.empty(len(starts) - 1)
    for row in range(len(probabilities)):
        probabilities[row] = _sigmoid(
            offset + _score(state, starts, hashes, values, row)
        )
    return probabilities


@njit(cache=True, nogil=True, forceinline=True)
def _score(
    state: Floats, starts: Ints, hashes: Hashes, values: Values, row: int
) -> float:
    first, last = _bounds(starts, row)
    final = np.uint32(starts[-1] - 1)
    mask = np.uint32(len(state) - 1)
    total = 0.0
    for at in range(first, last):
        coming = hashes[min(at + _LOOK_AHEAD, final)] & mask
        prefetch(int(np.int64(state.ctypes.data) + 16 * np.int64(coming)))
        total += state[hashes[at] & mask, WEIGHT] * _signed(hashes[at], values[at])
    return total


@njit(cache=True, nogil=True, forceinline=True)
def _bounds(starts: Ints, row: int) -> tuple[np.uint64, np.uint64]:
    # Unsigned, so that numba does not test every index for being negative.
    return np.uint64(starts[row]), np.uint64(starts[row + 1])


@njit(cache=True, nogil=True)
def _signed(bits: np.uint32, value: np.float32) -> float:
    return float(np.float64(value) * (1 - 2 * np.int64(bits >> 31)))


@njit(cache=True, nogil=True)
def _sigmoid(score: float) -> float:
    # The C library's exp differs in its last bit between machines. Sums and products do not.
    power = -min(max(score, -MAX_SCORE), MAX_SCORE)
    doublings = math.floor(power / _LN2 + 0.5)
    rest = power - doublings * _LN2
    series = 0.0
    for coefficient in _INVERSE_FACTORIALS:
        series = series * rest + coefficient
    return 1 / (1 + math.ldexp(series, doublings))
