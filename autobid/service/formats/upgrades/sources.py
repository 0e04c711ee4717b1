"""Steps for a source position, which both journal records and checkpoints hold."""

from typing import Any


def add_source_kind(position: dict[str, Any]) -> dict[str, Any]:
    """Format 1 told a file from a topic only by its name."""
    kind = "file" if position["source"].endswith(" file") else "topic"
    return position | {"kind": kind}
