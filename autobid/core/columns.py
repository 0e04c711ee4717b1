"""Dataclasses whose fields are parallel arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from autobid.core.arrays import Bools, Ints


def column(fill: float, dtype: DTypeLike | None = None, width: int | None = None) -> Any:
    """Declare a field of `Columns`. New rows hold `fill`, whose type is the column's unless one is given."""
    empty = np.full((0,) if width is None else (0, width), fill, dtype)
    return field(default_factory=empty.copy, metadata={"fill": fill})


@dataclass
class Columns:
    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.__dataclass_fields__))))

    def grow(self, size: int) -> None:
        """Fill every column up to `size` rows."""
        for spec in fields(self):
            old = getattr(self, spec.name)
            if len(old) < size:
                new = np.full((size - len(old), *old.shape[1:]), spec.metadata["fill"], old.dtype)
                setattr(self, spec.name, np.concatenate([old, new]) if len(old) else new)

    def take(self, rows: Ints | Bools | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)
        return replace(self, **{spec.name: getattr(self, spec.name)[rows] for spec in fields(self)})

    def put(self, rows: Ints, other: Self) -> None:
        for spec in fields(self):
            getattr(self, spec.name)[rows] = getattr(other, spec.name)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else cls()
        return cls(**{f.name: np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)})
