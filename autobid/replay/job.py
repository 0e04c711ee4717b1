"""What the replays of auctions and of events share: their tables, their ticks and their result."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from autobid.core.base.arrays import Ints
from autobid.core.base.instants import LONG_AGO_US, QUARTER_HOUR_US, from_us
from autobid.core.engine import Engine
from autobid.core.pacing.strategy import PidStrategy
from autobid.core.policy import Policy
from autobid.core.strategy import Strategy
from autobid.errors import InputError
from autobid.replay.bid_log import BidLog
from autobid.replay.ordering import OutOfOrderError, assume_sorted, sort_on_disk
from autobid.replay.results import Run
from autobid.tables import TableWriter

Result = TypeVar("Result")
MakeStrategy = Callable[[], Strategy]


@dataclass(frozen=True)
class Job:
    """Canonical tables, and the strategies to compare by name."""

    campaigns: pl.DataFrame
    other_tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """By their names in the catalogue."""
    strategies: Mapping[str, MakeStrategy] = field(
        default_factory=lambda: {"autobid": PidStrategy}
    )

    def __post_init__(self) -> None:
        if self.campaigns.is_empty():
            raise InputError(
                "the campaigns table has no rows, so there is nothing to replay."
            )

    def engine(self, strategy: str) -> Engine:
        engine = Engine(Policy(), strategy=self.strategies[strategy]())
        engine.update(campaigns=self.campaigns, **self.other_tables, at_us=LONG_AGO_US)
        return engine

    @property
    def start_us(self) -> int:
        """The first quarter hour at which a campaign has started."""
        earliest_us = int(self.campaigns["start_us"].to_numpy().min())
        until_next_us = -earliest_us % QUARTER_HOUR_US
        return earliest_us + until_next_us

    def run(
        self,
        read: Callable[[], Iterable[pl.DataFrame]],
        play: Callable[[Iterable[pl.DataFrame], BidLog], Result],
        bids_path: Path,
    ) -> Result:
        """Play a log in time order. One that proves unsorted is read and played again."""

        def attempt(batches: Iterable[pl.DataFrame]) -> Result:
            with TableWriter(bids_path) as writer:
                bids = BidLog(
                    writer, self.campaigns["campaign_id"], list(self.strategies)
                )
                result = play(batches, bids)
                bids.flush()
            return result

        try:
            return attempt(assume_sorted(read()))
        except OutOfOrderError:
            pass
        return attempt(sort_on_disk(read()))


@dataclass(frozen=True)
class Replay:
    runs: list[Run]
    first_tick_us: int
    last_tick_us: int
    rows: int
    """Of the log."""
    notes: list[str]
    """What a reader must know before trusting the figures."""


def by_quarter_hour(time_us: Ints) -> Iterator[tuple[int, slice]]:
    """Cut sorted times into quarter hours: the start of each, and its rows."""
    quarter = time_us // QUARTER_HOUR_US
    starts = np.flatnonzero(np.diff(quarter, prepend=quarter[:1] - 1)).tolist()
    for start, end in pairwise([*starts, len(time_us)]):
        yield int(quarter[start]) * QUARTER_HOUR_US, slice(start, end)


def when(instant_us: int) -> str:
    return f"{from_us(instant_us):%Y-%m-%d %H:%M} UTC"
