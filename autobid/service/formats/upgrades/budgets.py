"""What version 2 of an engine's state adds to its budgets."""

from typing import Any

import numpy as np

Tree = dict[str, Any]

LONG_AGO_US = -(2**61)
_CHARGE = "time_us counts_at_us amount_micros"


def zeros(size: int, integers: str, keys: str = "") -> Tree:
    """A table with these columns."""
    table: Tree = {name: np.zeros(size, np.int64) for name in integers.split()}
    return table | {name: np.zeros(size, np.uint64) for name in keys.split()}


def no_estimates(budgets: int) -> Tree:
    return {
        "charges": zeros(0, f"{_CHARGE} booked_us", keys="budget key"),
        "spend": zeros(budgets, "period_micros today_micros"),
    }
