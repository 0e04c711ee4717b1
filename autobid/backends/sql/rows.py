"""From stored rows to the port's objects."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any

from autobid.core.base.instants import from_us
from autobid.service.ports.history import Decision

_YEAR_9000_US = 221_845_392_000_000_000
_DECISION_FIELDS = [field.name for field in fields(Decision)]


def moment(time_us: int | None) -> datetime | None:
    """None too for the far instants that stand for "never" and "long ago"."""
    return (
        from_us(time_us)
        if time_us is not None and 0 <= time_us < _YEAR_9000_US
        else None
    )


def decision(row: Mapping[Any, Any]) -> Decision:
    values: dict[str, Any] = {
        name: row[name] if name in row else moment(row[f"{name}_us"])
        for name in _DECISION_FIELDS
    }
    return Decision(**values)


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold NUL, even in a query."""
    return text.replace("\0", "\ufffd")
