"""Real-time autobidding: spend each budget fully and evenly, for the most clicks."""

from typing import TYPE_CHECKING

from autobid.core.policy import Policy
from autobid.errors import InputError

if TYPE_CHECKING:
    from autobid.pacer import Pacer

__all__ = ["InputError", "Pacer", "Policy"]


def __getattr__(name: str) -> object:
    # Imported on first use: every command loads this package, and most need no numpy or polars.
    if name == "Pacer":
        from autobid.pacer import Pacer

        return Pacer
    raise AttributeError(f"module 'autobid' has no attribute '{name}'")
