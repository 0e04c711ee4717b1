"""Names for the array types that the core works in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Codes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Reals = NDArray[np.floating[Any]]
"""Estimates, most of which are in single precision."""
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Keys = NDArray[np.uint64]
Masks = NDArray[np.uint64]

Rows = Ints | slice
ALL = slice(None)

TINY = 1e-12
"""Added to a divisor that may be zero."""


def mask_of(rows: Ints, size: int) -> Bools:
    mask = np.zeros(size, np.bool_)
    mask[rows] = True
    return mask
