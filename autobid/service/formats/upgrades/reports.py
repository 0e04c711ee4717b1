"""Steps for reports."""

from typing import Any


def _to_2(report: dict[str, Any]) -> dict[str, Any]:
    """A report says which decision rules made it. Only the first ever wrote format 1."""
    return report | {"rules": 1}


STEPS = (_to_2,)
