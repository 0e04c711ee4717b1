"""What the steps for an engine's state share."""

from typing import Any

import numpy as np

Tree = dict[str, Any]

NEVER_US = 2**61
LONG_AGO_US = -(2**61)


def take(source: Tree, names: str) -> Tree:
    """Move fields out of `source`. One that is written `old>new` is renamed."""
    taken = {}
    for name in names.split():
        old_name, _, new_name = name.partition(">")
        taken[new_name or old_name] = source.pop(old_name)
    return taken


def singles(size: int, names: str, fill: float = 0.0) -> Tree:
    """New columns in single precision."""
    return {name: np.full(size, fill, np.float32) for name in names.split()}
