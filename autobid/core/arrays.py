"""Names for the array types and the units that the core works in."""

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

MICROS = 1_000_000

# Instants are microseconds since 1970 in UTC. A "local" instant is the same count on a wall clock.
SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
QUARTER_HOUR_US = 15 * MINUTE_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US
WEEK_US = 7 * DAY_US

# Far enough for any comparison, and near enough that a difference of the two cannot overflow.
NEVER_US = 2**61
LONG_AGO_US = -(2**61)
