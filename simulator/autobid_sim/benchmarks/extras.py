"""Packages that only benchmarks need, which a plain install leaves out."""

from importlib import import_module
from types import ModuleType


def require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SystemExit(
            f"This benchmark needs the module {error.name}. "
            'From the checkout, run: pip install ".[bench]"'
        ) from None
