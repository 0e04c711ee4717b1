"""Declaring a piece of a shard's state: the name it is stored under, and how it is resharded.

That one declaration is all that checkpoints, resharding and new campaigns need. A stored name is
written out, so a Python name can change freely. Changing or adding a stored one needs an upgrade
step in `service/formats/upgrades`.
"""

from collections.abc import Callable
from dataclasses import MISSING, Field, field, fields
from functools import cached_property
from typing import Any

Reshard = Callable[[list[Any], Any], Any]
"""From a field's value in each old shard, and the new shard's `Share`, to its new value."""


def stored(
    name: str,
    default: Any = MISSING,
    *,
    factory: Any = MISSING,
    reshard: Reshard | None = None,
    **notes: Any,
) -> Any:
    """Declare a dataclass field. One without `reshard` is resharded field by field."""
    metadata = {"stored": name, "reshard": reshard, **notes}
    return field(default=default, default_factory=factory, metadata=metadata)


def stored_fields(kind: Any) -> dict[str, Field[Any]]:
    """The fields of a dataclass by their stored names."""
    found = {}
    for spec in fields(kind):
        assert spec.metadata.get("stored"), f"give {spec.name} a stored name"
        found[spec.metadata["stored"]] = spec
    assert len(found) == len(fields(kind)), f"{kind} uses a stored name twice"
    return found


def forget_cached(owner: object, *names: str) -> None:
    """Drop what `cached_property` has derived from some state: these names, or all."""
    for name, member in vars(type(owner)).items():
        if isinstance(member, cached_property) and (name in names or not names):
            vars(owner).pop(name, None)
