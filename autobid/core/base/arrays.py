"""Names for the array types that the core works in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Codes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Reals = NDArray[np.floating[Any]]
"""Estimates, which the controller keeps in single precision: that halves a tick's memory traffic."""
Ints = NDArray[np.int64]
Keys = NDArray[np.uint64]
Masks = NDArray[np.int32]
