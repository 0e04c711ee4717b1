"""The hashing trick: rows of cells become sparse rows of signed, hashed features."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.models.ctr.memory import word_at
from autobid.models.ctr.text import MISSING, Spans, mix, next_token, read_token

Hashes = NDArray[np.uint32]
"""A feature's slot is in the low bits of its hash, and its sign in the top one."""
Values = NDArray[np.float32]
Seeds = NDArray[np.uint64]

MAX_KNOTS = 9
_INTERCEPT = np.uint32(0)
_AMOUNT = np.uint64(0xA5A5A5A5A5A5A5A5)
_SCATTER = np.uint64(0xD6E8FEB86659FD93)
_MOST_PER_VALUE = 4
_MEMO_SIZE = 4096


@njit(cache=True, nogil=True)
def hash_rows(
    spans: Spans,
    seeds: Seeds,
    knots: Floats,
    crosses: Ints,
    starts: Ints,
    hashes: Hashes,
    values: Values,
    odd: Bools,
) -> int:
    """Put row r's features at `starts[r]:starts[r + 1]`. Return how many rows there was room for.

    `knots` has a row for each column: its quantiles, padded with NaN, or all NaN if it holds no
    amounts. `odd` is set for each column of amounts in which a cell held anything but one plain
    number.
    """
    columns = spans.shape[0]
    rows = spans.shape[1]
    bounds = np.empty(columns + 1, np.int64)
    plain = _plain_hashes(spans, seeds, knots)
    used = starts[0] = 0
    for row in range(rows):
        for column in range(columns):
            bounds[column] = used
            if plain[column, row] != 0 and used + 1 < len(hashes):
                hashes[used], values[used] = plain[column, row], 1
                used += 1
                continue
            at = spans[column, row, 0]
            end = spans[column, row, 0] + spans[column, row, 1]
            while at <= end:
                if used + _MOST_PER_VALUE >= len(hashes):
                    return row
                start, stop, at = next_token(at, end)
                token, amount = read_token(start, stop)
                is_category = token != MISSING or (at > end and used == bounds[column])
                of_amounts = not math.isnan(knots[column, 0])
                if of_amounts and (
                    at <= end or (math.isnan(amount) and token != MISSING)
                ):
                    odd[column] = True
                if of_amounts and not math.isnan(amount):
                    _add_amount(
                        amount, seeds[column], knots, column, hashes, values, used
                    )
                    used += 3
                    is_category = _may_recur(amount)
                hashes[used], values[used] = _hash(seeds[column], token), 1
                used += int(is_category)
        bounds[columns] = used
        if len(crosses) > 0:
            used = _cross(crosses, bounds, hashes, values)
            if used < 0:
                return row
        hashes[used], values[used] = _INTERCEPT, 1
        used = starts[row + 1] = used + 1
    return int(rows)


@njit(cache=True, nogil=True)
def _plain_hashes(spans: Spans, seeds: Seeds, knots: Floats) -> Hashes:
    """The hash of each cell that is one category, else 0.

    Most cells are, and most short ones repeat.
    """
    plain = np.zeros(spans.shape[:2], np.uint32)
    memo = np.zeros((_MEMO_SIZE if spans.shape[1] > 100 else 1, 3), np.uint64)
    for column in range(len(spans)):
        memo[:, 1] = 9  # text, length and hash; no remembered text is this long
        for row in range(spans.shape[1] if math.isnan(knots[column, 0]) else 0):
            at = spans[column, row, 0]
            length = spans[column, row, 1]
            word = word_at(at, at + length)
            entry = word * _SCATTER >> np.uint64(52) & np.uint64(len(memo) - 1)
            if (
                length <= 8
                and memo[entry, 0] == word
                and memo[entry, 1] == np.uint64(length)
            ):
                plain[column, row] = memo[entry, 2]
                continue
            start, stop, after = next_token(at, at + length)
            if after > at + length:
                plain[column, row] = _hash(seeds[column], read_token(start, stop)[0])
                memo[entry, 0], memo[entry, 1], memo[entry, 2] = (
                    word,
                    length,
                    plain[column, row],
                )
    return plain


@njit(cache=True, nogil=True)
def _hash(seed: np.uint64, token: np.uint64) -> np.uint32:
    return np.uint32(mix(seed, token) >> np.uint64(32))


@njit(cache=True, nogil=True, forceinline=True, error_model="numpy")
def _add_amount(
    amount: float,
    seed: np.uint64,
    knots: Floats,
    column: int,
    hashes: Hashes,
    values: Values,
    at: int,
) -> None:
    """Three features for an amount.

    A share of each knot beside it draws a curve, and its rank draws a trend.
    """
    knot = last = 0
    for index in range(1, MAX_KNOTS):
        knot += int(amount >= knots[column, index])
        last += int(not math.isnan(knots[column, index]))
    knot = min(knot, last - 1)
    low = knots[column, knot]
    high = knots[column, knot + 1]
    share = min(max((amount - low) / (high - low), 0.0), 1.0)
    hashes[at], values[at] = _hash(seed ^ _AMOUNT, np.uint64(knot + 1)), 1 - share
    hashes[at + 1], values[at + 1] = _hash(seed ^ _AMOUNT, np.uint64(knot + 2)), share
    hashes[at + 2], values[at + 2] = (
        _hash(seed ^ _AMOUNT, np.uint64(0)),
        2 * (knot + share) / last - 1,
    )


@njit(cache=True, nogil=True)
def _may_recur(amount: float) -> bool:
    """Whole numbers and prices come again. Longer fractions would only fill the slots."""
    return bool(abs(amount * 100 - np.rint(amount * 100)) < 1e-6)


@njit(cache=True, nogil=True)
def _cross(crosses: Ints, bounds: Ints, hashes: Hashes, values: Values) -> int:
    """Append the products of each crossed pair's features.

    Return the new end, or -1 if out of room.
    """
    used = int(bounds[-1])
    for pair in range(len(crosses)):
        left = crosses[pair, 0]
        right = crosses[pair, 1]
        for first in range(bounds[left], bounds[left + 1]):
            for second in range(bounds[right], bounds[right + 1]):
                if used + 2 > len(hashes):
                    return -1
                hashes[used] = _hash(
                    np.uint64(hashes[first]), np.uint64(hashes[second])
                )
                values[used] = values[first] * values[second]
                used += 1
    return used
