"""A trained click model."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats
from autobid.models.ctr.features import Features, SparseRows
from autobid.models.ctr.logs import BLOCK_ROWS, in_parallel, scan_blocks
from autobid.models.ctr.storage import Header, read_model, write_model
from autobid.models.ctr.update import predict_rows
from autobid.tables import ReadOptions, Source


class ClickModel:
    """The probability of a click, given an impression's features. Threads may share one."""

    def __init__(self, header: Header, state: Floats) -> None:
        self.header = header
        self.state = state
        self.features = Features(header.columns, header.crosses)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(*read_model(path))

    def save(self, path: str | Path) -> None:
        write_model(path, self.header, self.state)

    @property
    def columns(self) -> list[str]:
        return self.features.names

    def predict(self, source: Source, options: ReadOptions | None = None) -> Floats:
        """A probability for each row of a table or a file, in order. Other columns are ignored."""
        if (
            isinstance(source, pl.DataFrame)
            and 0 < source.height <= BLOCK_ROWS
            and options is None
            and set(self.columns) <= set(source.columns)
        ):
            return self.predict_frame(source)  # starting threads would take longer
        return np.concatenate([np.empty(0), *self.predict_batches(source, options)])

    def predict_batches(
        self, source: Source, options: ReadOptions | None = None
    ) -> Iterator[Floats]:
        """The same in flat memory."""
        frames = (block.frame for block in scan_blocks(source, options, self.columns))
        return in_parallel(self.predict_frame, frames)

    def predict_frame(self, frame: pl.DataFrame) -> Floats:
        """The same on the calling thread, for a frame that has the model's exact column names."""
        return self._predict(self.features.of_frame(frame))

    def predict_one(self, features: Mapping[str, object]) -> float:
        """The probability for one impression. Every feature needs a key; None means unknown."""
        return float(self._predict(self.features.of_row(features))[0])

    def _predict(self, rows: SparseRows) -> Floats:
        return predict_rows(self.state, *rows, self.header.base_log_odds)
