"""Steps for a rollout, which journal records and an engine's state both hold."""

from typing import Any


def add_mode(rollout: dict[str, Any]) -> dict[str, Any]:
    """Version 1 stored shadow mode as a selection of nobody."""
    if any(rollout.values()):
        return rollout | {"live": True, "stated": True}
    return rollout | {"everyone": True, "live": False, "stated": False}
