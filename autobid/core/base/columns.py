"""Dataclasses whose fields are parallel arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.stored import stored_fields
from autobid.versioning import require_names


def column(
    fill: float,
    dtype: DTypeLike | None = None,
    width: int | None = None,
    *,
    stored: str | None = None,
) -> Any:
    """Declare a field of `Columns`, and the name that it is stored under, if it ever is.

    New rows hold `fill`, whose type is the column's unless one is given.
    """
    shape = (0,) if width is None else (0, width)
    empty = np.full(shape, fill, dtype)
    metadata = {"stored": stored, "fill": fill, "empty": empty}
    return field(default_factory=empty.copy, metadata=metadata)


def estimate(fill: float, *, stored: str) -> Any:
    """A column in single precision, which halves a tick's memory traffic."""
    return column(fill, np.float32, stored=stored)


@dataclass
class Columns:
    def __len__(self) -> int:
        first_name = next(iter(self.__dataclass_fields__))
        return len(getattr(self, first_name))

    def grow(self, size: int) -> None:
        """Fill every column up to `size` rows."""
        for spec in fields(self):
            old = getattr(self, spec.name)
            if len(old) < size:
                shape = (size - len(old), *old.shape[1:])
                new = np.full(shape, spec.metadata["fill"], old.dtype)
                grown = np.concatenate([old, new]) if len(old) else new
                setattr(self, spec.name, grown)

    def take(self, rows: Ints | Bools | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)
        taken = {spec.name: getattr(self, spec.name)[rows] for spec in fields(self)}
        return replace(self, **taken)

    def put(self, rows: Ints, other: Self) -> None:
        for spec in fields(self):
            getattr(self, spec.name)[rows] = getattr(other, spec.name)

    def reset(self, rows: Ints) -> None:
        """Make `rows` as new ones are."""
        for spec in fields(self):
            getattr(self, spec.name)[rows] = spec.metadata["fill"]

    def differs(self, rows: Ints, other: Self) -> Bools:
        """Which of `rows` `put` would change."""
        differs = np.zeros(len(rows), np.bool_)
        for spec in fields(self):
            differs |= getattr(self, spec.name)[rows] != getattr(other, spec.name)
        return differs

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else cls()
        joined = {
            spec.name: np.concatenate([getattr(part, spec.name) for part in parts])
            for spec in fields(cls)
        }
        return cls(**joined)

    def to_stored(self) -> dict[str, NDArray[Any]]:
        """The columns by their stored names, in their declared types."""
        arrays = {}
        for name, spec in stored_fields(self).items():
            dtype = spec.metadata["empty"].dtype
            values = getattr(self, spec.name)
            arrays[name] = values.astype(dtype, casting="same_kind", copy=False)
        return arrays

    @classmethod
    def from_stored(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Raises ValueError unless these are exactly the declared columns."""
        specs = stored_fields(cls)
        require_names(arrays, specs, cls.__name__)
        for name, array in arrays.items():
            empty = specs[name].metadata["empty"]
            if array.dtype != empty.dtype or array.shape[1:] != empty.shape[1:]:
                raise ValueError(f"'{name}' holds {array.dtype}, not {empty.dtype}")
        if len({len(array) for array in arrays.values()}) > 1:
            raise ValueError(f"the columns of {cls.__name__} differ in length")
        return cls(**{specs[name].name: array for name, array in arrays.items()})
