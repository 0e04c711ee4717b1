"""Logs that list their clicks together, as down-sampling often leaves them.

In that order an online learner remembers only the last group.
"""

import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np

from autobid.core.arrays import Bools
from autobid.models.ctr.logs import BLOCK_ROWS, Block, stacked
from autobid.tables import InputWarning

WINDOW_BLOCKS = 16
_GOLDEN_RATIO = 0.6180339887498949


def ungrouped(blocks: Iterator[Block], label: str, weight: str | None) -> Iterator[Block]:
    """Mix the rows of each window in which clicks are grouped. Others keep their order, which is time's."""
    windows, mixed = 0, False
    while window := list(islice(blocks, WINDOW_BLOCKS)):
        clicked = np.concatenate([block.clicked(label) for block in window])
        windows += 1
        if _is_grouped(clicked):
            for block in window:
                block.weights(weight)  # a bad one must be reported while its row number is still right
            order = np.argsort(np.arange(len(clicked)) * _GOLDEN_RATIO % 1, kind="stable")
            frame = stacked([block.frame for block in window])[order]
            window = [Block(part, window[0].rows_before) for part in frame.iter_slices(BLOCK_ROWS)]
            mixed = True
        yield from window
    if mixed and windows > 1:
        warnings.warn(
            f"The log is grouped by '{label}' and too long to mix in memory, so the model is biased. "
            "Sort the log by time, or shuffle it, and train again.",
            InputWarning,
            stacklevel=2,
        )


def _is_grouped(clicked: Bools) -> bool:
    rarer = min(clicked.sum(), (~clicked).sum())
    return bool(rarer >= 10 and (clicked[1:] != clicked[:-1]).sum() < rarer / 4)
