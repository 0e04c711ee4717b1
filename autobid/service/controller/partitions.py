"""Spotting one partition of the event topic that stalls while the others flow.

The core judges only the pooled feed, in which one partition of twelve going silent is lost in the noise.
"""

from collections.abc import Callable, Mapping

import msgspec
import numpy as np

from autobid.core.base.arrays import Keys
from autobid.core.base.instants import DAY_US, MINUTE_US

_WINDOW_US = (
    10 * MINUTE_US
)  # over shorter spans, producers that fill one partition at a time look stalled
_STEADY_WINDOWS = 4
_MISSING_MESSAGES = 15
_WITNESSES = 16
_SERVING_WITNESSES = 3  # fewer may simply all have run out of budget
_ABANDONED_AFTER_US = DAY_US


class _Partition(msgspec.Struct):
    end: int
    usual: float = 0.0  # messages in a window
    steady: int = 0  # windows in a row that had some
    missing: float = 0.0  # messages expected since the last
    heard_us: int = 0
    witnesses: list[int] = []  # campaigns lately seen on it


class PartitionWatch(msgspec.Struct):
    partitions: dict[int, _Partition] = {}
    judged_us: int = 0

    def note(self, partition_of: bytes, campaigns: Keys) -> None:
        """Take each event's source partition, as 16-bit integers."""
        sources = np.frombuffer(partition_of, "<u2")
        for number in np.flatnonzero(np.bincount(sources)).tolist():
            if partition := self.partitions.get(number):
                recent = campaigns[sources == number][-4 * _WITNESSES :].tolist()
                partition.witnesses = list(dict.fromkeys(recent + partition.witnesses))[
                    :_WITNESSES
                ]

    def stalled(
        self, now_us: int, ends: Mapping[int, int], serving: Callable[[Keys], int]
    ) -> list[int]:
        """Give every partition's end offset at a tick. `serving` counts the campaigns that have a bid."""
        self.partitions = {
            number: self.partitions.get(number) or _Partition(end)
            for number, end in ends.items()
        }
        silent = {
            number: p for number, p in self.partitions.items() if ends[number] == p.end
        }
        if now_us - self.judged_us >= _WINDOW_US:
            self._close_window(now_us, ends)
        return [
            number
            for number, partition in silent.items()
            if partition.steady >= _STEADY_WINDOWS
            and partition.missing >= _MISSING_MESSAGES
            and now_us - partition.heard_us < _ABANDONED_AFTER_US
            and serving(np.array(partition.witnesses, np.uint64)) >= _SERVING_WITNESSES
        ]

    def _close_window(self, now_us: int, ends: Mapping[int, int]) -> None:
        counts = {
            number: ends[number] - partition.end
            for number, partition in self.partitions.items()
        }
        flowing = [number for number, count in counts.items() if count > 0]
        usual = sum(self.partitions[number].usual for number in flowing)
        level = (
            min(sum(counts[number] for number in flowing) / usual, 1.0)
            if usual
            else 0.0
        )
        for number, partition in self.partitions.items():
            if counts[number] == 0:
                partition.missing += partition.usual * level
                continue
            # A gap that was too short to be called a stall shows that this partition has gaps.
            gappy = 0 < partition.missing < _MISSING_MESSAGES
            if partition.missing < _MISSING_MESSAGES:  # else this is its backlog
                partition.usual += (
                    max(counts[number], 0) - partition.usual
                ) / _STEADY_WINDOWS
            partition.steady = 1 if gappy else partition.steady + 1
            partition.end, partition.missing, partition.heard_us = (
                ends[number],
                0.0,
                now_us,
            )
        self.judged_us = now_us
