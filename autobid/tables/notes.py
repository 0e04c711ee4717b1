"""Warnings about input, which a caller that has no terminal can collect."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str]] = ContextVar("collected")


class InputWarning(UserWarning):
    """Input that was read, though perhaps not as its author meant."""


def warn(message: str) -> None:
    _collected.get([]).append(message)
    warnings.warn(message, InputWarning, stacklevel=3)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Those of this task and its threads alone, which `warnings.catch_warnings` cannot give."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
