"""The hashing trick: rows of cells become sparse rows of signed, hashed features."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from autobid.core.arrays import Floats, Ints
from autobid.models.ctr.text import MISSING, Spans, mix, next_token, read_token

Hashes = NDArray[np.uint32]
"""A feature's slot is in the low bits of its hash, and its sign in the top one."""
Values = NDArray[np.float32]
Seeds = NDArray[np.uint64]

MAX_KNOTS = 9
_INTERCEPT = np.uint32(0)
_AMOUNT = np.uint64(0xA5A5A5A5A5A5A5A5)
_MOST_PER_VALUE = 4


@njit(cache=True, nogil=True)
def hash_rows(
    spans: Spans, seeds: Seeds, knots: Floats, crosses: Ints, starts: Ints, hashes: Hashes, values: Values
) -> int:
    """Put row r's features at `starts[r]:starts[r + 1]`. Return how many rows there was room for.

    `knots` has a row for each column: its quantiles, padded with NaN, or all NaN if it holds no amounts.
    """
    columns, rows = spans.shape[0], spans.shape[1]
    bounds = np.empty(columns + 1, np.int64)
    knot_counts = (knots == knots).sum(axis=1)
    used = starts[0] = 0
    for row in range(rows):
        for column in range(columns):
            bounds[column] = used
            seed, at = seeds[column], spans[column, row, 0]
            end = at + spans[column, row, 1]
            while True:
                if used + _MOST_PER_VALUE + 1 > len(hashes):
                    return row
                start, stop, at = next_token(at, end)
                token, amount = read_token(start, stop)
                measured = knot_counts[column] > 0 and amount == amount
                if measured:
                    knot, share = _place(amount, knots, column, knot_counts[column])
                    hashes[used], values[used] = _hash(seed ^ _AMOUNT, np.uint64(knot + 1)), (1 - share)
                    hashes[used + 1], values[used + 1] = _hash(seed ^ _AMOUNT, np.uint64(knot + 2)), share
                    rank = 2 * (knot + share) / (knot_counts[column] - 1) - 1
                    hashes[used + 2], values[used + 2] = _hash(seed ^ _AMOUNT, np.uint64(0)), rank
                    used += 3
                # A long fraction is a measurement that will not come again, so it is no category.
                recurs = (
                    not measured
                    or amount == np.floor(amount)
                    or abs(amount * 100 - np.rint(amount * 100)) < 1e-9
                )
                if recurs and (token != MISSING or (at >= end and used == bounds[column])):
                    hashes[used], values[used] = _hash(seed, token), 1
                    used += 1
                if at >= end:
                    break
        bounds[columns] = used
        if len(crosses) > 0:
            used = _cross(crosses, bounds, hashes, values)
            if used < 0:
                return row
        hashes[used], values[used] = _INTERCEPT, 1
        used += 1
        starts[row + 1] = used
    return int(rows)


@njit(cache=True, nogil=True)
def _hash(seed: np.uint64, token: np.uint64) -> np.uint32:
    return np.uint32(mix(seed, token) >> np.uint64(32))


@njit(cache=True, nogil=True, inline="always")
def _place(amount: float, knots: Floats, column: int, count: int) -> tuple[int, float]:
    """The knot below an amount, and the share of the way to the next. Outliers stop at the ends."""
    knot = 0
    for inner in range(1, MAX_KNOTS - 1):
        knot += int(amount >= knots[column, inner])
    knot = min(knot, count - 2)
    share = (amount - knots[column, knot]) / (knots[column, knot + 1] - knots[column, knot])
    return knot, min(max(share, 0.0), 1.0)


@njit(cache=True, nogil=True)
def _cross(crosses: Ints, bounds: Ints, hashes: Hashes, values: Values) -> int:
    """Append the products of each crossed pair's features. Return the new end, or -1 if out of room."""
    used = int(bounds[-1])
    for pair in range(len(crosses)):
        left, right = crosses[pair, 0], crosses[pair, 1]
        for first in range(bounds[left], bounds[left + 1]):
            for second in range(bounds[right], bounds[right + 1]):
                if used + 2 > len(hashes):
                    return -1
                hashes[used] = _hash(np.uint64(hashes[first]), np.uint64(hashes[second]))
                values[used] = values[first] * values[second]
                used += 1
    return used
