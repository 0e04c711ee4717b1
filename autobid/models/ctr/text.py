"""From the text of one value to its hash. Saved models depend on every constant here.

Text is handled eight bytes at a time: a loop over bytes would mispredict its end for every value.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from autobid.core.base.arrays import Floats, Ints
from autobid.models.ctr.memory import byte_at, int32_at, trailing_zeros, word_at

Spans = NDArray[np.int64]

MISSING = np.uint64(0)

# With brackets and quotes as padding, a list that pandas wrote as ['a', 'b'] reads like a,b.
_IS_PADDING = np.isin(np.arange(256), list(b" \t\r\n[]\"'"))
_ZERO, _MINUS, _POINT, _PLUS, _COLON = b"0-.+:"
_COMMAS, _BARS, _SEMICOLONS, _ZEROS, _LOW_BITS, _HIGH_BITS, _CASE_BITS = (
    np.uint64(byte * 0x0101010101010101) for byte in b",|;0\x7f\x80\x20"
)
_TRUE, _FALSE, *_MISSING = (
    np.uint64(int.from_bytes(word, "little")) | _CASE_BITS
    for word in (
        b"true",
        b"false",
        b"",
        b"null",
        b"nan",
        b"na",
        b"n/a",
        b"none",
        b"--",
        b"<na>",
        b"nat",
    )
)
_MISSING_WORDS = np.array(_MISSING)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(-300, 281)])
_MAX_DIGITS = 19


@njit(cache=True, nogil=True)
def locate_views(buffers: Ints, offset: int, spans: Spans) -> None:
    """Find each string of an Arrow string-view array, given the addresses of its buffers."""
    validity = buffers[0]
    views = buffers[1]
    for row in range(len(spans)):
        at = row + offset
        view = views + 16 * at
        present = validity == 0 or byte_at(validity + (at >> 3)) >> (at & 7) & 1 == 1
        length = int32_at(view) if present else 0
        spans[row, 0] = (
            view + 4
            if length <= 12
            else buffers[2 + int32_at(view + 8)] + int32_at(view + 12)
        )
        spans[row, 1] = length


@njit(cache=True, nogil=True)
def mix(first: np.uint64, second: np.uint64) -> np.uint64:
    """Combine two hashes, in order, with the finalizer of SplitMix64."""
    bits = first * _GOLDEN + second
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@njit(cache=True, nogil=True, forceinline=True)
def next_token(start: int, end: int) -> tuple[int, int, int]:
    """The bounds of the first value of a list, without padding, and where the next one starts."""
    after = start
    while True:
        word = word_at(after, end)
        found = (
            _zero_bytes(word ^ _COMMAS)
            | _zero_bytes(word ^ _BARS)
            | _zero_bytes(word ^ _SEMICOLONS)
        )
        after = min(after + (trailing_zeros(found) >> 3), end)
        if found != 0 or after == end:
            break
    stop = after
    while start < stop and _IS_PADDING[byte_at(start)]:
        start += 1
    while start < stop and _IS_PADDING[byte_at(stop - 1)]:
        stop -= 1
    return start, stop, after + 1


@njit(cache=True, nogil=True, forceinline=True)
def read_token(start: int, stop: int) -> tuple[np.uint64, float]:
    """A value's hash, and its amount (NaN unless it is a number). Equal numbers hash alike."""
    word = word_at(start, stop)
    length = stop - start
    if 0 < length <= 8 and (length == 1 or byte_at(start) != _ZERO):
        is_whole, digits = _read_short_whole(word, length)
        if is_whole:
            return _number_hash(digits, 0, False), float(digits)
    letters = (word << np.uint64(1)) & _HIGH_BITS
    # A number has one letter at most.
    if letters & (letters - np.uint64(1)) != 0 or length == 0:
        return _text_hash(start, stop), np.nan
    return _read_other(start, stop)


@njit(cache=True, nogil=True)
def read_amounts(spans: Spans) -> tuple[Floats, int]:
    """The amounts in one column's cells (NaN where there is none), and how many are not missing."""
    amounts = np.full(len(spans), np.nan)
    present = 0
    for row in range(len(spans)):
        end = spans[row, 0] + spans[row, 1]
        start, stop, after = next_token(spans[row, 0], end)
        token, amount = read_token(start, stop)
        present += int(token != MISSING)
        if after >= end:
            amounts[row] = amount
    return amounts, present


@njit(cache=True, nogil=True)
def _zero_bytes(word: np.uint64) -> np.uint64:
    return ~((word & _LOW_BITS) + _LOW_BITS | word) & _HIGH_BITS


@njit(cache=True, nogil=True)
def _read_short_whole(word: np.uint64, length: int) -> tuple[bool, np.uint64]:
    digits = (word ^ _ZEROS) << np.uint64(64 - 8 * length)
    is_whole = (digits + np.uint64(0x7676767676767676) | digits) & _HIGH_BITS == 0
    # Neighbouring digits merge into pairs, pairs into fours, and fours into the number.
    digits = digits * np.uint64(10) + (digits >> np.uint64(8)) & np.uint64(
        0x00FF00FF00FF00FF
    )
    digits = digits * np.uint64(100) + (digits >> np.uint64(16)) & np.uint64(
        0x0000FFFF0000FFFF
    )
    return is_whole, digits * np.uint64(10_000) + (digits >> np.uint64(32)) & np.uint64(
        0xFFFFFFFF
    )


@njit(cache=True, nogil=True)
def _read_other(start: int, stop: int) -> tuple[np.uint64, float]:
    is_number, digits, exponent, negative = _read_decimal(start, stop)
    if not is_number:
        return _text_hash(start, stop), np.nan
    amount = float(digits) * _POWERS_OF_TEN[min(max(exponent, -300), 280) + 300]
    first = start + 1 if negative else start
    # A leading zero makes an id: 007 is not 7.
    if stop - first > 1 and byte_at(first) == _ZERO and _is_digit(first + 1):
        return _text_hash(start, stop), -amount if negative else amount
    return _number_hash(digits, exponent, negative), -amount if negative else amount


@njit(cache=True, nogil=True)
def _is_digit(address: int) -> bool:
    return bool(_ZERO <= byte_at(address) <= _ZERO + 9)


@njit(cache=True, nogil=True)
def _read_decimal(start: int, stop: int) -> tuple[bool, np.uint64, int, bool]:
    """Whether the text is a number, then its digits, power of ten and sign, all exact."""
    negative = start < stop and byte_at(start) == _MINUS
    at = start + 1 if negative else start
    digits = np.uint64(0)
    seen = 0
    significant = 0
    point = -1
    while at < stop and significant <= _MAX_DIGITS:
        if _is_digit(at):
            digits = digits * np.uint64(10) + np.uint64(byte_at(at) - _ZERO)
            seen += 1
            significant += int(digits != 0)
        elif byte_at(at) == _POINT and point < 0:
            point = seen
        else:
            break
        at += 1
    is_number, exponent = (True, 0) if at == stop else _read_exponent(at, stop)
    if point >= 0:
        exponent -= seen - point
    return (
        is_number and seen > 0 and significant <= _MAX_DIGITS,
        digits,
        exponent,
        negative,
    )


@njit(cache=True, nogil=True)
def _read_exponent(at: int, stop: int) -> tuple[bool, int]:
    if byte_at(at) | 32 != ord("e") or not 2 <= stop - at <= 5:
        return False, 0
    sign = byte_at(at + 1)
    first = at + 2 if sign in (_MINUS, _PLUS) else at + 1
    exponent = 0
    for digit in range(first, stop):
        if not _is_digit(digit):
            return False, 0
        exponent = exponent * 10 + int(np.int64(byte_at(digit))) - _ZERO
    return first < stop, -exponent if sign == _MINUS else exponent


@njit(cache=True, nogil=True)
def _number_hash(digits: np.uint64, exponent: int, negative: bool) -> np.uint64:
    # Whole numbers are written out and fractions lose their last zeros, so 30, 30.0 and 3e1 agree.
    if digits == 0:
        exponent = 0
        negative = False
    while exponent < 0 and digits % np.uint64(10) == 0:
        digits = digits // np.uint64(10)
        exponent = exponent + 1
    while exponent > 0 and digits < np.uint64(10**18):
        digits = digits * np.uint64(10)
        exponent = exponent - 1
    return digits + np.uint64(2 * exponent + (4097 if negative else 4096)) * _GOLDEN


@njit(cache=True, nogil=True, forceinline=True)
def _text_hash(start: int, stop: int) -> np.uint64:
    if stop - start <= 5:
        lowered = word_at(start, stop) | _CASE_BITS
        for index in range(len(_MISSING_WORDS)):
            if lowered == _MISSING_WORDS[index]:
                return MISSING
        if lowered in (_TRUE, _FALSE):
            return _number_hash(np.uint64(lowered == _TRUE), 0, False)
    elif _is_timestamp(start, stop):
        # An instant never comes again, but its hour does, and every writer spells that alike.
        start, stop = start + 11, start + 13
    bits = np.uint64(stop - start) * _LOW_BITS
    while start < stop:
        bits = (bits ^ word_at(start, stop)) * _GOLDEN
        bits ^= bits >> np.uint64(29)
        start += 8
    return bits


@njit(cache=True, nogil=True)
def _is_timestamp(start: int, stop: int) -> bool:
    return bool(
        stop - start >= 16
        and byte_at(start + 13) == _COLON
        and byte_at(start + 4) == _MINUS
        and byte_at(start + 7) == _MINUS
    )
