"""Logs in time order, in flat memory, whatever order they were written in."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from autobid.core.base.instants import LONG_AGO_US, NEVER_US

_SAMPLED_ONE_IN = 1000
_ROWS_PER_GROUP = 10_000
_MOST_HELD_ROWS = 200_000


class OutOfOrderError(Exception):
    """A batch reaches too far back into the earlier ones."""


def assume_sorted(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The fast path, for a log that is nearly in order. Else raises `OutOfOrderError`."""
    held, given_us = None, LONG_AGO_US
    for batch in (_in_order(batch) for batch in batches if batch.height):
        first_us = batch["time_us"][0]
        if held is not None:
            ready = held["time_us"].search_sorted(first_us, "right")
            if first_us < given_us or held.height - ready > _MOST_HELD_ROWS:
                raise OutOfOrderError
            if ready:
                given_us = held["time_us"][ready - 1]
                yield held[:ready]
            if ready < held.height:
                batch = _in_order(pl.concat([held[ready:], batch]))
        held = batch
    if held is not None:
        yield held


def sort_on_disk(
    batches: Iterable[pl.DataFrame], batch_rows: int = 1_000_000
) -> Iterator[pl.DataFrame]:
    """Sort through temporary files. Rows with the same time keep their order."""
    with TemporaryDirectory(prefix="autobid-sort-") as folder:
        files, samples = [], [np.empty(0, np.int64)]
        for index, batch in enumerate(map(_in_order, batches)):
            files.append(Path(folder, f"{index}.parquet"))
            batch.write_parquet(
                files[-1], compression="lz4", row_group_size=_ROWS_PER_GROUP
            )
            samples.append(batch["time_us"].to_numpy()[::_SAMPLED_ONE_IN].copy())
        cuts = np.unique(
            np.sort(np.concatenate(samples))[:: max(1, batch_rows // _SAMPLED_ONE_IN)]
        )
        for start_us, end_us in pairwise([*cuts.tolist(), NEVER_US]):
            inside = pl.col("time_us").is_between(start_us, end_us, closed="left")
            yield _in_order(pl.scan_parquet(files, glob=False).filter(inside).collect())


def _in_order(batch: pl.DataFrame) -> pl.DataFrame:
    return (
        batch
        if batch["time_us"].is_sorted()
        else batch.sort("time_us", maintain_order=True)
    )
