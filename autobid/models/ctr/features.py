"""Which columns a model reads, and how it turns them into features."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
import xxhash

from autobid.core.base.arrays import Bools, Ints
from autobid.errors import InputError
from autobid.models.ctr.cells import (
    TextCells,
    frame_cells,
    row_cells,
    row_frame,
)
from autobid.models.ctr.hashing import MAX_KNOTS, Hashes, Values, hash_rows
from autobid.tables.numbers import plain_numerals

MAX_FEATURES_PER_ROW = 4096
"""On average over a block of rows, and never fewer than `_SMALLEST_LIMIT` for the block."""
_SMALLEST_LIMIT = 2**18


class Column(msgspec.Struct, frozen=True):
    name: str
    knots: tuple[float, ...] = ()
    """Rising quantiles of a numeric column. Amounts between two of them share their weights."""


class SparseRows(NamedTuple):
    starts: Ints
    hashes: Hashes
    values: Values


class Features:
    def __init__(
        self, columns: Sequence[Column], crosses: Sequence[tuple[str, str]] = ()
    ) -> None:
        self.columns = tuple(columns)
        self.crosses = tuple(crosses)
        self.names = [column.name for column in columns]
        for name in {name for pair in crosses for name in pair} - set(self.names):
            raise InputError(
                f"Cannot cross '{name}': the features are {', '.join(self.names)}."
            )
        self._seeds = np.array(
            [xxhash.xxh64_intdigest(name.encode()) for name in self.names], np.uint64
        )
        self._knots = np.full((len(columns), MAX_KNOTS), np.nan)
        for row, column in zip(self._knots, columns, strict=True):
            row[: len(column.knots)] = column.knots
        pairs = [[self.names.index(name) for name in pair] for pair in crosses]
        self._pairs = np.array(pairs, np.int64).reshape(-1, 2)
        # Only a guess from the last call, so threads may race for it.
        self._room_per_row = 4 * len(columns)

    def of_frame(self, frame: pl.DataFrame) -> SparseRows:
        rows, odd = self._encode(frame_cells(frame, self.names))
        if odd.any():
            bare = frame.with_columns(
                plain_numerals(frame[name])
                for name in compress(self.names, odd)
                if frame[name].dtype == pl.String
            )
            rows, _ = self._encode(frame_cells(bare, self.names))
        return rows

    def of_row(self, row: Mapping[str, object]) -> SparseRows:
        try:
            values = [row[name] for name in self.names]
        except KeyError:
            absent = ", ".join(name for name in self.names if name not in row)
            raise InputError(
                f"The impression lacks {absent}. Give null for an unknown value."
            ) from None
        rows, odd = self._encode(row_cells(values))
        return self.of_frame(row_frame(self.names, values)) if odd.any() else rows

    def _encode(self, cells: TextCells) -> tuple[SparseRows, Bools]:
        odd = np.zeros(len(self.names), np.bool_)
        rows = cells.spans.shape[1]
        starts = np.empty(rows + 1, np.int64)
        limit = max(rows * MAX_FEATURES_PER_ROW, _SMALLEST_LIMIT)
        room = min(limit, rows * self._room_per_row + 8)
        while True:
            hashes = np.empty(room, np.uint32)
            values = np.empty(room, np.float32)
            done = hash_rows(
                cells.spans,
                self._seeds,
                self._knots,
                self._pairs,
                starts,
                hashes,
                values,
                odd,
            )
            if done == rows:
                self._room_per_row = 9 * int(starts[-1]) // (8 * rows or 1) + 4
                return SparseRows(starts, hashes, values), odd
            if room >= limit:
                raise InputError(
                    f"Rows have over {MAX_FEATURES_PER_ROW:,} features each. "
                    "Shorten the lists of values, or cross fewer columns."
                )
            room = min(limit, 2 * room)
